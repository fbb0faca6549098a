#include "plan/network.h"

#include "base/text.h"
#include "job/ranges.h"
#include "plan/facts.h"
#include "plan/routes.h"

#include <stdlib.h>

static bool is_infiniband(const char *name)
{
    return text_starts_with(name, "ib");
}

/* NCCL avoids virbr too, but only from 2.28 on. */
static bool is_ordinary(const char *name)
{
    return !text_starts_with(name, "docker") && !text_starts_with(name, "lo");
}

static void add_matching(const struct interfaces *interfaces, bool (*matches)(const char *name),
                         struct strv *names)
{
    for (size_t i = 0; i < interfaces->count + interfaces->unusable.count; i++) {
        const char *name = i < interfaces->count
                               ? interfaces->items[i].name
                               : interfaces->unusable.items[i - interfaces->count];
        if (matches(name) && !strv_contains(names, name))
            strv_add(names, name);
    }
}

/* The interfaces that NCCL and RCCL take when no setting names any. NCCL sends over all of them, so
 * one that leads nowhere hangs the job. */
static void nccl_list_defaults(const struct interfaces *interfaces, struct strv *names)
{
    add_matching(interfaces, is_infiniband, names);
    if (names->count == 0)
        add_matching(interfaces, is_ordinary, names);
}

enum direction { TO_FIRST, TO_NEXT, DIRECTIONS };

struct failures {
    struct strv hosts; /* that could not reach the first host, or be reached themselves */
    char *problem;     /* that of the first failure */
};

struct route_test {
    const struct interface **used; /* per host; NULL while unknown */
    size_t awaited;
    bool is_for_nccl; /* NCCL would take this network too, and every host may be on it */
    struct failures failures[DIRECTIONS];
};

struct network_proof {
    const struct job *job;
    const struct hosts *hosts;
    const struct host_facts *facts;
    probe_fn *probe;
    void *context;
    struct route *routes;
    struct route_test *route_tests; /* one per route */
    size_t route_count;
    size_t choice_count; /* the first so many routes may be adopted */
};

void network_free(struct network *network)
{
    free(network->master_addr);
    strv_free(&network->interfaces);
    strv_free(&network->addresses);
    strv_free(&network->nccl_interfaces);
    free(network->warning);
    *network = (struct network){0};
}

const char *network_nccl_interfaces(const struct network *network, size_t host)
{
    return network->nccl_interfaces.count ? network->nccl_interfaces.items[host]
                                          : network->interfaces.items[host];
}

/* With --iface the user has chosen each host's interface, whatever its routing table prefers. */
static const struct interface *chosen_interface(const struct network_proof *proof, size_t route,
                                                size_t host)
{
    const char *wanted = proof->job->iface;
    if (!wanted)
        return host == 0 ? proof->routes[route].interface : NULL;
    const struct host_facts *facts = &proof->facts[host];
    const struct interface *neighbour = route_neighbour(&proof->routes[route], facts, wanted);
    return neighbour ? neighbour : interfaces_find(&facts->interfaces, wanted);
}

static void begin_route_test(struct network_proof *proof, size_t route)
{
    struct route_test *route_test = &proof->route_tests[route];
    route_test->used = mem_array(proof->hosts->count, sizeof(struct interface *));
    route_test->awaited = proof->hosts->count - 1;
    for (size_t host = 0; host < proof->hosts->count; host++) {
        route_test->used[host] = chosen_interface(proof, route, host);
        if (host > 0)
            proof->probe(proof->context, host, (uint32_t)((route * DIRECTIONS) + TO_FIRST), 0,
                         proof->routes[route].address);
    }
}

struct network_proof *network_proof_create(const struct job *job, const struct hosts *hosts,
                                           const struct host_facts *facts, probe_fn *probe,
                                           void *context)
{
    struct network_proof *proof = mem_array(1, sizeof *proof);
    *proof = (struct network_proof){job, hosts, facts, probe, context, NULL, NULL, 0, 0};
    proof->route_count = routes_list(job, facts, hosts->count, &proof->routes);
    proof->choice_count = proof->route_count;
    if (job->master_addr)
        proof->route_count = routes_add_common(facts, hosts->count, proof->routes);
    proof->route_tests = mem_array(proof->route_count, sizeof *proof->route_tests);
    struct strv defaults = {0};
    nccl_list_defaults(&facts[0].interfaces, &defaults);
    for (size_t i = 0; i < proof->route_count; i++) {
        const struct route *route = &proof->routes[i];
        proof->route_tests[i].is_for_nccl = !job->iface && route->is_first && route->is_common &&
                                            strv_contains(&defaults, route->interface->name);
        if (i < proof->choice_count || proof->route_tests[i].is_for_nccl)
            begin_route_test(proof, i);
    }
    strv_free(&defaults);
    return proof;
}

void network_proof_destroy(struct network_proof *proof)
{
    if (!proof)
        return;
    for (size_t route = 0; route < proof->route_count; route++) {
        struct route_test *route_test = &proof->route_tests[route];
        for (size_t direction = 0; direction < DIRECTIONS; direction++) {
            strv_free(&route_test->failures[direction].hosts);
            free(route_test->failures[direction].problem);
        }
        free(route_test->used);
    }
    free(proof->route_tests);
    free(proof->routes);
    free(proof);
}

void network_proof_note(struct network_proof *proof, size_t from, uint32_t id, const char *source,
                        const char *problem)
{
    size_t direction = id % DIRECTIONS;
    size_t subject = direction == TO_FIRST ? from : from + 1;
    if (id / DIRECTIONS >= proof->route_count || subject == 0 || subject >= proof->hosts->count)
        return;
    struct route_test *route_test = &proof->route_tests[id / DIRECTIONS];
    if (!route_test->awaited)
        return;
    if (problem) {
        struct failures *failures = &route_test->failures[direction];
        strv_add(&failures->hosts, proof->hosts->items[subject].label);
        if (!failures->problem)
            failures->problem = str_copy(problem);
    } else if (!route_test->used[from]) {
        route_test->used[from] = interfaces_find(&proof->facts[from].interfaces, source);
    }
    if (problem || direction == TO_NEXT)
        route_test->awaited--;
    else
        proof->probe(proof->context, from - 1, id + TO_NEXT, from,
                     route_test->used[from] ? route_test->used[from]->address : source);
}

static bool has_failed(const struct route_test *route_test)
{
    return route_test->failures[TO_FIRST].problem || route_test->failures[TO_NEXT].problem;
}

static bool awaits_nccl_test(const struct network_proof *proof)
{
    for (const struct route_test *route_test = proof->route_tests;
         route_test < proof->route_tests + proof->route_count; route_test++)
        if (route_test->is_for_nccl && route_test->awaited && !has_failed(route_test))
            return true;
    return false;
}

/* Only the adopted route and NCCL's routes count. Tests of other routes may still be running, so
 * counting those would make the result depend on timing. */
static bool has_passed(const struct network_proof *proof, const struct route_test *adopted,
                       size_t host, const struct interface *interface)
{
    for (const struct route_test *route_test = proof->route_tests;
         route_test < proof->route_tests + proof->route_count; route_test++)
        if ((route_test == adopted || route_test->is_for_nccl) && !has_failed(route_test) &&
            route_test->used[host] == interface)
            return true;
    return false;
}

/* Lists those of NCCL's default interfaces that have passed, so that NCCL keeps all its good cards.
 * Returns whether all the defaults have passed. */
static bool add_nccl_interfaces(const struct network_proof *proof, const struct route_test *adopted,
                                size_t host, struct network *network)
{
    const struct interfaces *own = &proof->facts[host].interfaces;
    bool has_card = adopted->used[host] && adopted->used[host]->has_device;
    struct strv defaults = {0};
    struct strv kept = {0};
    nccl_list_defaults(own, &defaults);
    bool all_passed = defaults.count > 0;
    for (size_t i = 0; i < defaults.count; i++) {
        const struct interface *first = interfaces_find(own, defaults.items[i]);
        if (!first || !has_passed(proof, adopted, host, first))
            all_passed = false;
        else if (first->has_device || !has_card)
            strv_add(&kept, first->name);
    }
    if (kept.count == 0)
        strv_add(&kept, network->interfaces.items[host]);
    strv_add_owned(&network->nccl_interfaces, strv_join(&kept, ","));
    strv_free(&kept);
    strv_free(&defaults);
    return all_passed;
}

/* No variable makes Gloo use a later address of an interface. */
static char *warn_of_first_address(const struct network_proof *proof,
                                   const struct route_test *adopted)
{
    for (size_t host = 0; host < proof->hosts->count; host++) {
        const struct interface *used = adopted->used[host];
        const struct interface *first =
            used ? interfaces_find(&proof->facts[host].interfaces, used->name) : NULL;
        if (first != used && !has_passed(proof, adopted, host, first))
            return str_format("%s was reached at %s, but Gloo and NCCL use the first address of "
                              "%s, %s; if the ranks hang as they connect, put %s first",
                              proof->hosts->items[host].label, used->address, used->name,
                              first->address, used->address);
    }
    return NULL;
}

static int adopt(const struct network_proof *proof, size_t route, struct network *network)
{
    const struct route_test *route_test = &proof->route_tests[route];
    if (awaits_nccl_test(proof))
        return 0;
    network->master_addr = str_copy(proof->routes[route].address);
    network->master_port = proof->facts[0].port;
    for (size_t host = 0; host < proof->hosts->count; host++) {
        const struct interface *used = route_test->used[host];
        strv_add(&network->interfaces, used ? used->name : "");
        strv_add(&network->addresses, used ? used->address : proof->hosts->items[host].name);
    }
    network->steer_nccl = proof->job->iface != NULL;
    if (proof->job->iface || proof->hosts->count == 1)
        return 1;
    for (size_t host = 0; host < proof->hosts->count; host++)
        network->steer_nccl |= !add_nccl_interfaces(proof, route_test, host, network);
    if (!proof->job->master_addr)
        network->warning = warn_of_first_address(proof, route_test);
    return 1;
}

static int adopt_loopback(const struct network_proof *proof, struct network *network)
{
    network->master_addr = str_copy("127.0.0.1");
    network->master_port = proof->facts[0].port;
    strv_add(&network->interfaces, "lo");
    strv_add(&network->addresses, network->master_addr);
    return 1;
}

static void describe_failures(const struct network_proof *proof, size_t route, struct buffer *out)
{
    const struct failures *failures = proof->route_tests[route].failures;
    size_t direction = failures[TO_FIRST].problem ? TO_FIRST : TO_NEXT;
    const struct interface *interface = proof->routes[route].interface;
    char *hosts = ranges_fold(&failures[direction].hosts);
    buffer_printf(out, "%.200s %s %s", hosts,
                  direction == TO_FIRST ? "cannot reach" : "took no connection on the network of",
                  proof->routes[route].address);
    if (interface)
        buffer_printf(out, " (%s)", interface->name);
    buffer_printf(out, ": %s", failures[direction].problem);
    free(hosts);
}

static int adopt_with_warning(const struct network_proof *proof, size_t route,
                              struct network *network)
{
    struct buffer warning = {0};
    adopt(proof, route, network);
    describe_failures(proof, route, &warning);
    buffer_add_text(&warning, "; if the ranks hang as they connect, look for a firewall");
    str_replace(&network->warning, buffer_take(&warning));
    return 1;
}

static int refuse(const struct network_proof *proof, struct error *err)
{
    struct buffer list = {0};
    for (size_t route = 0; route < proof->choice_count; route++) {
        const struct interface *interface = proof->routes[route].interface;
        if (route > 0 && interface && text_equal(interface->name, "lo"))
            continue;
        buffer_add_text(&list, "\n  ");
        describe_failures(proof, route, &list);
    }
    error_set(
        err, "not every host can reach rank 0's host, %s, on TCP port %u:%.1600s\n%s",
        proof->hosts->items[0].label, proof->facts[0].port, buffer_text(&list),
        proof->job->master_addr
            ? "--master-addr must lead to that host; check it, and any firewall between the hosts."
            : "Open the firewall between the hosts, or check --iface and --master-port.");
    buffer_free(&list);
    return -1;
}

/* No route has passed in both directions. A route on which all hosts reach rank 0 is still enough
 * for some programs. */
static int adopt_partial_route(const struct network_proof *proof, struct network *network,
                               struct error *err)
{
    for (size_t route = 0; route < proof->route_count; route++)
        if (proof->route_tests[route].awaited)
            return 0;
    bool dictated = proof->job->master_addr && proof->job->iface;
    for (size_t route = 0; route < proof->choice_count; route++)
        if (dictated || !proof->route_tests[route].failures[TO_FIRST].problem)
            return adopt_with_warning(proof, route, network);
    return refuse(proof, err);
}

int network_proof_result(const struct network_proof *proof, struct network *network,
                         struct error *err)
{
    if (proof->hosts->count == 1 && !proof->job->master_addr && !proof->job->iface)
        return adopt_loopback(proof, network);
    for (size_t route = 0; route < proof->choice_count; route++)
        if (!has_failed(&proof->route_tests[route]))
            return proof->route_tests[route].awaited ? 0 : adopt(proof, route, network);
    return adopt_partial_route(proof, network, err);
}
