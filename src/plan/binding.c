#include "plan/binding.h"

#include "base/text.h"
#include "plan/split.h"

#include <stdlib.h>

/* One host's ranks and cores, while they are being matched. */
struct bind_state {
    const struct job *job;
    const struct hardware *hardware;
    size_t rank_count;
    size_t core_count;
    uint8_t *nearness; /* core_count per rank */
    struct numbers *cores;
};

static void add_span(struct numbers *cores, struct span span)
{
    for (size_t i = 0; i < span.count; i++)
        numbers_add(cores, (uint32_t)(span.first + i));
}

static void bind_along_borders(const struct bind_state *state)
{
    struct span *spans = mem_array(state->rank_count, sizeof *spans);
    uint32_t per_socket = state->job->ranks_per_socket;
    if (!per_socket || !split_per_socket(state->hardware, state->rank_count, per_socket, spans))
        split_cores(state->hardware, (struct span){0, state->core_count}, state->rank_count, spans);
    size_t wanted = state->job->cpus_per_rank;
    bool fits = true;
    for (size_t rank = 0; rank < state->rank_count; rank++)
        fits = fits && spans[rank].count >= wanted;
    /* If --cpus-per-rank does not fit within the borders of sockets and caches, the borders are
     * ignored. */
    for (size_t rank = 0; rank < state->rank_count; rank++)
        add_span(&state->cores[rank], (struct span){fits ? spans[rank].first : rank * wanted,
                                                    wanted ? wanted : spans[rank].count});
    free(spans);
}

static void mark_device(const struct hardware *hardware, const struct device *device,
                        uint8_t *nearness)
{
    for (size_t core = 0; core < hardware->core_count; core++)
        nearness[core] =
            (uint8_t)max_size(nearness[core], hardware_nearness(hardware, &device->locality, core));
}

static uint8_t *nearness_of(const struct bind_state *state, size_t rank)
{
    return state->nearness + (rank * state->core_count);
}

static size_t count_beside(const struct bind_state *state, size_t rank)
{
    size_t count = 0;
    for (size_t core = 0; core < state->core_count; core++)
        count += nearness_of(state, rank)[core] == BESIDE;
    return count;
}

static void mark_devices(const struct bind_state *state, const struct job_devices *devices)
{
    size_t each = devices_per_rank(state->job);
    for (size_t rank = 0; rank < state->rank_count; rank++) {
        uint8_t *nearness = nearness_of(state, rank);
        for (size_t i = rank * each; i < (rank + 1) * each; i++)
            if (devices->items[i].device)
                mark_device(state->hardware, devices->items[i].device, nearness);
        /* If the job may use none of the nearest cores, the rest of their NUMA node counts as
         * nearest. */
        if (count_beside(state, rank) == 0)
            for (size_t core = 0; core < state->core_count; core++)
                nearness[core] = nearness[core] == SAME_NUMA ? BESIDE : nearness[core];
    }
}

static void bind_near(const struct bind_state *state)
{
    for (size_t rank = 0; rank < state->rank_count; rank++)
        for (uint32_t core = 0; core < state->core_count; core++)
            if (nearness_of(state, rank)[core] >= SAME_NUMA)
                numbers_add(&state->cores[rank], core);
}

/* Each core is divided equally among the ranks whose devices it is beside. If a rank then has less
 * than one core, the host is crowded, and no rank gets more than an even share of the host. Returns
 * whether the host is crowded. */
static bool compute_shares(const struct bind_state *state, size_t *shares)
{
    double *sums = mem_array(state->rank_count, sizeof *sums);
    for (size_t core = 0; core < state->core_count; core++) {
        size_t sharers = 0;
        for (size_t rank = 0; rank < state->rank_count; rank++)
            sharers += nearness_of(state, rank)[core] == BESIDE;
        for (size_t rank = 0; rank < state->rank_count; rank++)
            if (nearness_of(state, rank)[core] == BESIDE)
                sums[rank] += 1.0 / (double)sharers;
    }
    bool crowded = false;
    for (size_t rank = 0; rank < state->rank_count; rank++) {
        shares[rank] = (size_t)(sums[rank] + 1e-6);
        crowded = crowded || shares[rank] == 0;
    }
    size_t even = state->core_count / max_size(state->rank_count, 1);
    for (size_t rank = 0; rank < state->rank_count; rank++) {
        if (state->job->cpus_per_rank)
            shares[rank] = state->job->cpus_per_rank;
        else if (crowded)
            shares[rank] = sums[rank] > 0 ? min_size(max_size(shares[rank], 1), even) : even;
    }
    free(sums);
    return crowded;
}

static int compare_sizes(const void *a, const void *b, void *sizes)
{
    size_t first = *(const size_t *)a;
    size_t second = *(const size_t *)b;
    const size_t *size = sizes;
    if (size[first] != size[second])
        return size[first] < size[second] ? -1 : 1;
    return (first > second) - (first < second);
}

/* The ranks, ordered so that those with the fewest nearest cores choose first. The caller frees the
 * array. */
static size_t *order_by_choice(const struct bind_state *state)
{
    size_t *order = mem_array(state->rank_count, sizeof *order);
    size_t *choices = mem_array(state->rank_count, sizeof *choices);
    for (size_t rank = 0; rank < state->rank_count; rank++) {
        order[rank] = rank;
        choices[rank] = count_beside(state, rank);
    }
    qsort_r(order, state->rank_count, sizeof *order, compare_sizes, choices);
    free(choices);
    return order;
}

/* Brings each rank up to its share, handing out nearer cores before any farther one. */
static void take_cores(const struct bind_state *state, const size_t *shares,
                       const enum nearness *farthest, bool *taken)
{
    size_t *order = order_by_choice(state);
    for (int nearness = BESIDE; nearness >= FAR; nearness--) {
        for (const size_t *rank = order; rank < order + state->rank_count; rank++) {
            struct numbers *own = &state->cores[*rank];
            size_t share = nearness < (int)farthest[*rank] ? 0 : shares[*rank];
            for (uint32_t core = 0; core < state->core_count && own->count < share; core++) {
                if (!taken[core] && nearness_of(state, *rank)[core] == nearness) {
                    taken[core] = true;
                    numbers_add(own, core);
                }
            }
        }
    }
    free(order);
}

static void bind_beside_devices(const struct bind_state *state)
{
    size_t *shares = mem_array(state->rank_count, sizeof *shares);
    size_t *ones = mem_array(state->rank_count, sizeof *ones);
    enum nearness *farthest = mem_array(state->rank_count, sizeof *farthest);
    bool *taken = mem_array(state->core_count, sizeof *taken);
    /* On a crowded host each rank gets one core first. A rank whose first core is on its device's
     * NUMA node then takes no core outside that node. */
    if (compute_shares(state, shares) && !state->job->cpus_per_rank) {
        for (size_t rank = 0; rank < state->rank_count; rank++)
            ones[rank] = 1;
        take_cores(state, ones, farthest, taken);
        for (size_t rank = 0; rank < state->rank_count; rank++)
            if (state->cores[rank].count &&
                nearness_of(state, rank)[state->cores[rank].items[0]] >= SAME_NUMA)
                farthest[rank] = SAME_NUMA;
    }
    take_cores(state, shares, farthest, taken);
    free(taken);
    free(farthest);
    free(ones);
    free(shares);
}

static void bind_shared(const struct bind_state *state)
{
    size_t *load = mem_array(state->core_count, sizeof *load);
    for (size_t rank = 0; rank < state->rank_count; rank++) {
        const uint8_t *nearness = nearness_of(state, rank);
        uint32_t best = 0;
        for (uint32_t core = 1; core < state->core_count; core++)
            if (nearness[core] != nearness[best] ? nearness[core] > nearness[best]
                                                 : load[core] < load[best])
                best = core;
        load[best]++;
        numbers_add(&state->cores[rank], best);
    }
    free(load);
}

static enum binding choose(const struct bind_state *state, bool has_devices)
{
    bool crowded = state->rank_count > state->core_count;
    if (state->job->cpus_per_rank || state->job->bind == BIND_CORES)
        return crowded ? BINDING_SHARED : BINDING_OWN;
    bool has_one_socket_of_several =
        state->job->ranks_per_socket && hardware_count_sockets(state->hardware) > 1;
    if (state->job->bind == BIND_NONE || state->hardware->is_shared ||
        (state->rank_count == 1 && !has_one_socket_of_several))
        return BINDING_NONE;
    if (has_devices)
        return BINDING_NEAR;
    return crowded ? BINDING_NONE : BINDING_OWN;
}

int binding_plan(const struct job *job, const struct hardware *hardware,
                 const struct job_devices *devices, uint32_t rank_count, enum binding *binding,
                 struct numbers *cores, struct error *err)
{
    size_t needed = (size_t)rank_count * job->cpus_per_rank;
    if (needed > hardware->core_count)
        return fail(err,
                    "--cpus-per-rank %u for %u rank%s needs %zu physical cores, but the job may "
                    "use %zu; lower it, or use fewer ranks",
                    job->cpus_per_rank, rank_count, text_plural(rank_count), needed,
                    hardware->core_count);
    struct bind_state state = {job, hardware, rank_count, hardware->core_count, NULL, cores};
    bool has_devices = devices->kind != DEVICE_NONE;
    *binding = choose(&state, has_devices);
    if (*binding == BINDING_NONE)
        return 0;
    state.nearness = mem_array(state.rank_count * state.core_count, 1);
    if (has_devices)
        mark_devices(&state, devices);
    if (*binding == BINDING_NEAR)
        bind_near(&state);
    else if (*binding == BINDING_SHARED)
        bind_shared(&state);
    else if (has_devices)
        bind_beside_devices(&state);
    else
        bind_along_borders(&state);
    free(state.nearness);
    return 0;
}
