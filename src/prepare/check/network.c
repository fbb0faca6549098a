#include "prepare/check/network.h"

#include "base/env.h"
#include "base/random.h"
#include "plan/routes.h"
#include "prepare/check/links.h"
#include "prepare/remote_ops.h"

#include <stdlib.h>

#define NET_BENCH_TIMEOUT MINUTE
enum { MOST_PEERS = 32, MOST_ROUTES = 3, TOKEN_DIGITS = 24 };

struct endpoint {
    size_t host;
    char *token;
    char *port;
};

/* The hosts that can be used, in order. */
struct ring {
    struct remote_exec *remote;
    struct endpoint *endpoints;
    size_t count;
};

static void start_listeners(struct ring *ring)
{
    struct remote_exec *remote = ring->remote;
    struct strv tokens = {0};
    for (size_t i = 0; i < remote->count; i++) {
        strv_add_owned(&tokens, random_hex(TOKEN_DIGITS));
        remote_op_start(remote, i, "listen", &(struct strv){&tokens.items[i], 1}, NULL);
    }
    struct strv *answers = remote_op_await_answers(remote, NET_BENCH_TIMEOUT);
    ring->endpoints = mem_array(remote->count, sizeof *ring->endpoints);
    for (size_t i = 0; i < remote->count; i++)
        if (remote_exec_can_use(remote, i))
            ring->endpoints[ring->count++] = (struct endpoint){
                i, str_copy(tokens.items[i]), str_copy(env_text(&answers[i], "port"))};
    remote_op_answers_free(answers, remote->count);
    strv_free(&tokens);
}

/* A host that has no address in the route's subnet may be reached by way of a router. */
static const char *address_on(const struct ring *ring, const struct route *route, size_t host)
{
    const struct job *job = ring->remote->setting.job;
    const struct host_facts *facts = &ring->remote->targets[host].facts;
    const struct interface *interface = route_neighbour(route, facts, job->iface);
    if (!interface && route->interface)
        interface =
            interfaces_find(&facts->interfaces, job->iface ? job->iface : route->interface->name);
    return interface ? interface->address : ring->remote->setting.hosts->items[host].name;
}

static const struct endpoint *endpoint_after(const struct ring *ring, size_t index, size_t steps)
{
    return &ring->endpoints[(index + steps) % ring->count];
}

/* Runs the operation on each host, with the next `peers` hosts as targets. Returns the answers. */
static struct strv *ask_of_next(const struct ring *ring, const struct route *route, const char *op,
                                size_t peers)
{
    for (size_t i = 0; i < ring->count; i++) {
        struct strv words = {0};
        for (size_t steps = 1; steps <= peers; steps++) {
            const struct endpoint *target = endpoint_after(ring, i, steps);
            strv_add(&words, target->token);
            strv_add(&words, address_on(ring, route, target->host));
            strv_add(&words, target->port);
        }
        remote_op_start(ring->remote, ring->endpoints[i].host, op, &words, NULL);
        strv_free(&words);
    }
    return remote_op_await_answers(ring->remote, NET_BENCH_TIMEOUT);
}

static void add_link(struct links *links, size_t from, size_t to, const char *address,
                     const char *answer)
{
    struct link link = {.from = from, .to = to};
    char *rest = NULL;
    link.trip = strtod(answer, &rest) / 1e6;
    link.lead = strtod(rest, NULL) / 1e6;
    link.problem = *answer == '!'
                       ? str_format("no connection can be made at %s (%s)", address, answer + 1)
                       : NULL;
    links->items = mem_grow(links->items, links->count, sizeof link);
    links->items[links->count++] = link;
}

static struct links reach(const struct ring *ring, const struct route *route)
{
    struct links links = {0};
    struct strv *answers = ask_of_next(ring, route, "reach", min_size(ring->count - 1, MOST_PEERS));
    for (size_t i = 0; i < ring->count; i++) {
        struct strv found = {0};
        env_list(&answers[ring->endpoints[i].host], "link", &found);
        for (size_t peer = 0; peer < found.count; peer++) {
            size_t to = endpoint_after(ring, i, peer + 1)->host;
            add_link(&links, ring->endpoints[i].host, to, address_on(ring, route, to),
                     found.items[peer]);
        }
        strv_free(&found);
    }
    remote_op_answers_free(answers, ring->remote->count);
    return links;
}

/* A host's first link is the one to its neighbour. */
static void load(const struct ring *ring, const struct route *route, const struct links *links)
{
    struct strv *answers = ask_of_next(ring, route, "load", 1);
    for (struct link *link = links->items; link < links->items + links->count; link++) {
        const struct strv *answer = &answers[link->from];
        if (link > links->items && link[-1].from == link->from)
            continue;
        link->was_loaded = env_get(answer, "rate") != NULL;
        link->rate = env_number(answer, "rate");
        link->mtu = (unsigned)env_number(answer, "mtu");
        link->drops_large_packets = env_get(answer, "drops") != NULL;
    }
    remote_op_answers_free(answers, ring->remote->count);
}

/* As in a run, the next network is tried if one fails. If all fail, the network with the fewest
 * broken links is reported. */
static void measure(const struct ring *ring, const struct route *routes, size_t count,
                    struct findings *findings)
{
    const struct route *chosen = routes;
    struct links best = reach(ring, routes);
    for (size_t i = 1; i < min_size(count, MOST_ROUTES) && links_count_broken(&best); i++) {
        struct links links = reach(ring, &routes[i]);
        if (links_count_broken(&links) < links_count_broken(&best)) {
            links_free(&best);
            best = links;
            chosen = &routes[i];
        } else {
            links_free(&links);
        }
    }
    strv_printf(&findings->facts, "network\tthat of %s%s%s", chosen->address,
                chosen->interface ? ", on " : "", chosen->interface ? chosen->interface->name : "");
    if (links_count_broken(&best) == 0)
        load(ring, chosen, &best);
    links_judge(&best, findings);
    links_free(&best);
}

void network_check(struct remote_exec *remote, struct findings *findings)
{
    struct ring ring = {.remote = remote};
    if (remote->count > 1)
        start_listeners(&ring);
    struct host_facts *facts = mem_array(ring.count, sizeof *facts);
    for (size_t i = 0; i < ring.count; i++)
        facts[i] = remote->targets[ring.endpoints[i].host].facts;
    struct route *routes = NULL;
    size_t count =
        ring.count > 1 ? routes_list(remote->setting.job, facts, ring.count, &routes) : 0;
    if (count)
        measure(&ring, routes, count, findings);
    for (size_t i = 0; i < ring.count; i++) {
        free(ring.endpoints[i].token);
        free(ring.endpoints[i].port);
    }
    free(routes);
    free(facts);
    free(ring.endpoints);
}

void network_check_controller(struct remote_exec *remote, const char *address, const char *port,
                              struct findings *findings)
{
    struct strv words = {0};
    strv_add(&words, "");
    strv_add(&words, address);
    strv_add(&words, port);
    struct strv *answers = remote_op_ask_all(remote, "reach", &words, NET_BENCH_TIMEOUT);
    char **texts = findings_make_texts(findings);
    for (size_t i = 0; i < remote->count; i++) {
        const char *link = env_text(&answers[i], "link");
        if (*link == '!')
            texts[i] = str_format("it cannot reach the V-IPU controller at %s, port %s (%s)",
                                  address, port, link + 1);
    }
    findings_add_each(findings,
                      (struct check_id){"ipu", true,
                                        "check that the controller runs and admits this host, or "
                                        "name another with --ipu-controller"},
                      texts);
    free(texts);
    remote_op_answers_free(answers, remote->count);
    strv_free(&words);
}
