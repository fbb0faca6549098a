#include "agent/host/host_setup.h"

#include "agent/fork_server/interpreter.h"
#include "agent/host/host_limits.h"
#include "agent/host/interfaces.h"
#include "agent/host/lightning_use.h"
#include "agent/host/machine_id.h"
#include "agent/host/mca_files.h"
#include "agent/host/mpi_need.h"
#include "agent/host/nccl_files.h"
#include "agent/host/program.h"
#include "agent/python/hook_archive.h"
#include "base/env.h"
#include "base/file.h"
#include "base/hostname.h"
#include "base/socket.h"
#include "base/status.h"
#include "machine/machine.h"

#include <errno.h>
#include <stdlib.h>

static void conclude(void *context);
static void on_container_step_ended(void *context);

void host_setup_init(struct host_setup *host_setup, struct channel *channel)
{
    *host_setup = (struct host_setup){
        .channel = channel,
        .gate = {.channel = channel, .config = &host_setup->config, .context = host_setup},
        .compile_caches = {.channel = channel},
        .container = {.step_ended = on_container_step_ended,
                      .context = host_setup,
                      .channel = channel},
        .loader_answers = {.answered = conclude, .context = host_setup},
        .stubs = pmi_stubs_create(channel),
        .port = {.socket_fd = -1, .claim_fd = -1},
        .attempt_lock_fd = -1,
    };
}

static void refuse(const struct host_setup *host_setup, struct error *err)
{
    struct refusal refusal = {(uint32_t)error_exit_status(err), err->text,
                              *err->remedy ? err->remedy : NULL, false};
    channel_send(host_setup->channel, &(struct message){.type = MSG_REFUSED, .refusal = refusal});
}

static void refuse_as_unhealthy(const struct host_setup *host_setup, const char *fault)
{
    struct message message = {
        .type = MSG_REFUSED,
        .refusal = {.status = STATUS_OWN_FAILURE, .reason = str_copy(fault), .is_unhealthy = true}};
    channel_send(host_setup->channel, &message);
    message_free(&message);
}

static int prepare_network(struct host_setup *host_setup, struct host_facts *facts,
                           struct error *err)
{
    const struct host_config *config = &host_setup->config;
    if ((config->probe_token || config->wants_interfaces || config->iface || config->socket_dir) &&
        interfaces_read(&facts->interfaces, config->iface, err) < 0)
        return -1;
    /* The first host answers probes on the master port itself, which proves that very port. */
    uint32_t wanted = config->holds_master ? config->master_port : 0;
    if (port_reserve(&host_setup->port, wanted, config->further_ports, err) < 0)
        return -1;
    facts->port = host_setup->port.number;
    if (!config->probe_token)
        return 0;
    host_setup->probes =
        probes_create(host_setup->channel, host_setup->port.socket_fd, config->probe_token);
    host_setup->port.socket_fd = -1;
    if (!host_setup->probes)
        return fail(err, "cannot listen on TCP port %u: %s", facts->port, strerror(errno));
    return 0;
}

static void describe_exec_env(const struct exec_env *exec_env, struct host_facts *facts)
{
    facts->directory = str_copy(exec_env->directory);
    facts->program = str_copy(exec_env->program);
    strv_add_all(&facts->argv_start, &exec_env->argv_start);
    env_select(&exec_env->env, &exec_env->config->watched, &facts->variables);
    if (exec_env->config->socket_dir)
        mca_files_offer_settings(&exec_env->env, &facts->variables);
}

static void find_frameworks(struct host_setup *host_setup, const struct strv *words,
                            struct host_facts *facts)
{
    const struct host_config *config = &host_setup->config;
    facts->uses_lightning = env_get(&host_setup->exec_env.env, "SLURM_JOB_ID") &&
                            lightning_is_used(&host_setup->exec_env, words);
    if (config->container)
        mpi_need_find_inside(host_setup->container.mpi_library, words, facts);
    else
        mpi_need_find(&host_setup->exec_env, &host_setup->loader_answers, words, facts);
}

static void describe_program(struct host_setup *host_setup, struct host_facts *facts)
{
    const struct host_config *config = &host_setup->config;
    struct strv words = {0};
    strv_add_all(&words, config->container ? &host_setup->container.inside : &facts->argv_start);
    strv_add_all(&words, &config->arguments);
    host_setup->exec_env.gets_python_hook =
        config->has_python_hook && hook_archive_suits(&host_setup->exec_env, &words);
    if (config->holds_master)
        find_frameworks(host_setup, &words, facts);
    strv_free(&words);
}

static int gather_facts(struct host_setup *host_setup, struct host_facts *facts, struct error *err)
{
    const struct host_config *config = &host_setup->config;
    describe_exec_env(&host_setup->exec_env, facts);
    describe_program(host_setup, facts);
    if (host_setup->loader_answers.running)
        return fail(err, "the loader has not answered yet");
    if (config->socket_dir && pmi_stubs_await(host_setup->stubs, config->socket_dir, err) < 0)
        return -1;
    if (config->container)
        facts->wrapper_length =
            (uint32_t)(facts->argv_start.count - host_setup->container.inside.count);
    if (config->preload.count &&
        interpreter_find(&host_setup->exec_env, facts->wrapper_length, err) < 0)
        return -1;
    facts->isolates_ranks = host_setup->container.isolates_ranks;
    facts->image_id = str_copy_or_null(host_setup->container.image_id);
    facts->machine_id = machine_id_read();
    facts->host_name = str_copy(hostname_own());
    facts->health = str_copy_or_null(host_setup->gate.state);
    facts->has_rdma = interfaces_include_rdma();
    host_limits_read(&host_setup->exec_env, &facts->host_limits);
    if (machine_read(&host_setup->exec_env.env, config->wants_devices, &facts->hardware, err) < 0)
        return -1;
    if (config->probe_token)
        nccl_files_offer_interfaces(&host_setup->exec_env, facts);
    return prepare_network(host_setup, facts, err);
}

static void conclude(void *context)
{
    struct host_setup *host_setup = context;
    const char *printed = host_setup->setup_output ? host_setup->setup_output : "";
    struct message message = {.type = MSG_READY, .ready = {.setup_output = str_copy(printed)}};
    struct error err;
    if (host_setup->config.reports_env)
        strv_add_all(&message.ready.env, &host_setup->exec_env.env);
    host_setup->ready = gather_facts(host_setup, &message.ready.facts, &err) == 0;
    if (host_setup->ready)
        channel_send(host_setup->channel, &message);
    else if (!host_setup->loader_answers.running)
        refuse(host_setup, &err);
    message_free(&message);
}

static void follow_search(struct host_setup *host_setup, int result, struct error *err)
{
    if (result < 0)
        refuse(host_setup, err);
    else if (!container_is_busy(&host_setup->container))
        conclude(host_setup);
}

static void find_program(void *context)
{
    struct host_setup *host_setup = context;
    struct exec_env *exec_env = &host_setup->exec_env;
    struct error err;
    if (host_setup->config.container)
        follow_search(host_setup, container_begin(&host_setup->container, exec_env, &err), &err);
    else
        follow_search(host_setup, program_find(exec_env, &err), &err);
}

static void on_health_checked(void *context, const char *fault)
{
    struct host_setup *host_setup = context;
    if (fault) {
        refuse_as_unhealthy(host_setup, fault);
        return;
    }
    if (host_setup->config.moves_compile_caches)
        compile_caches_open(&host_setup->compile_caches, &host_setup->exec_env, find_program,
                            host_setup);
    else
        find_program(host_setup);
}

static void finish_exec_env(struct host_setup *host_setup)
{
    struct error err;
    if (exec_env_finish(&host_setup->exec_env, &err) < 0)
        refuse(host_setup, &err);
    else
        health_gate_run_commands(&host_setup->gate, &host_setup->exec_env, on_health_checked);
}

/* After a cut network, the agent of an earlier attempt may not have noticed yet. */
static int claim_attempt_lock(struct host_setup *host_setup, struct error *err)
{
    const char *name = host_setup->config.attempt_lock;
    if (name && (host_setup->attempt_lock_fd = socket_claim_name(name)) < 0)
        return fail(err, "ranks of the attempt before are still there; they end within "
                         "--lost-timeout and --grace");
    return 0;
}

static void on_container_step_ended(void *context)
{
    struct host_setup *host_setup = context;
    struct error err;
    follow_search(host_setup,
                  container_advance(&host_setup->container, &host_setup->exec_env, &err), &err);
}

static void on_setup_ended(void *context)
{
    struct host_setup *host_setup = context;
    struct buffer output = {0};
    struct error err;
    int result = setup_collect(&host_setup->setup, &host_setup->exec_env, &output, &err);
    host_setup->setup_output = buffer_take(&output);
    if (result < 0)
        refuse(host_setup, &err);
    else
        finish_exec_env(host_setup);
}

static void on_health_read(void *context, const char *fault)
{
    struct host_setup *host_setup = context;
    bool has_setup = host_setup->config.setup.count > 0;
    struct error err;
    if (fault)
        refuse_as_unhealthy(host_setup, fault);
    else if (exec_env_begin(&host_setup->exec_env, &host_setup->config, &err) < 0 ||
             (has_setup && setup_start(&host_setup->setup, &host_setup->exec_env, on_setup_ended,
                                       host_setup, &err) < 0))
        refuse(host_setup, &err);
    else if (!has_setup)
        finish_exec_env(host_setup);
}

void host_setup_begin(struct host_setup *host_setup, struct host_config *config)
{
    host_setup->config = *config;
    *config = (struct host_config){0};
    struct error err;
    if (claim_attempt_lock(host_setup, &err) < 0)
        refuse(host_setup, &err);
    else
        health_gate_read(&host_setup->gate, on_health_read);
}

void host_setup_abandon(struct host_setup *host_setup)
{
    health_gate_abandon(&host_setup->gate);
    host_setup_stop_listening(host_setup);
    host_setup->ready = false;
    setup_abandon(&host_setup->setup);
    capture_cache_free(&host_setup->loader_answers);
    container_forget_step(&host_setup->container);
    compile_caches_abandon(&host_setup->compile_caches);
}

void host_setup_stop_listening(struct host_setup *host_setup)
{
    probes_destroy(host_setup->probes);
    host_setup->probes = NULL;
    fd_close(&host_setup->port.socket_fd);
}

void host_setup_vacate(struct host_setup *host_setup)
{
    host_setup_stop_listening(host_setup);
    fd_close(&host_setup->port.claim_fd);
    fd_close(&host_setup->attempt_lock_fd);
}

void host_setup_free(struct host_setup *host_setup)
{
    host_setup_abandon(host_setup);
    host_setup_vacate(host_setup);
    pmi_stubs_destroy(host_setup->stubs);
    container_free(&host_setup->container);
    compile_caches_free(&host_setup->compile_caches);
    free(host_setup->setup_output);
    free(host_setup->gate.state);
    exec_env_free(&host_setup->exec_env);
    host_config_free(&host_setup->config);
}
