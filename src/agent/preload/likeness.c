#include "agent/preload/likeness.h"

#include "base/env.h"
#include "base/text.h"

/* A container's runtime passes these on under the rest of their names. */
static const char *name_inside(const char *entry)
{
    static const char *const prefixes[] = {"APPTAINERENV_", "SINGULARITYENV_"};
    for (size_t i = 0; i < COUNT_OF(prefixes); i++)
        if (text_starts_with(entry, prefixes[i]))
            return entry + strlen(prefixes[i]);
    return entry;
}

bool likeness_is_identity(const char *entry)
{
    static const char *const names[] = {"RANK",
                                        "LOCAL_RANK",
                                        "ROLE_RANK",
                                        "MASTER_PORT",
                                        "TORCHELASTIC_RESTART_COUNT",
                                        "RANKRUN_ATTEMPT",
                                        "RANKRUN_LOCAL_RANK",
                                        "RANKRUN_DEVICES",
                                        "SLURM_PROCID",
                                        "SLURM_LOCALID",
                                        NULL};
    return env_name_matches(name_inside(entry), names);
}

static bool has_like_variables(const struct strv *parent, const struct imports *imports,
                               const struct strv *rank)
{
    if (parent->count != rank->count)
        return false;
    for (size_t i = 0; i < rank->count; i++) {
        const char *entry = rank->items[i];
        if (text_equal(entry, parent->items[i]) || strv_contains(parent, entry))
            continue;
        if (!likeness_is_identity(entry) || !env_get(parent, entry) ||
            (imports && env_get(&imports->names_read, name_inside(entry))))
            return false;
    }
    return true;
}

bool likeness_has_same_cpus(struct outset parent, struct outset rank)
{
    bool is_same = parent.cpus->count == rank.cpus->count;
    for (size_t i = 0; is_same && i < rank.cpus->count; i++)
        is_same = parent.cpus->items[i] == rank.cpus->items[i];
    return is_same;
}

/* Libraries count the CPUs as they load. With one of these, OpenMP also notes which they are. */
static bool has_like_cpus(struct outset parent, struct outset rank)
{
    static const char *const pinning[] = {"OMP_PROC_BIND", "OMP_PLACES", "GOMP_CPU_AFFINITY",
                                          "KMP_AFFINITY", NULL};
    for (size_t i = 0; i < rank.env->count; i++)
        if (env_name_matches(name_inside(rank.env->items[i]), pinning))
            return likeness_has_same_cpus(parent, rank);
    return parent.cpus->count == rank.cpus->count;
}

static bool has_like_words(const struct strv *parent, const struct imports *imports,
                           const struct strv *rank)
{
    bool is_like = parent->count == rank->count;
    for (size_t i = 0; is_like && imports && i + imports->argument_count < rank->count; i++)
        is_like = text_equal(parent->items[i], rank->items[i]);
    return is_like;
}

bool likeness_holds(struct outset parent, const struct imports *imports, struct outset rank)
{
    return has_like_words(parent.argv, imports, rank.argv) && has_like_cpus(parent, rank) &&
           has_like_variables(parent.env, imports, rank.env);
}

const char *likeness_find_obstacle(struct outset parent, const struct imports *imports,
                                   struct outset rank)
{
    if (!likeness_holds(parent, NULL, rank))
        return NULL;
    for (size_t i = 0; i < rank.env->count; i++) {
        const char *name = name_inside(rank.env->items[i]);
        if (!strv_contains(parent.env, rank.env->items[i]) && env_get(&imports->names_read, name))
            return name;
    }
    return NULL;
}
