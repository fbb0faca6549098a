#include "job/launchers/outer.h"

#include "base/env.h"
#include "base/text.h"
#include "job/allocation.h"
#include "job/launchers/table.h"

#include <ctype.h>
#include <stdlib.h>

/* A platform that starts the same command on each host, and the variables that say so. */
static const struct platform {
    const char *count;
    const char *index;   /* of this host */
    const char *address; /* of the first host, as shell text for --link-addr */
    const char *marker;  /* the variable that must be set for that text to work */
    const char *port;
} platforms[] = {
    {"PET_NNODES", "PET_NODE_RANK", "$PET_MASTER_ADDR", "PET_MASTER_ADDR", "PET_MASTER_PORT"},
    {"PET_NNODES", "PET_NODE_RANK", "${PET_RDZV_ENDPOINT%:*}", "PET_RDZV_ENDPOINT", ""},
    {"PET_NNODES", "PET_NODE_RANK", "$MASTER_ADDR", "MASTER_ADDR", "MASTER_PORT"},
    {"PET_NNODES", "PET_NODE_RANK", NULL, "PET_NNODES", ""},
    {"SM_HOST_COUNT", "SM_CURRENT_HOST_RANK", "$SM_MASTER_ADDR", "SM_MASTER_ADDR",
     "SM_MASTER_PORT"},
    {"SM_HOSTS", "", "$(echo \"$SM_HOSTS\" | cut -d'\"' -f2)", "SM_CURRENT_HOST", ""},
    {"LWS_GROUP_SIZE", "LWS_WORKER_INDEX", "$LWS_LEADER_ADDRESS", "LWS_LEADER_ADDRESS", ""},
    {"SKYPILOT_NUM_NODES", "SKYPILOT_NODE_RANK", "$(echo \"$SKYPILOT_NODE_IPS\" | head -n 1)",
     "SKYPILOT_NODE_IPS", ""},
    {"AWS_BATCH_JOB_NUM_NODES", "AWS_BATCH_JOB_NODE_INDEX",
     "${AWS_BATCH_JOB_MAIN_NODE_PRIVATE_IPV4_ADDRESS:-localhost}", "AWS_BATCH_JOB_NODE_INDEX", ""},
    {"NNODES", "NODE_RANK", "$MASTER_ADDR", "MASTER_ADDR", "MASTER_PORT"},
    {"NNODES", "JOB_COMPLETION_INDEX", "$MASTER_ADDR", "MASTER_ADDR", "MASTER_PORT"},
    {"NODE_COUNT", "NODE_RANK", "$MASTER_ADDR", "MASTER_ADDR", "MASTER_PORT"},
    {"WORLD_SIZE", "RANK", "$MASTER_ADDR", "MASTER_ADDR", "MASTER_PORT"},
    {"WORLD_SIZE", "NODE_RANK", "$MASTER_ADDR", "MASTER_ADDR", "MASTER_PORT"},
    {"WORLD_SIZE", "JOB_COMPLETION_INDEX", "$MASTER_ADDR", "MASTER_ADDR", "MASTER_PORT"},
};

/* Launchers that start a process for each rank. job/allocation.c detects srun and mpirun. */
static const struct {
    const char *name;
    const char *marker;
    const char *count;
} launchers[] = {
    {"another rankrun", "RANKRUN_RUN_ID", "WORLD_SIZE"},
    {"torchrun", "TORCHELASTIC_RUN_ID", "WORLD_SIZE"},
    {"deepspeed", "CROSS_SIZE", "WORLD_SIZE"},
    {"horovodrun", "HOROVOD_RANK", "HOROVOD_SIZE"},
    {"mpirun_rsh", "MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE"},
    {"jsrun", "JSM_NAMESPACE_RANK", "JSM_NAMESPACE_SIZE"},
    {"flux", "FLUX_TASK_RANK", "FLUX_JOB_SIZE"},
};

/* The count of nodes may be a number, a range such as 2:4, or SageMaker's list in JSON. */
static unsigned long read_count(const struct strv *env, const char *name)
{
    const char *text = env_text(env, name);
    unsigned long items = 1;
    for (const char *at = text; *text == '[' && (at = strchr(at, ',')); at++)
        items++;
    return *text == '[' ? items
                        : strtoul(strchr(text, ':') ? strchr(text, ':') + 1 : text, NULL, 10);
}

static bool is_set(const struct strv *env, const char *name)
{
    return *name && *env_text(env, name);
}

/* A script for one host exports such variables too. There WORLD_SIZE counts ranks, not hosts. */
static bool describes_one_host(const struct strv *env, const struct platform *platform)
{
    static const char *const loopback[] = {"localhost", "127.0.0.1", NULL};
    if (!text_equal(platform->count, "WORLD_SIZE") ||
        !text_equal(env_get(env, platform->index), "0"))
        return false;
    return read_count(env, "NNODES") == 1 || read_count(env, "NODE_COUNT") == 1 ||
           (text_equal(env_get(env, "NODE_RANK"), "0") &&
            text_is_among(env_text(env, "MASTER_ADDR"), loopback));
}

static const struct platform *find_platform(const struct strv *env)
{
    for (const struct platform *each = platforms; each < platforms + COUNT_OF(platforms); each++) {
        bool needs_index = !text_starts_with(each->count, "PET_") && *each->index;
        if (read_count(env, each->count) > 1 && is_set(env, each->marker) &&
            (!needs_index || is_set(env, each->index)) && !describes_one_host(env, each))
            return each;
    }
    return NULL;
}

/* Whether this is the first host, and rankrun starts the other hosts. A batch script may still
 * export a platform's variables for the launcher that rankrun has replaced. */
static bool starts_the_others(const struct job *job, const struct strv *env,
                              const struct platform *platform)
{
    return strtoul(env_text(env, platform->index), NULL, 10) == 0 &&
           (job_names_hosts(job) || job_describes_allocation(job) || job->time ||
            allocation_scheduler(env) != SCHEDULER_NONE);
}

static bool add_rest(struct buffer *out, const struct job *job, const struct typed *typed,
                     const struct strv *settings)
{
    struct strv command = {0};
    if (typed->has_command)
        retype_add_command(job, &command);
    bool has_secret = retype_options(out, settings);
    has_secret |= retype_command(out, &command);
    strv_free(&command);
    return has_secret;
}

static void add_rendezvous(struct buffer *out, const struct strv *env,
                           const struct platform *platform)
{
    const char *count = env_text(env, platform->count);
    if (count[strspn(count, "0123456789")])
        buffer_printf(out, " -N %lu", read_count(env, platform->count));
    else
        buffer_printf(out, " -N \"$%s\"", platform->count);
    if (is_set(env, platform->index))
        buffer_printf(out, " --node-rank \"$%s\"", platform->index);
    buffer_printf(out, " --link-addr \"%s\"",
                  platform->address ? platform->address : "$FIRST_HOST");
    if (is_set(env, platform->port))
        buffer_printf(out, " --link-port \"$%s\"", platform->port);
}

static bool add_joining(struct buffer *out, const struct job *job, const struct typed *typed,
                        const struct strv *env, const struct platform *platform)
{
    static const char *const overruled[] = {KEY_RANKS,  "-N",          "-H",          "--hostfile",
                                            "--engine", "--link-addr", "--link-port", NULL};
    struct strv settings = {0};
    for (size_t i = 0; i < typed->options.count; i++)
        if (!env_name_matches(typed->options.items[i], overruled))
            strv_add(&settings, typed->options.items[i]);
    const char *offered = env_text(env, "PET_NPROC_PER_NODE");
    if (job->ranks && !job->ranks_per_node && !job->ranks_per_socket)
        strv_printf(&settings, KEY_RANKS_PER_NODE "=%u", job->ranks);
    else if (isdigit((unsigned char)*offered) && !job->ranks_per_node && !job->ranks_per_socket)
        strv_printf(&settings, KEY_RANKS_PER_NODE "=%s", offered);
    buffer_add_text(out, "to join the others, run this on each:\n  rankrun run --engine join");
    add_rendezvous(out, env, platform);
    bool has_secret = add_rest(out, job, typed, &settings);
    if (!platform->address)
        buffer_add_text(out, "\nSet FIRST_HOST to the name or address of the first host.");
    buffer_add_text(out, "\nUnless they share a home, give all the same random RANKRUN_JOIN_KEY.");
    strv_free(&settings);
    return has_secret;
}

int outer_launcher_check(const struct job *job, const struct typed *typed, const struct strv *env,
                         struct error *err)
{
    if (job_is_joined(job) || job->engine == ENGINE_LOCAL || job->topology)
        return 0;
    size_t launcher = 0;
    while (launcher < COUNT_OF(launchers) && !(is_set(env, launchers[launcher].marker) &&
                                               read_count(env, launchers[launcher].count) > 1))
        launcher++;
    const struct platform *platform = find_platform(env);
    struct buffer text = {0};
    bool has_secret = false;
    if (launcher < COUNT_OF(launchers)) {
        const char *name = launchers[launcher].name;
        buffer_printf(
            &text,
            "%s has started %lu copies of rankrun, and each would start the whole job; run "
            "this once, with the hosts and the size, and without %s in front:\n  rankrun %s",
            name, read_count(env, launchers[launcher].count), name, typed->verb);
        has_secret = add_rest(&text, job, typed, &typed->options);
    } else if (platform && !starts_the_others(job, env, platform)) {
        buffer_printf(&text,
                      "%s says that this is one of %lu hosts, and each would train by itself; ",
                      platform->count, read_count(env, platform->count));
        if (job->verb == VERB_RUN && !job->role_count && !job->mpi)
            has_secret = add_joining(&text, job, typed, env, platform);
        else
            buffer_add_text(&text, "run it on the first host alone, and name all hosts with -H.");
    } else {
        return 0;
    }
    buffer_add_text(&text, has_secret ? RETYPE_SECRETS_NOTE : "");
    buffer_add_text(&text, "\nIf each is meant to be a job of its own, give --engine local.");
    retype_fail(err, buffer_text(&text));
    buffer_free(&text);
    return -1;
}
