#include "plan/rank_env.h"

#include "base/env.h"

#include <stdlib.h>

const char *const derivable_variables[] = {
    "OMP_NUM_THREADS",
    "GLOO_SOCKET_IFNAME",
    "NCCL_SOCKET_IFNAME",
    "OMPI_MCA_btl_tcp_if_include",
    "OMPI_MCA_btl_tcp_if_exclude",
    "TORCH_NCCL_ASYNC_ERROR_HANDLING",
    "PYTHONUNBUFFERED",
    NULL,
};

static void add_identity(const struct plan *plan, uint32_t rank, struct strv *env)
{
    const struct plan_input *input = &plan->input;
    const struct rank_plan *place = &plan->ranks[rank];
    const struct {
        const char *name;
        size_t value;
    } numbers[] = {
        {"RANK", rank},
        {"WORLD_SIZE", plan->world_size},
        {"LOCAL_RANK", place->local_rank},
        {"LOCAL_WORLD_SIZE", plan->hosts[place->host].rank_count},
        {"GROUP_RANK", place->host},
        {"GROUP_WORLD_SIZE", input->hosts->count},
        {"ROLE_RANK", rank},
        {"ROLE_WORLD_SIZE", plan->world_size},
        {"MASTER_PORT", input->network->master_port},
        {"TORCHELASTIC_RESTART_COUNT", input->attempt},
        {"TORCHELASTIC_MAX_RESTARTS", 0},
        {"RANKRUN_ATTEMPT", input->attempt},
        {"RANKRUN_THREADS", place->threads},
    };
    const struct {
        const char *name;
        const char *value;
    } texts[] = {
        {"MASTER_ADDR", input->network->master_addr},
        {"ROLE_NAME", "default"},
        {"TORCHELASTIC_RUN_ID", input->run_id},
        /* With True, rank 0 would wait for a store that nobody hosts. */
        {"TORCHELASTIC_USE_AGENT_STORE", "False"},
        /* The traceback reaches the rank's log anyway, and no file is left on the host. */
        {"TORCHELASTIC_ERROR_FILE", "/dev/null"},
        {"RANKRUN_RUN_ID", input->run_id},
        {"RANKRUN_HOST", plan_host_of(plan, rank)},
    };
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        strv_add_owned(env, str_format("%s=%zu", numbers[i].name, numbers[i].value));
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        strv_add_owned(env, str_format("%s=%s", texts[i].name, texts[i].value));
}

struct deriving {
    const struct job *job;
    const struct strv *already_set;
    struct strv *env;
};

/* Takes ownership of the entry. */
static void derive(const struct deriving *deriving, char *entry)
{
    char *name = str_slice(entry, env_name_length(entry));
    if (env_get(deriving->already_set, name) || strv_contains(&deriving->job->unset, name))
        free(entry);
    else
        strv_add_owned(deriving->env, entry);
    free(name);
}

static void derive_network(const struct plan *plan, uint32_t host, struct deriving deriving)
{
    const struct network *network = plan->input.network;
    const char *interface = network->interfaces.items[host];
    if (!*interface)
        return;
    /* Open MPI refuses to start with both of its lists set. */
    bool tell_mpi = plan->input.hosts->count > 1 &&
                    !env_get(deriving.already_set, "OMPI_MCA_btl_tcp_if_exclude");
    /* --iface is the user's word too: it beats an inherited variable, and yields only to --env. */
    if (deriving.job->iface)
        deriving.already_set = &deriving.job->env;
    derive(&deriving, str_format("GLOO_SOCKET_IFNAME=%s", interface));
    if (tell_mpi)
        derive(&deriving, str_format("OMPI_MCA_btl_tcp_if_include=%s", interface));
    if (network->steer_nccl) /* without the =, NCCL would take bond0.2093 for bond0 */
        derive(&deriving, str_format("NCCL_SOCKET_IFNAME==%s", interface));
}

void rank_env_add(const struct plan *plan, uint32_t rank, struct strv *env)
{
    const struct rank_plan *place = &plan->ranks[rank];
    const struct deriving deriving = {plan->input.job, &plan->input.facts[place->host].variables,
                                      env};
    add_identity(plan, rank, env);
    derive(&deriving, str_format("OMP_NUM_THREADS=%u", place->threads));
    derive(&deriving, str_copy("PYTHONUNBUFFERED=1"));
    derive(&deriving, str_copy("TORCH_NCCL_ASYNC_ERROR_HANDLING=1"));
    derive_network(plan, place->host, deriving);
}
