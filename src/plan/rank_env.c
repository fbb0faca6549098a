#include "plan/rank_env.h"

#include "base/buffer.h"
#include "base/env.h"
#include "base/text.h"
#include "plan/device_env.h"
#include "plan/framework_env.h"
#include "plan/planned.h"
#include "plan/slurm_env.h"

const char *const watched_variables[] = {
    "no_proxy",
    "no_grpc_proxy",
    "OMP_NUM_THREADS",
    "MKL_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "TF_NUM_INTRAOP_THREADS",
    "TF_NUM_INTEROP_THREADS",
    "GLOO_SOCKET_IFNAME",
    "NCCL_SOCKET_IFNAME",
    "OMPI_MCA_btl_tcp_if_include",
    "OMPI_MCA_btl_tcp_if_exclude",
    "TORCH_NCCL_ASYNC_ERROR_HANDLING",
    "NCCL_ASYNC_ERROR_HANDLING",
    "PYTHONUNBUFFERED",
    "CUDA_VISIBLE_DEVICES",
    "ROCR_VISIBLE_DEVICES",
    "HIP_VISIBLE_DEVICES",
    "GPU_DEVICE_ORDINAL",
    "HABANA_VISIBLE_MODULES",
    "HCL_PORT",
    "CUDA_DEVICE_ORDER",
    "SLURM_GPUS_ON_NODE",
    "SLURM_JOB_ID",
    "SLURM_JOB_NAME",
    "UCX_NET_DEVICES",
    "FI_TCP_IFACE",
    "FI_SOCKETS_IFACE",
    "HOROVOD_GLOO_IFACE",
    "UCX_POSIX_USE_PROC_LINK",
    "OMPI_MCA_btl_vader_single_copy_mechanism",
    "PMIX_MCA_gds",
    "MPIR_CVAR_CH4_CMA_ENABLE",
    "OMPI_MCA_smsc",
    NULL,
};

/* These avoid printf, which would be most of the time that a large plan takes. */
static void add_text(struct strv *env, const char *name, const char *value)
{
    struct buffer entry = {0};
    buffer_add_text(&entry, name);
    buffer_add_text(&entry, "=");
    buffer_add_text(&entry, value);
    strv_add_owned(env, buffer_take(&entry));
}

static void add_number(struct strv *env, const char *name, size_t value)
{
    struct buffer entry = {0};
    buffer_add_text(&entry, name);
    buffer_add_text(&entry, "=");
    buffer_add_number(&entry, value);
    strv_add_owned(env, buffer_take(&entry));
}

static void add_identity(const struct plan *plan, uint32_t rank, struct strv *env)
{
    const struct plan_input *input = &plan->input;
    const struct rank_plan *place = &plan->ranks[rank];
    const char *role = input->job->role_name ? input->job->role_name : input->job->role;
    add_number(env, "RANK", rank);
    add_number(env, "WORLD_SIZE", plan->world_size);
    add_number(env, "LOCAL_RANK", device_env_local_rank(plan, rank));
    add_number(env, "LOCAL_WORLD_SIZE", plan->hosts[place->host].rank_count);
    add_number(env, "GROUP_RANK", place->host);
    add_number(env, "GROUP_WORLD_SIZE", plan->hosts_used);
    add_number(env, "ROLE_RANK", rank);
    add_number(env, "ROLE_WORLD_SIZE", plan->world_size);
    add_text(env, "ROLE_NAME", role ? role : "default");
    add_text(env, "MASTER_ADDR", input->network->master_addr);
    add_number(env, "MASTER_PORT", input->network->master_port);
    if (!framework_env_hides_torchrun(plan))
        add_text(env, "TORCHELASTIC_RUN_ID",
                 input->job->job_id ? input->job->job_id : input->run_id);
    add_number(env, "TORCHELASTIC_RESTART_COUNT", input->attempt - input->growths);
    add_number(env, "TORCHELASTIC_MAX_RESTARTS", input->job->restarts);
    /* With True, rank 0 would wait for a store that nobody hosts. */
    add_text(env, "TORCHELASTIC_USE_AGENT_STORE", "False");
    /* The traceback reaches the rank's log anyway, and no file is left on the host. */
    add_text(env, "TORCHELASTIC_ERROR_FILE", "/dev/null");
    add_text(env, "RANKRUN_RUN_ID", input->run_id);
    add_text(env, "RANKRUN_HOST", plan_host_of(plan, rank));
    add_number(env, "RANKRUN_ATTEMPT", input->attempt);
    add_number(env, "RANKRUN_LOCAL_RANK", place->local_rank);
    add_number(env, "RANKRUN_THREADS", place->threads);
}

static void add_srun_identity(const struct plan *plan, uint32_t rank, struct strv *env)
{
    add_number(env, "SLURM_PROCID", rank);
    add_number(env, "SLURM_LOCALID", device_env_local_rank(plan, rank));
    add_number(env, "SLURM_NODEID", plan->ranks[rank].host);
    if (plan->input.by_srun)
        strv_add_all(env, &plan->shared_env);
    else /* there is one host, so it costs little */
        slurm_env_add_shared(plan, env);
}

/* Whether the plan may set the variable. A derived value is used only if the variable is unset. A
 * value from an option also beats an inherited variable. Neither beats --env or --unset. */
static bool is_open(const struct plan *plan, uint32_t rank, const char *name, bool from_option)
{
    const struct job *job = plan->input.job;
    const char *inherited = env_get(&plan->input.facts[plan->ranks[rank].host].variables, name);
    return (from_option || !inherited || !*inherited) && !job_states_variable(job, name);
}

/* MKL and OpenBLAS follow OMP_NUM_THREADS unless their own variables are set. Setting their
 * variables would beat a script that sets OMP_NUM_THREADS itself. So only inherited values of those
 * are replaced. */
static void derive_threads(const struct plan *plan, uint32_t rank, struct strv *env)
{
    static const char *const names[] = {"OMP_NUM_THREADS", "TF_NUM_INTRAOP_THREADS"};
    static const char *const followers[] = {"MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"};
    const struct job *job = plan->input.job;
    uint32_t threads = plan->ranks[rank].threads;
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (is_open(plan, rank, names[i], job->threads))
            add_number(env, names[i], threads);
    for (size_t i = 0; i < COUNT_OF(followers); i++)
        if (is_open(plan, rank, followers[i], job->threads) &&
            !is_open(plan, rank, followers[i], false))
            add_number(env, followers[i], threads);
    if (is_open(plan, rank, "TF_NUM_INTEROP_THREADS", job->inter_op))
        add_number(env, "TF_NUM_INTEROP_THREADS", plan_inter_op_of(plan, rank));
}

/* The argument reaches the rank as a variable, which a derived one would replace. */
static bool engine_argument_picks_interface(const struct job *job)
{
    for (size_t i = 0; i < job->engine_args.count; i++)
        if (strstr(job->engine_args.items[i], "btl_tcp_if_"))
            return true;
    return false;
}

static void derive_network(const struct plan *plan, uint32_t rank, struct strv *env)
{
    const struct network *network = plan->input.network;
    const char *interface = network->interfaces.items[plan->ranks[rank].host];
    bool chosen = plan->input.job->iface != NULL;
    if (!*interface)
        return;
    if (is_open(plan, rank, "GLOO_SOCKET_IFNAME", chosen))
        add_text(env, "GLOO_SOCKET_IFNAME", interface);
    /* Open MPI refuses to start with both of its lists set. */
    if (plan->hosts_used > 1 && is_open(plan, rank, "OMPI_MCA_btl_tcp_if_include", chosen) &&
        is_open(plan, rank, "OMPI_MCA_btl_tcp_if_exclude", false) &&
        !engine_argument_picks_interface(plan->input.job))
        add_text(env, "OMPI_MCA_btl_tcp_if_include", interface);
    /* Without the second =, NCCL would take bond0.2093 for bond0. */
    if (network->steer_nccl && is_open(plan, rank, "NCCL_SOCKET_IFNAME", chosen))
        add_text(env,
                 "NCCL_SOCKET_IFNAME=", network_nccl_interfaces(network, plan->ranks[rank].host));
}

static void offer(const struct plan *plan, uint32_t rank, const char *name, const char *value,
                  struct strv *env)
{
    if (is_open(plan, rank, name, false))
        add_text(env, name, value);
}

static void derive_mpi(const struct plan *plan, uint32_t rank, struct strv *env)
{
    uint32_t host = plan->ranks[rank].host;
    const char *interface = plan->input.network->interfaces.items[host];
    bool spans_hosts = plan->hosts_used > 1 && *interface;
    if (spans_hosts && plan->input.job->engine == ENGINE_HOROVOD)
        offer(plan, rank, "HOROVOD_GLOO_IFACE", interface, env);
    /* These would tie MPI to TCP where it has something better. */
    if (spans_hosts && !plan->input.facts[host].has_rdma) {
        offer(plan, rank, "UCX_NET_DEVICES", interface, env);
        offer(plan, rank, "FI_TCP_IFACE", interface, env);
        offer(plan, rank, "FI_SOCKETS_IFACE", interface, env);
    }
    /* A container may lack the files of the launcher's daemon. */
    if (plan->input.job->container)
        offer(plan, rank, "PMIX_MCA_gds", "hash", env);
    /* One user namespace cannot read another's memory. */
    if (plan->input.facts[host].isolates_ranks) {
        offer(plan, rank, "UCX_POSIX_USE_PROC_LINK", "n", env);
        offer(plan, rank, "MPIR_CVAR_CH4_CMA_ENABLE", "0", env);
        offer(plan, rank, "OMPI_MCA_btl_vader_single_copy_mechanism", "none", env);
        offer(plan, rank, "OMPI_MCA_smsc", "^cma", env);
    }
}

void rank_env_add(const struct plan *plan, uint32_t rank, struct strv *env)
{
    add_identity(plan, rank, env);
    device_env_add(plan, rank, env);
    framework_env_add(plan, rank, env);
    derive_threads(plan, rank, env);
    derive_network(plan, rank, env);
    if (plan->input.by_srun || framework_env_hides_torchrun(plan))
        add_srun_identity(plan, rank, env);
    if (plan->input.has_mpi)
        derive_mpi(plan, rank, env);

    offer(plan, rank, "PYTHONUNBUFFERED", "1", env);
    /* The user may have set the older name, which the newer name would beat. */
    if (is_open(plan, rank, "NCCL_ASYNC_ERROR_HANDLING", false))
        offer(plan, rank, "TORCH_NCCL_ASYNC_ERROR_HANDLING", "1", env);
    planned_put_variables(plan, rank, env);
}
