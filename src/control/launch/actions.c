/* From the supervisor's actions to messages for agents. */
#include "base/env.h"
#include "base/file.h"
#include "control/launch/internal.h"
#include "control/launch/sampling.h"
#include "plan/device_env.h"
#include "plan/rank_env.h"
#include "store/run_dir.h"

#include <stdlib.h>
#include <unistd.h>

static void add_binding(const struct plan *plan, uint32_t rank, struct start *start)
{
    const struct hardware *hardware = plan_hardware_of(plan, rank);
    struct numbers nodes = {0};
    if (hardware->can_bind && plan->ranks[rank].cores.count)
        placement_list_cpus(hardware, &plan->ranks[rank], &start->cpus, &nodes);
    start->memory_node = nodes.count == 1 && hardware->numa_count > 1 ? nodes.items[0] : NO_NUMA;
    numbers_free(&nodes);
}

/* What the ranks print after the controller's death comes on top of --log-limit. */
enum { LIMIT_PARTS_FOR_AGENTS = 16 };

static struct log_place place_log(const struct launch *launch, uint32_t rank)
{
    const struct launch_context *run = launch->request.run;
    const char *here = run->current_directory;
    const char *path = rank_logs_path(relay_logs(launch->relay), rank);
    if (!path || !here)
        return (struct log_place){0};
    const struct plan *plan = launch->plan;
    uint64_t limit = run->job->log_limit;
    char *directory = path_join(here, run->run_directory);
    char *mark = run_dir_name_mark(launch->request.attempt, plan->ranks_before + rank);
    struct log_place place = {
        .path = path_join(here, path),
        .record = path_join(directory, RUN_FILE),
        .run_id = str_copy(run->job->run_id),
        .mark = path_join(directory, mark),
        .limit = limit ? (uint32_t)min_size((limit / LIMIT_PARTS_FOR_AGENTS /
                                             max_size(run->job->role_count, 1) / plan->world_size) +
                                                1,
                                            UINT32_MAX)
                       : 0,
    };
    free(mark);
    free(directory);
    return place;
}

static void send_start(struct launch *launch, uint32_t rank)
{
    struct message message = {.type = MSG_START, .start = {.rank = rank}};
    message.start.log = place_log(launch, rank);
    message.start.credit = relay_window(launch->relay);
    message.start.gets_input = rank == 0 && launch->input;
    message.start.hcl_config = device_env_hcl_config(launch->plan);
    add_binding(launch->plan, rank, &message.start);
    bool has_own_arguments = launch->hosts->items[launch->plan->ranks[rank].host].node_rank > 0;
    (has_own_arguments ? plan_add_argv_start : plan_add_argv)(launch->plan, rank,
                                                              &message.start.argv);
    rank_env_add(launch->plan, rank, &message.start.env);
    agent_send(launch->agents, launch->plan->ranks[rank].host, &message);
    message_free(&message);
}

/* The spare preloads with the last rank's command and variables. Its rank number is one that no
 * rank has, as an import may name a file after the rank. */
static void send_preload(struct launch *launch, size_t spare)
{
    const struct plan *plan = launch->plan;
    uint32_t model = plan->world_size - 1;
    struct message message = {.type = MSG_START, .start = {.only_preloads = true}};
    add_binding(plan, model, &message.start);
    plan_add_argv(plan, model, &message.start.argv);
    rank_env_add(plan, model, &message.start.env);
    char *number = str_format("%zu", plan->world_size + spare);
    static const char *const rank_names[] = {"RANK", "ROLE_RANK", "SLURM_PROCID"};
    for (size_t i = 0; i < COUNT_OF(rank_names); i++)
        if (env_get(&message.start.env, rank_names[i]))
            env_set(&message.start.env, rank_names[i], number);
    env_set(&message.start.env, "RANKRUN_HOST", launch->hosts->items[spare].label);
    agent_send(launch->agents, spare, &message);
    agent_flush(launch->agents, spare);
    message_free(&message);
    free(number);
}

static void start_ranks(struct launch *launch)
{
    const struct launch_context *run = launch->request.run;

    char *directory = str_copy_or_null(run->run_directory);
    if (directory && launch->job->role)
        str_replace(&directory,
                    str_format("%s/" RUN_DIR_ROLES "/%s", directory, launch->job->role));
    launch->relay = relay_create(run->logs, launch->plan, launch->agents, run->console, directory);
    free(directory);
    if (launch->request.index == 0)
        launch->input = stdin_relay_create(launch->agents, run->console, run->breakpoints,
                                           job_may_restart(run->job));
    launch->sampling = sampling_create(launch);
    const struct plan *plan = launch->plan;
    launch->last_errors = mem_array(plan->world_size, sizeof *launch->last_errors);
    launch->last_collectives = mem_array(plan->world_size, sizeof *launch->last_collectives);
    for (uint32_t rank = 0; rank < plan->world_size; rank++) {
        send_start(launch, rank);
        if (rank + 1 == plan->world_size || plan->ranks[rank + 1].host != plan->ranks[rank].host)
            agent_flush(launch->agents, plan->ranks[rank].host);
    }
    if (launch->job->preload.count && job_may_restart(launch->job))
        for (size_t spare = plan->hosts_used; spare < launch->hosts->count; spare++)
            send_preload(launch, spare);
}

static const char *slow_step(const struct job *job)
{
    if (job->container)
        return job->setup.count ? "--setup was still running, or the container still starting"
                                : "the container was still starting";
    return job->setup.count ? "--setup was still running"
                            : "its agent was still looking for the directory and the program";
}

static void name_late_hosts(struct launch *launch)
{
    const struct launch_state *state = launch->request.state;
    struct duration_text timeout = duration_format(launch->job->start_timeout);
    if (launch->discovery.proof) {
        struct error err;
        error_set(&err, "the network between the hosts was not proved within %s (--start-timeout)",
                  timeout.text);
        launch_refuse(launch, &err);
    }
    for (size_t i = 0; i < launch->hosts->count && launch->discovery.open_ports; i++) {
        if (!launch->discovery.is_closing_port[i])
            continue;
        struct error err;
        error_set(&err,
                  "%s was ready, but its agent then did not answer within %s (--start-timeout)",
                  launch->hosts->items[i].label, timeout.text);
        launch_refuse(launch, &err);
        break;
    }
    if (launch->mpi)
        mpi_startup_name_late_hosts(launch->mpi);
    for (size_t i = 0; i < state->agent_count; i++) {
        if (state->agents[i].readiness != AGENT_STARTING)
            continue;
        char *why = agent_is_linked(launch->agents, i) ? str_copy(slow_step(launch->job))
                                                       : agent_explain(launch->agents, i);
        launch_note_problem(launch, i,
                            str_format("not ready after %s (--start-timeout): %s", timeout.text,
                                       why ? why : "its agent never reported"));
        free(why);
    }
}

static void stop_agents(struct launch *launch, const struct action *action)
{
    struct signalling signal = {(uint32_t)action->signal, action->by_scheduler};
    if (launch->mpi)
        mpi_startup_note_stop(launch->mpi);
    agent_group_broadcast(launch->agents, &(struct message){.type = MSG_STOP, .signal = signal});
    for (size_t i = 0; i < launch->hosts->count; i++) {
        if (!agent_is_linked(launch->agents, i)) {
            agent_dismiss(launch->agents, i);
            launch_tell(launch, (struct input){.kind = INPUT_AGENT_STOPPED, .index = i});
        }
    }
}

static void abandon_agents(struct launch *launch)
{
    const struct launch_state *state = launch->request.state;
    for (size_t i = 0; i < state->agent_count; i++) {
        if (state->agents[i].is_gone)
            continue;
        launch_note_problem(launch, i,
                            str_copy("it never confirmed that its processes have ended"));
        agent_dismiss(launch->agents, i);
    }
}

void launch_perform(struct launch *launch, const struct action *action)
{
    struct error err;
    switch (action->kind) {
    case ACTION_PLAN:
        launch_follow_proof(launch, discovery_begin_proof(&launch->discovery, &err), &err);
        break;
    case ACTION_START:
        start_ranks(launch);
        break;
    case ACTION_NAME_LATE_HOSTS:
        name_late_hosts(launch);
        break;
    case ACTION_STOP:
        stop_agents(launch, action);
        break;
    case ACTION_KILL:
        agent_group_broadcast(launch->agents, &(struct message){.type = MSG_KILL});
        break;
    case ACTION_ABANDON:
        abandon_agents(launch);
        break;
    default:
        break;
    }
}
