#include "plan/framework_env.h"

#include "base/address.h"
#include "base/env.h"
#include "base/text.h"
#include "plan/device_env.h"
#include "plan/training_device.h"

#include <stdlib.h>

static void add_endpoint(struct buffer *out, const char *address, uint32_t port)
{
    bool is_ipv6 = address_is_ipv6(address);
    buffer_printf(out, "%s%s%s:%u", is_ipv6 ? "[" : "", address, is_ipv6 ? "]" : "", port);
}

static void add_tensorflow(const struct plan *plan, uint32_t rank, struct strv *env)
{
    struct buffer entry = {0};
    buffer_add_text(&entry, "TF_CONFIG={\"cluster\": {\"worker\": [");
    for (const struct rank_plan *each = plan->ranks; each < plan->ranks + plan->world_size;
         each++) {
        buffer_add_text(&entry, each == plan->ranks ? "\"" : "\", \"");
        add_endpoint(&entry, plan->input.network->addresses.items[each->host],
                     plan->input.facts[each->host].port + 1 + each->local_rank);
    }
    buffer_printf(&entry, "\"]}, \"task\": {\"type\": \"worker\", \"index\": %u}}", rank);
    strv_add_owned(env, buffer_take(&entry));
}

/* JAX has no variable of its own for a process's number, and learns it only from Slurm's. */
static void add_jax(const struct plan *plan, uint32_t rank, struct strv *env)
{
    const struct network *network = plan->input.network;
    struct buffer entry = {0};
    uint32_t local_rank = device_env_local_rank(plan, rank);
    buffer_add_text(&entry, "JAX_COORDINATOR_ADDRESS=");
    add_endpoint(&entry, network->master_addr, network->master_port);
    strv_add_owned(env, buffer_take(&entry));
    /* gRPC would reach the coordinator through http_proxy, because no_proxy usually lists names and
     * not addresses. */
    const struct strv *variables = &plan->input.facts[plan->ranks[rank].host].variables;
    const char *exceptions =
        env_text(variables, env_get(variables, "no_grpc_proxy") ? "no_grpc_proxy" : "no_proxy");
    strv_printf(env, "no_grpc_proxy=%s%s%s", exceptions, *exceptions ? "," : "",
                network->master_addr);
    size_t devices = plan_devices_of(plan, rank).count;
    if (devices)
        device_env_add_indices(env, "JAX_LOCAL_DEVICE_IDS", local_rank * devices, devices);
    if (plan->input.by_srun)
        return;
    if (!env_get(variables, "SLURM_JOB_ID"))
        strv_add(env, "SLURM_JOB_ID=0");
    strv_printf(env, "SLURM_STEP_NODELIST=%s", plan->input.hosts->items[0].name);
    strv_printf(env, "SLURM_NTASKS=%u", plan->world_size);
    strv_printf(env, "SLURM_PROCID=%u", rank);
    strv_printf(env, "SLURM_LOCALID=%u", local_rank);
}

/* These frameworks use any GPU that they can see. */
static void keep_to_cpus(enum framework framework, struct strv *env)
{
    if (framework == FRAMEWORK_JAX)
        strv_add(env, "JAX_PLATFORMS=cpu");
    else if (framework == FRAMEWORK_LIGHTNING || framework == FRAMEWORK_DEEPSPEED ||
             framework == FRAMEWORK_TENSORFLOW)
        strv_add(env, "CUDA_VISIBLE_DEVICES=-1");
}

static void add_own(const struct plan *plan, uint32_t rank, struct strv *env)
{
    enum framework framework = plan->input.job->framework;
    uint32_t host = plan->ranks[rank].host;
    if (plan->input.job->accelerator == ACCELERATOR_CPU)
        keep_to_cpus(framework, env);
    if (framework == FRAMEWORK_TENSORFLOW) {
        add_tensorflow(plan, rank, env);
    } else if (framework == FRAMEWORK_JAX) {
        add_jax(plan, rank, env);
    } else if (framework == FRAMEWORK_LIGHTNING) {
        strv_printf(env, "NODE_RANK=%u", host);
    } else if (framework == FRAMEWORK_ACCELERATE &&
               training_device_kind(plan, host) == DEVICE_NONE) {
        strv_add(env, "ACCELERATE_USE_CPU=true"); /* or each rank is a world of its own */
    } else if (framework == FRAMEWORK_DEEPSPEED) {
        strv_printf(env, "LOCAL_SIZE=%u", plan->hosts[host].rank_count);
        strv_printf(env, "CROSS_RANK=%u", host);
        strv_printf(env, "CROSS_SIZE=%zu", plan->hosts_used);
    }
}

/* Lightning saves and requeues at SIGUSR1 only if it takes its ranks for Slurm's tasks, and
 * Lightning looks for torchrun first. As Slurm's tasks, the ranks must be equally many on each
 * host, and have distinct local ranks. In a job named "bash" or "interactive", Lightning ignores
 * Slurm and would not check the world's size. */
bool framework_env_hides_torchrun(const struct plan *plan)
{
    const struct job *job = plan->input.job;
    const struct host_facts *facts = &plan->input.facts[0];
    const char *name = env_text(&facts->variables, "SLURM_JOB_NAME");
    if (!facts->uses_lightning && job->framework != FRAMEWORK_LIGHTNING)
        return false;
    bool is_within_task = env_get(&facts->variables, "SLURM_JOB_ID") && plan->hosts_used == 1 &&
                          job->engine == ENGINE_AUTO && !job_names_hosts(job);
    bool is_isolated = false;
    for (size_t host = 0; host < plan->hosts_used; host++)
        is_isolated = is_isolated || devices_are_isolated(job, &plan->hosts[host].devices);
    return (plan->input.by_srun || is_within_task) && !job->job_id && !is_isolated &&
           !text_equal(name, "bash") && !text_equal(name, "interactive") && plan_is_even(plan);
}

void framework_env_add(const struct plan *plan, uint32_t rank, struct strv *env)
{
    const struct job *job = plan->input.job;
    struct strv own = {0};
    if (job->framework != FRAMEWORK_UNSET)
        add_own(plan, rank, &own);
    for (size_t i = 0; i < own.count; i++) {
        char *name = str_slice(own.items[i], env_name_length(own.items[i]));
        if (!job_states_variable(job, name))
            strv_add(env, own.items[i]);
        free(name);
    }
    strv_free(&own);
}

int framework_env_check(const struct plan *plan, struct error *err)
{
    for (size_t i = 0; plan->input.job->framework == FRAMEWORK_TENSORFLOW && i < plan->hosts_used;
         i++)
        if (plan->hosts[i].rank_count > FRAMEWORK_PORTS)
            return fail(
                err,
                "%s would get %u ranks, and --framework tensorflow has ports for %d; ask for fewer",
                plan->input.hosts->items[i].label, plan->hosts[i].rank_count, FRAMEWORK_PORTS);
    return 0;
}
