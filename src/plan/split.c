#include "plan/split.h"

#include <stdlib.h>

enum level { LEVEL_PACKAGE, LEVEL_NUMA, LEVEL_CACHE, LEVEL_CORE };

struct domain {
    struct span cores;
    size_t ranks;
};

static bool share_domain(const struct core *a, const struct core *b, enum level level)
{
    const bool same[] = {a->package == b->package, a->numa == b->numa, a->cache == b->cache, false};
    return same[level];
}

static size_t find_domains(const struct hardware *hardware, struct span cores, enum level level,
                           struct domain *domains)
{
    size_t count = 0;
    for (size_t i = cores.first; i < cores.first + cores.count; i++) {
        if (i == cores.first || !share_domain(&hardware->cores[i - 1], &hardware->cores[i], level))
            domains[count++] = (struct domain){{i, 0}, 0};
        domains[count - 1].cores.count++;
    }
    return count;
}

/* The slowest rank sets the pace, so each rank goes to the domain where its share of cores is
 * largest. Returns the most ranks that any domain got. */
static size_t apportion(struct domain *domains, size_t count, size_t rank_count)
{
    size_t most = 0;
    for (; rank_count; rank_count--) {
        struct domain *best = domains;
        for (struct domain *other = domains + 1; other < domains + count; other++)
            if (other->cores.count * (best->ranks + 1) > best->cores.count * (other->ranks + 1))
                best = other;
        most = max_size(most, ++best->ranks);
    }
    return most;
}

/* With fewer ranks than domains, each rank takes whole neighbouring domains. */
static void hand_out_whole(const struct domain *domains, size_t count, size_t cores_left,
                           size_t rank_count, struct span *spans)
{
    for (size_t next = 0, ranks_left = rank_count; ranks_left; ranks_left--, spans++) {
        *spans = domains[next++].cores;
        while (count - next >= ranks_left &&
               (ranks_left == 1 ||
                ((2 * spans->count) + domains[next].cores.count) * ranks_left <= 2 * cores_left))
            spans->count += domains[next++].cores.count;
        cores_left -= spans->count;
    }
}

static void split_level(const struct hardware *hardware, struct span cores, size_t rank_count,
                        enum level level, struct span *spans)
{
    struct domain *domains = mem_array(cores.count, sizeof *domains);
    size_t count = find_domains(hardware, cores, level, domains);
    if (level == LEVEL_CORE || apportion(domains, count, rank_count) == 1) {
        hand_out_whole(domains, count, cores.count, rank_count, spans);
    } else {
        for (size_t i = 0; i < count; spans += domains[i++].ranks)
            if (domains[i].ranks)
                split_level(hardware, domains[i].cores, domains[i].ranks, level + 1, spans);
    }
    free(domains);
}

void split_cores(const struct hardware *hardware, struct span cores, size_t rank_count,
                 struct span *spans)
{
    split_level(hardware, cores, rank_count, LEVEL_PACKAGE, spans);
}

bool split_per_socket(const struct hardware *hardware, size_t rank_count, size_t per_socket,
                      struct span *spans)
{
    struct domain *sockets = mem_array(hardware->core_count, sizeof *sockets);
    size_t count =
        find_domains(hardware, (struct span){0, hardware->core_count}, LEVEL_PACKAGE, sockets);
    for (size_t i = 0; i < count && rank_count; i++) {
        size_t here = min_size(per_socket, rank_count);
        if (here > sockets[i].cores.count)
            break;
        split_cores(hardware, sockets[i].cores, here, spans);
        spans += here;
        rank_count -= here;
    }
    free(sockets);
    return rank_count == 0;
}
