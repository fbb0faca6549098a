#include "plan/roles.h"

#include "base/text.h"
#include "plan/machines.h"
#include "plan/share.h"

#include <stdlib.h>

/* `barred` and `cores` have an entry for each of the role's hosts. */
struct role {
    struct plan_input input;
    struct host_index names;
    struct machine_index machines;
    struct plan *draft;
    struct strv *barred;
    struct numbers *cores;
    const struct role *dependency; /* the role that this role waits for, or NULL */
    bool runs_alone;
};

/* The index of `role`'s host among `other`'s hosts, or SIZE_MAX. A preview has no machine ids, so
 * it compares names. */
static size_t find_host(const struct role *other, const struct role *role, size_t host)
{
    const char *machine_id = role->input.facts[host].machine_id;
    if (machine_id)
        return machine_index_find(&other->machines, machine_id);
    const struct host *found = host_index_find(&other->names, role->input.hosts->items[host].name);
    return found ? (size_t)(found - other->input.hosts->items) : SIZE_MAX;
}

static size_t count_owned(const struct role *role, size_t host)
{
    const struct host_plan *share = &role->draft->hosts[host];
    return min_size(share->devices.count,
                    (size_t)share->rank_count * devices_per_rank(role->input.job));
}

static bool ends_before(const struct role *early, const struct role *late)
{
    for (; late->dependency; late = late->dependency)
        if (late->dependency == early)
            return late->input.job->after_end != NULL;
    return false;
}

static bool may_overlap(const struct role *a, const struct role *b)
{
    return a != b && !ends_before(a, b) && !ends_before(b, a);
}

static void find_order(struct role *roles, size_t count)
{
    for (struct role *role = roles; role < roles + count; role++) {
        const struct job *job = role->input.job;
        for (const struct role *other = roles; other < roles + count; other++)
            if (text_equal(other->input.job->role, job->after ? job->after : job->after_end))
                role->dependency = other;
    }
    for (struct role *role = roles; role < roles + count; role++) {
        role->runs_alone = true;
        for (const struct role *other = roles; other < roles + count; other++)
            role->runs_alone = role->runs_alone && !may_overlap(role, other);
    }
}

/* Whether the role has a --devices of its own that names the device. A list that the roles share is
 * divided among them instead. */
static bool claims_device(const struct job *job, const struct job *other, const char *id)
{
    struct strv ids = {0};
    if (job->devices && other->devices && !text_equal(job->devices, other->devices))
        strv_add_split(&ids, job->devices, ',');
    for (size_t i = 0; i < ids.count; i++)
        str_replace(&ids.items[i], text_trimmed(ids.items[i]));
    bool claims = strv_contains(&ids, id);
    strv_free(&ids);
    return claims;
}

static int bar_devices(struct role *role, size_t host, const struct role *other, struct error *err)
{
    size_t there =
        other->draft && may_overlap(role, other) ? find_host(other, role, host) : SIZE_MAX;
    for (size_t i = 0; there != SIZE_MAX && i < count_owned(other, there); i++) {
        const char *id = other->draft->hosts[there].devices.items[i].id;
        if (claims_device(role->input.job, other->input.job, id))
            return fail(err, "the roles %s and %s both name device %s; give each its own",
                        other->input.job->role, role->input.job->role, id);
        strv_add(&role->barred[host], id);
    }
    return 0;
}

static int draft(struct role *roles, size_t count, struct role *role, struct error *err)
{
    for (size_t host = 0; host < role->input.hosts->count; host++)
        for (const struct role *other = roles; other < roles + count; other++)
            if (bar_devices(role, host, other, err) < 0)
                return -1;
    role->draft = plan_create(role->input, err);
    return role->draft ? 0 : fail_within(err, "role %s: %s", role->input.job->role, err->text);
}

static bool wants_own_cores(const struct role *role, size_t host)
{
    const struct job *job = role->input.job;
    bool is_unknown =
        role->input.facts[host].hardware.is_shared && job->bind == BIND_AUTO && !job->cpus_per_rank;
    return role->draft->hosts[host].rank_count && job->bind != BIND_NONE && !is_unknown &&
           !role->runs_alone;
}

/* `role` is the first role that wants cores on the host. */
static int divide_host(struct role *role, const struct role *end, size_t host, struct error *err)
{
    struct role_demand *demands = mem_array((size_t)(end - role), sizeof *demands);
    struct numbers **results = mem_array((size_t)(end - role), sizeof(struct numbers *));
    size_t count = 0;
    for (struct role *other = role; other < end; other++) {
        size_t there = find_host(other, role, host);
        if (there == SIZE_MAX || !wants_own_cores(other, there))
            continue;
        const struct host_plan *share = &other->draft->hosts[there];
        results[count] = &other->cores[there];
        demands[count++] =
            (struct role_demand){other->input.job, share->rank_count, &share->devices, {0}};
    }
    int result =
        count > 1 ? share_divide(&role->input.facts[host].hardware, demands, count, err) : 0;
    for (size_t i = 0; i < count; i++) {
        numbers_free(results[i]);
        *results[i] = demands[i].cores;
    }
    free(results);
    free(demands);
    return result < 0 ? fail_within(err, "the job does not fit the hardware:\n  %s: %s",
                                    role->input.hosts->items[host].label, err->text)
                      : 0;
}

static int divide_cores(struct role *roles, size_t count, struct error *err)
{
    for (struct role *role = roles; role < roles + count; role++)
        for (size_t host = 0; host < role->input.hosts->count; host++)
            if (role->cores[host].count == 0 && wants_own_cores(role, host) &&
                divide_host(role, roles + count, host, err) < 0)
                return -1;
    return 0;
}

/* Roles that run at once divide a host's quota by their numbers of ranks. */
static uint32_t share_quota(const struct role *roles, size_t count, const struct role *role,
                            size_t host)
{
    size_t quota = role->input.facts[host].hardware.cpu_quota;
    size_t own = role->draft->hosts[host].rank_count;
    size_t all = own;
    for (const struct role *other = roles; quota && other < roles + count; other++) {
        size_t there = may_overlap(role, other) ? find_host(other, role, host) : SIZE_MAX;
        all += there == SIZE_MAX ? 0 : other->draft->hosts[there].rank_count;
    }
    return (uint32_t)(quota && all ? max_size(quota * own / all, 1) : quota);
}

static struct plan *plan_share(const struct role *roles, size_t count, struct role *role,
                               struct error *err)
{
    size_t host_count = role->input.hosts->count;
    struct host_facts *facts = mem_array(host_count, sizeof *facts);
    for (size_t host = 0; host < host_count; host++) {
        const struct job_devices *devices = &role->draft->hosts[host].devices;
        for (size_t i = count_owned(role, host);
             role->draft->hosts[host].rank_count && i < devices->count; i++)
            strv_add(&role->barred[host], devices->items[i].id);
        facts[host] = role->input.facts[host];
        facts[host].hardware = share_carve(&facts[host].hardware, &role->cores[host]);
        facts[host].hardware.cpu_quota = share_quota(roles, count, role, host);
    }
    struct plan_input input = role->input;
    input.facts = facts;
    struct plan *plan = plan_create(input, err);
    if (plan && plan->world_size == role->draft->world_size) {
        plan->own_facts = facts;
        plan->input.barred_devices = NULL;
        return plan;
    }
    error_extend(err, "role %s: %s", input.job->role,
                 plan ? "its share of the cores does not reach every socket; give ranks-per-node"
                      : err->text);
    plan_destroy(plan);
    for (size_t host = 0; host < host_count; host++)
        share_free(&facts[host].hardware);
    free(facts);
    return NULL;
}

static int plan_together(struct role *roles, size_t count, struct plan **plans, struct error *err)
{
    find_order(roles, count);
    /* Roles that name their devices are drafted before roles that take what is left. */
    for (int names_devices = 1; names_devices >= 0; names_devices--)
        for (struct role *role = roles; role < roles + count; role++)
            if ((role->input.job->devices != NULL) == names_devices &&
                draft(roles, count, role, err) < 0)
                return -1;
    if (divide_cores(roles, count, err) < 0)
        return -1;
    for (size_t i = 0; i < count; i++) {
        if (!(plans[i] = plan_share(roles, count, &roles[i], err)))
            return -1;
        plans[i]->ranks_before = i ? plans[i - 1]->ranks_before + plans[i - 1]->world_size : 0;
    }
    return 0;
}

static void role_free(struct role *role)
{
    for (size_t host = 0; host < role->input.hosts->count; host++) {
        strv_free(&role->barred[host]);
        numbers_free(&role->cores[host]);
    }
    free(role->barred);
    free(role->cores);
    plan_destroy(role->draft);
    host_index_free(&role->names);
    machine_index_free(&role->machines);
}

static struct plan *plan_alone(struct plan_input input, struct error *err)
{
    struct plan *plan = plan_create(input, err);
    if (!plan || machines_check_plan(plan, err) == 0)
        return plan;
    plan_destroy(plan);
    return NULL;
}

int roles_plan(const struct plan_input *inputs, size_t count, struct plan **plans,
               struct error *err)
{
    memset(plans, 0, count * sizeof(struct plan *));
    if (count == 1)
        return (plans[0] = plan_alone(inputs[0], err)) ? 0 : -1;
    struct role *roles = mem_array(count, sizeof *roles);
    for (size_t i = 0; i < count; i++) {
        size_t host_count = inputs[i].hosts->count;
        roles[i] = (struct role){.input = inputs[i],
                                 .names = host_index_make(inputs[i].hosts),
                                 .machines = machine_index_make(inputs[i].facts, host_count),
                                 .barred = mem_array(host_count, sizeof(struct strv)),
                                 .cores = mem_array(host_count, sizeof(struct numbers))};
        roles[i].input.barred_devices = roles[i].barred;
    }
    int result = plan_together(roles, count, plans, err);
    for (size_t i = 0; i < count; i++) {
        role_free(&roles[i]);
        if (result < 0) {
            plan_destroy(plans[i]);
            plans[i] = NULL;
        }
    }
    free(roles);
    return result;
}
