#include "job/kubernetes.h"

#include "base/address.h"
#include "base/env.h"
#include "base/text.h"
#include "job/allocation.h"
#include "job/bounds.h"
#include "job/values.h"

#include <stdlib.h>

/* As under torchrun. Each pod is scheduled, and pulls its image, by itself. */
#define PODS_START_TIMEOUT (10 * MINUTE)

/* A rank inherits the PET_ variables and may start a rankrun of its own, which must not join.
 * Options that do not go with joining also rule it out, and launchers/outer.c explains those. */
static bool leaves_hosts_open(const struct job *job, const struct strv *env)
{
    return job->verb == VERB_RUN && job->engine == ENGINE_AUTO && !job->nodes && !job->ranks &&
           !job_names_hosts(job) && !job->role && !job->role_count && !job->mpi && !job->time &&
           !job_describes_allocation(job) && allocation_scheduler(env) == SCHEDULER_NONE &&
           !env_get(env, "RANKRUN_RUN_ID") && !env_get(env, "TORCHELASTIC_RUN_ID");
}

static const char *first_set(const struct strv *env, const char *name, const char *other)
{
    return *env_text(env, name) ? name : other;
}

/* Leaves *number alone if the variable is not set. */
static int read_number(const struct strv *env, const char *name, uint32_t least, uint32_t most,
                       uint32_t *number, struct error *err)
{
    if (!*env_text(env, name) || text_to_number(env_text(env, name), least, most, number))
        return 0;
    return fail(err, "%s is '%.80s'; set it to a whole number from %u to %u", name,
                env_text(env, name), least, most);
}

static int read_meeting_place(struct job *job, const struct strv *env, const char *name,
                              struct error *err)
{
    char *endpoint = text_trimmed(env_text(env, name));
    const char *port = NULL;
    const char *address = address_split_endpoint(endpoint, &port);
    uint32_t number = 0;
    int result = 0;
    if (value_check_address(address, err) < 0 ||
        (port && !text_to_number(port, 1, MAX_PORT, &number)))
        result =
            fail(err, "%s is '%.200s'; set it to the first pod's name", name, env_text(env, name));
    else if (!port && !text_equal(name, "PET_RDZV_ENDPOINT"))
        result = read_number(env, first_set(env, "PET_MASTER_PORT", "MASTER_PORT"), 1, MAX_PORT,
                             &number, err);
    job->link_addr = job->link_addr ? job->link_addr : str_copy(address);
    job->link_port = job->link_port ? job->link_port : number;
    free(endpoint);
    return result;
}

/* A word such as "auto" leaves the ranks to rankrun's own rule of one for each device. */
static int read_settings(struct job *job, const struct strv *env, struct error *err)
{
    uint32_t node_rank = UINT32_MAX;
    if (!job->ranks_per_node && !job->ranks_per_socket)
        text_to_number(env_text(env, "PET_NPROC_PER_NODE"), 1, MAX_RANKS_PER_HOST,
                       &job->ranks_per_node);
    if (!job->job_id && *env_text(env, "PET_RDZV_ID"))
        job->job_id = str_copy(env_text(env, "PET_RDZV_ID"));
    if (!job_states_option(job, "start-timeout"))
        job->start_timeout = PODS_START_TIMEOUT;
    if (read_number(env, "PET_NODE_RANK", 0, MAX_HOSTS, &node_rank, err) < 0)
        return -1;
    if (!job->node_rank && node_rank != UINT32_MAX)
        job->node_rank = str_format("%u", node_rank);
    return job_states_option(job, "restarts")
               ? 0
               : read_number(env, "PET_MAX_RESTARTS", 0, MAX_RESTARTS, &job->restarts, err);
}

int kubernetes_adopt_variables(struct job *job, const struct strv *env, struct error *err)
{
    const char *size = env_text(env, "PET_NNODES");
    const char *place =
        first_set(env, "PET_RDZV_ENDPOINT", first_set(env, "PET_MASTER_ADDR", "MASTER_ADDR"));
    if (!*size || text_equal(size, "1") || !*env_text(env, place) || !leaves_hosts_open(job, env))
        return 0;
    if (node_range_read(size, &job->node_range.fewest, &job->nodes, err) < 0)
        return fail_within(err, "PET_NNODES is '%.80s': %s", size, err->text);
    job->engine = ENGINE_JOIN;
    return read_meeting_place(job, env, place, err) < 0 ? -1 : read_settings(job, env, err);
}

bool kubernetes_replaces_hosts(const struct job *job)
{
    return job_may_restart(job) && (getenv("KUBERNETES_SERVICE_HOST") || getenv("PET_NNODES") ||
                                    getenv("JOB_COMPLETION_INDEX"));
}
