#include "plan/assignment.h"

#include "base/text.h"

struct choice {
    const struct hardware *hardware;
    struct job_devices *devices;
    size_t chosen; /* how many; the chosen devices are at the front */
    size_t per_rank;
    size_t most_per_socket;
};

static bool share_cores(const struct locality *a, const struct locality *b, enum nearness nearness)
{
    if (nearness == BESIDE)
        return a->first_core == b->first_core && a->core_count == b->core_count;
    return nearness == SAME_NUMA ? a->numa == b->numa : a->package == b->package;
}

static size_t count_sharers(const struct choice *choice, const struct locality *place,
                            enum nearness nearness)
{
    size_t sharers = 0;
    for (size_t i = 0; i < choice->chosen; i++)
        sharers += share_cores(place, &choice->devices->items[i].device->locality, nearness);
    return sharers;
}

static size_t count_cores(const struct hardware *hardware, const struct locality *place,
                          enum nearness nearness)
{
    size_t cores = 0;
    for (size_t core = 0; core < hardware->core_count; core++)
        cores += hardware_nearness(hardware, place, core) >= nearness;
    return cores;
}

/* Moves to the front, in order, each device that has `cores_per_rank` cores this near for each rank
 * there. With 0, a single core this near is enough. */
static void choose(struct choice *choice, enum nearness nearness, size_t cores_per_rank)
{
    struct job_device *items = choice->devices->items;
    for (size_t i = choice->chosen; i < choice->devices->count; i++) {
        struct job_device candidate = items[i];
        const struct locality *place = &candidate.device->locality;
        size_t ranks = (count_sharers(choice, place, nearness) / choice->per_rank) + 1;
        if (count_cores(choice->hardware, place, nearness) < max_size(ranks * cores_per_rank, 1) ||
            count_sharers(choice, place, SAME_SOCKET) >= choice->most_per_socket)
            continue;
        memmove(items + choice->chosen + 1, items + choice->chosen,
                (i - choice->chosen) * sizeof candidate);
        items[choice->chosen++] = candidate;
    }
}

/* Among devices that suit equally, the lowest numbers stay first, because neighbours have the
 * fastest links. */
static void prefer_local(const struct job *job, const struct hardware *hardware,
                         struct job_devices *devices)
{
    size_t per_rank = devices_per_rank(job);
    struct choice choice = {hardware, devices, 0, per_rank,
                            job->ranks_per_socket ? job->ranks_per_socket * per_rank : SIZE_MAX};
    size_t cores_per_rank = max_size(job->cpus_per_rank, 1);
    choose(&choice, BESIDE, cores_per_rank);
    choose(&choice, SAME_NUMA, cores_per_rank);
    choose(&choice, SAME_NUMA, 0);
    choose(&choice, SAME_SOCKET, 0);
}

int devices_assign(const struct job *job, const struct hardware *hardware, uint32_t rank_count,
                   struct job_devices *devices, struct error *err)
{
    size_t each = devices_per_rank(job);
    size_t needed = rank_count * each;
    if (devices->kind == DEVICE_NONE)
        return 0;
    if (job->hcl_config && devices->kind != DEVICE_HPU)
        return fail(err, "--hcl-config is for Gaudi, and the devices are %s; drop it",
                    device_kind_name(devices->kind));
    if (devices->kind == DEVICE_HPU && each > 1)
        return fail(err, "a Gaudi process drives 1 device, not %zu; drop --devices-per-rank", each);
    if (needed > devices->count)
        return fail(err,
                    "%u rank%s would need %zu %s devices, but %s %s %zu; ask for fewer, or give "
                    "--accelerator none to leave devices to the program",
                    rank_count, text_plural(rank_count), needed, device_kind_name(devices->kind),
                    devices->chosen_by ? devices->chosen_by : "the host",
                    devices->chosen_by ? "gives" : "has", devices->count);
    if (needed < devices->count && !devices->chosen_by)
        prefer_local(job, hardware, devices);
    return 0;
}
