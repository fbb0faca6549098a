#include "agent/fork_server/start_key.h"

#include "agent/host/container_entry.h"
#include "base/env.h"
#include "base/text.h"

/* A container's runtime passes these on under the rest of their names. */
static const char *name_inside(const char *entry)
{
    static const char *const prefixes[] = {"APPTAINERENV_", "SINGULARITYENV_",
                                           CONTAINER_ENTRY_PREFIX};
    for (size_t i = 0; i < COUNT_OF(prefixes); i++)
        if (text_starts_with(entry, prefixes[i]))
            return entry + strlen(prefixes[i]);
    return entry;
}

/* clang-format off */
const char *const start_key_identity_names[] = {
    "RANK", "LOCAL_RANK", "ROLE_RANK", "RANKRUN_LOCAL_RANK", "RANKRUN_DEVICES", "SLURM_PROCID",
    "SLURM_LOCALID", "MASTER_PORT", "TORCHELASTIC_RESTART_COUNT", "RANKRUN_ATTEMPT",
    /* These change when the hosts do. */
    "MASTER_ADDR", "GROUP_RANK", "NODE_RANK", "CROSS_RANK", "SLURM_NODEID", "SLURM_STEP_NODELIST",
    "WORLD_SIZE", "ROLE_WORLD_SIZE", "GROUP_WORLD_SIZE", "CROSS_SIZE", "SLURM_NTASKS",
    "SLURM_NPROCS", "SLURM_NNODES", "SLURM_TASKS_PER_NODE", "SLURM_STEP_NUM_NODES",
    "SLURM_STEP_NUM_TASKS", "SLURM_STEP_TASKS_PER_NODE", NULL};
/* clang-format on */

bool start_key_is_identity(const char *entry)
{
    return env_name_matches(name_inside(entry), start_key_identity_names);
}

static bool has_like_variables(const struct strv *server, const struct imports *imports,
                               const struct strv *rank)
{
    if (server->count != rank->count)
        return false;
    for (size_t i = 0; i < rank->count; i++) {
        const char *entry = rank->items[i];
        if (text_equal(entry, server->items[i]) || strv_contains(server, entry))
            continue;
        if (!start_key_is_identity(entry) || !env_get(server, entry) ||
            (imports && env_get(&imports->names_read, name_inside(entry))))
            return false;
    }
    return true;
}

bool start_key_has_same_cpus(struct start_key server, struct start_key rank)
{
    bool is_same = server.cpus->count == rank.cpus->count;
    for (size_t i = 0; is_same && i < rank.cpus->count; i++)
        is_same = server.cpus->items[i] == rank.cpus->items[i];
    return is_same;
}

/* Libraries count the CPUs as they load. With one of these, OpenMP also notes which they are. */
static bool has_like_cpus(struct start_key server, struct start_key rank)
{
    static const char *const pinning[] = {"OMP_PROC_BIND", "OMP_PLACES", "GOMP_CPU_AFFINITY",
                                          "KMP_AFFINITY", NULL};
    for (size_t i = 0; i < rank.env->count; i++)
        if (env_name_matches(name_inside(rank.env->items[i]), pinning))
            return start_key_has_same_cpus(server, rank);
    return server.cpus->count == rank.cpus->count;
}

static bool has_like_words(const struct strv *server, const struct imports *imports,
                           const struct strv *rank)
{
    bool is_like = server->count == rank->count;
    for (size_t i = 0; is_like && imports && i + imports->argument_count < rank->count; i++)
        is_like = text_equal(server->items[i], rank->items[i]);
    return is_like;
}

bool start_key_matches(struct start_key server, const struct imports *imports,
                       struct start_key rank)
{
    return has_like_words(server.argv, imports, rank.argv) && has_like_cpus(server, rank) &&
           has_like_variables(server.env, imports, rank.env);
}

const char *start_key_find_obstacle(struct start_key server, const struct imports *imports,
                                    struct start_key rank)
{
    if (!start_key_matches(server, NULL, rank))
        return NULL;
    for (size_t i = 0; i < rank.env->count; i++) {
        const char *name = name_inside(rank.env->items[i]);
        if (!strv_contains(server.env, rank.env->items[i]) && env_get(&imports->names_read, name))
            return name;
    }
    return NULL;
}
