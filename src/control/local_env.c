#include "control/local_env.h"

#include "base/file.h"
#include "base/hostname.h"

#include <stdlib.h>
#include <unistd.h>

void local_env_adopt(struct local_env *local_env, struct strv *env)
{
    if (local_env->has_reported)
        return;
    local_env->has_reported = true;
    local_env->env = *env;
    *env = (struct strv){0};
    local_env->found(local_env->context);
}

/* The hosts may well have what this machine lacks. */
static void fall_back(struct local_env *local_env, const char *problem)
{
    struct strv env = {0};
    if (!local_env->has_reported) {
        local_env->problem = str_copy(problem);
        strv_add_all(&env, &local_env->spec->env);
    }
    local_env_adopt(local_env, &env);
}

static void on_linked(void *context, size_t agent, bool can_be_cut)
{
    const struct local_env *local_env = context;
    const struct host_config *job = &local_env->spec->config;
    bool can_enter = *job->directory == '~' || path_exists(job->directory);
    struct host_config config = {
        .caller_home = job->caller_home,
        .directory = can_enter ? job->directory : "/",
        .setup = job->setup,
        .venv = job->venv,
        .unset = job->unset,
        .env = job->env,
        .prepend = job->prepend,
        .reports_env = true,
        .lost_timeout = job->lost_timeout,
        .link_can_be_cut = can_be_cut,
    };
    agent_send(local_env->agents, agent,
               &(struct message){.type = MSG_CONFIGURE, .config = config});
}

/* This agent stays until the attempt ends, and so does whatever its setup has started. */
static void on_message(void *context, size_t agent, struct message *message)
{
    (void)agent;
    if (message->type == MSG_READY)
        local_env_adopt(context, &message->ready.env);
    else if (message->type == MSG_REFUSED)
        fall_back(context, message->refusal.reason);
}

static void on_lost(void *context, size_t agent, const char *reason, bool fell_silent)
{
    (void)agent;
    (void)fell_silent;
    fall_back(context, reason);
}

void local_env_start(struct local_env *local_env, struct agent_pool *pool,
                     const struct run_spec *spec)
{
    local_env->here.items = mem_array(1, sizeof *local_env->here.items);
    local_env->here.items[local_env->here.count++].label = str_copy(hostname_own());
    local_env->spec = spec;
    local_env->agents = agent_group_create(
        pool, (struct agent_handlers){on_linked, on_message, on_lost, local_env, false});
    struct engine_request request = {
        .job = spec->job, .hosts = &local_env->here, .env = &spec->env};
    struct error err;
    if (agent_group_add(local_env->agents, &engine_local, request, &err) < 0)
        fall_back(local_env, err.text);
}

void local_env_dismiss(struct local_env *local_env)
{
    if (local_env->agents)
        agent_dismiss(local_env->agents, 0);
}

bool local_env_has_finished(const struct local_env *local_env)
{
    return !local_env->agents || agent_group_has_finished(local_env->agents);
}

void local_env_free(struct local_env *local_env)
{
    agent_group_release(local_env->agents, false);
    hosts_free(&local_env->here);
    strv_free(&local_env->env);
    free(local_env->problem);
}
