/* From agents' messages to the supervisor's inputs. */
#include "control/launch/internal.h"

#include "base/json.h"
#include "base/signals.h"
#include "base/status.h"
#include "base/text.h"
#include "control/host_health.h"
#include "control/launch/sampling.h"
#include "output/fetch_progress.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

bool launch_runs_rank(const struct launch *launch, size_t agent, uint32_t rank)
{
    return launch->relay && rank < launch->plan->world_size &&
           launch->plan->ranks[rank].host == agent;
}

static void on_refused(struct launch *launch, size_t agent, const struct refusal *refusal)
{
    if (!launch->host_remedy)
        launch->host_remedy = str_copy_or_null(refusal->remedy);
    launch_note_fault(launch, agent, refusal->is_unhealthy ? FAULT_HEALTH_GATE : NULL,
                      str_copy(refusal->reason));
    launch_tell(launch, (struct input){.kind = INPUT_AGENT_REFUSED,
                                       .index = agent,
                                       .status = (int)refusal->status});
}

static bool passes_health_gate(struct launch *launch, size_t agent, const struct host_facts *facts)
{
    const struct hosts *hosts = launch->hosts;
    char *fault =
        host_health_judge(launch->request.run->first_health,
                          (struct health_question){launch->job, &hosts->items[agent], facts,
                                                   hosts->count - hosts->spare_count,
                                                   launch->request.ranks_per_host->items[agent]});
    if (!fault)
        return true;
    on_refused(launch, agent, &(struct refusal){STATUS_OWN_FAILURE, fault, NULL, true});
    free(fault);
    return false;
}

static void on_ready(struct launch *launch, size_t agent, struct ready *ready)
{
    if (!passes_health_gate(launch, agent, &ready->facts))
        return;
    discovery_note_facts(&launch->discovery, agent, &ready->facts);
    if (launch->mpi && launch->mpi->home_agent == agent)
        local_env_adopt(&launch->mpi->local_env, &ready->env);
    char *output = text_trimmed(ready->setup_output);
    if (*output)
        note(LEVEL_DETAIL, "setup on %s printed:\n%s", launch->hosts->items[agent].label, output);
    free(output);
    launch_tell(launch, (struct input){.kind = INPUT_AGENT_READY,
                                       .index = agent,
                                       .is_remote = launch->is_remote[agent]});
}

/* Returns the agent, from 1, at whose address a rank says that it has lost a peer; or 0. */
static size_t find_accused(struct launch *launch, const char *address)
{
    const struct strv *addresses = &launch->discovery.network.addresses;
    if (!launch->hosts_by_address) {
        launch->hosts_by_address = json_object();
        for (size_t host = addresses->count; host > 0; host--)
            json_object_set_new(launch->hosts_by_address, addresses->items[host - 1],
                                json_integer((json_int_t)host));
    }
    return (size_t)json_integer_at(launch->hosts_by_address, address);
}

static void on_rank_ended(struct launch *launch, size_t agent, struct ended *ended)
{
    struct last_error *error = &launch->last_errors[ended->rank];
    if (launch->request.state->ranks[ended->rank].order)
        return;
    *error = ended->last_error;
    launch->last_collectives[ended->rank] = ended->collectives;
    ended->last_error = (struct last_error){0};
    ended->collectives = (struct collectives){0};
    struct rank_end end = {
        .wait_status = (int)ended->wait_status,
        .never_ran = ended->start_error != NULL,
        .was_asked = ended->was_asked,
        .was_forced = ended->was_forced,
        .error_class = error->error_class,
        .known_error = known_errors_get(error->known_error),
        .signature = error->signature,
        .is_uncaught = error->is_uncaught,
        .was_handling =
            error->exception && error->error_class == ERROR_CLASS_NONE && !error->known_error,
        .awaited = error->named_ranks.count ? (size_t)error->named_ranks.items[0] + 1 : 0,
        .was_killed_for_memory = ended->memory_kill && ended->is_own_kill,
        .accused = error->peer_address ? find_accused(launch, error->peer_address) : 0,
    };
    if (launch->mpi)
        mpi_startup_note_rank_ended(launch->mpi, ended->rank,
                                    ended->wait_status == 0 && !ended->was_asked);
    launch_note_memory(launch, ended->rank, ended->peak_mb);
    if (ended->memory_kill)
        str_replace(&launch->memory_kills[agent], str_copy(ended->memory_kill));
    if (ended->start_error)
        launch_note_problem(launch, agent, str_copy(ended->start_error));
    launch_tell(launch, (struct input){.kind = INPUT_RANK_ENDED, .index = ended->rank, .end = end});
}

static void on_stopped(struct launch *launch, size_t agent, const struct stopped *stopped)
{
    launch->leftovers += stopped->leftovers;
    if (stopped->survivors)
        launch_note_problem(launch, agent,
                            str_format("still there despite SIGKILL, probably stuck in a "
                                       "driver or on a file server: %s",
                                       stopped->survivors));
    /* An agent's exit would end MPI's daemon on its host, which ranks on other hosts may still
     * need. It would also end the fork servers of --preload, which the next attempt needs. */
    bool stays = launch->mpi || (launch->job->preload.count && job_may_restart(launch->job));
    (stays ? agent_ignore_loss : agent_dismiss)(launch->agents, agent);
    launch_tell(launch, (struct input){.kind = INPUT_AGENT_STOPPED, .index = agent});
}

static void on_warning(struct launch *launch, size_t agent, const char *text)
{
    char **held = &launch->held_warnings[agent];
    if (!launch->plan) {
        str_replace(held, *held ? str_format("%s\n%s", *held, text) : str_copy(text));
        return;
    }
    if (strv_contains(&launch->warnings, text))
        return;
    strv_add(&launch->warnings, text);
    note(LEVEL_WARNING, "%s: %s", launch->hosts->items[agent].label, text);
}

static void on_scheduled(const struct launch *launch, uint32_t number)
{
    if (number == SIGUSR1 || number == SIGUSR2) {
        launch_tell(launch, (struct input){.kind = INPUT_WARNED});
        return;
    }
    launch_tell(launch, (struct input){.kind = number == SIGNAL_TIME_IS_SHORT ? INPUT_TIME_UP
                                                                              : INPUT_SIGNAL,
                                       .index = number,
                                       .by_scheduler = true,
                                       .is_request = true});
}

static void on_pmi_message(struct mpi_startup *mpi, size_t agent, const struct message *message)
{
    if (message->type == MSG_PMI_READY)
        mpi_startup_note_pmi_stub(mpi, agent, &message->pmi_ready);
    else if (message->type == MSG_SHIM_COMMAND_DONE)
        mpi_startup_note_shim_command(mpi, agent, &message->shim_command_done);
    else if (message->type == MSG_LEFT_MPI)
        mpi_startup_note_departure(mpi, message->departure);
    else if (message->type == MSG_STRANDED)
        mpi_startup_note_stranded(mpi);
}

static void on_message(void *context, size_t agent, struct message *message)
{
    struct launch *launch = context;
    struct error err;
    switch (message->type) {
    case MSG_READY:
        on_ready(launch, agent, &message->ready);
        break;
    case MSG_REFUSED:
        on_refused(launch, agent, &message->refusal);
        break;
    case MSG_PROBED:
        launch_follow_proof(
            launch, discovery_note_probe(&launch->discovery, agent, &message->probed, &err), &err);
        break;
    case MSG_STOPPED_LISTENING:
        launch_follow_proof(launch, discovery_note_closed_port(&launch->discovery, agent), &err);
        break;
    case MSG_OUTPUT:
        if (launch_runs_rank(launch, agent, message->output.rank) &&
            relay_output(launch->relay, &message->output))
            time_account_note_output(&launch->request.run->watch->account, clock_now());
        break;
    case MSG_FETCHING:
        fetch_progress_tell(&launch->fetching_told_at, launch->hosts->items[agent].label,
                            message->reason);
        launch_tell(launch, (struct input){.kind = INPUT_AGENT_FETCHING, .index = agent});
        break;
    case MSG_WARNING:
        on_warning(launch, agent, message->reason);
        break;
    case MSG_INPUT_TAKEN:
        stdin_relay_resume(launch->input);
        break;
    case MSG_INPUT_RECLAIMED:
        stdin_relay_note_reclaimed(launch->input, message->input);
        break;
    case MSG_ENDED:
        if (launch_runs_rank(launch, agent, message->ended.rank))
            on_rank_ended(launch, agent, &message->ended);
        break;
    case MSG_LEAVING:
        launch_note_problem(launch, agent, str_copy(message->reason));
        launch_tell(launch, (struct input){.kind = INPUT_AGENT_LEAVING, .index = agent});
        break;
    case MSG_STOPPED:
        on_stopped(launch, agent, &message->stopped);
        break;
    case MSG_SIGNAL: /* a joined host has got it, which counts as if this process had */
        if (job_is_joined(launch->job))
            kill(getpid(), (int)message->signal.number);
        break;
    case MSG_STOP_REQUEST:
        note(LEVEL_NEWS, "'rankrun stop' on %s asks for the job to end",
             launch->hosts->items[agent].label);
        launch_tell(launch,
                    (struct input){.kind = INPUT_SIGNAL, .index = SIGTERM, .is_request = true});
        break;
    case MSG_SCHEDULED:
        on_scheduled(launch, message->signal.number);
        break;
    default:
        launch_observe(launch, agent, message);
        if (launch->mpi && launch->mpi->shim_server)
            on_pmi_message(launch->mpi, agent, message);
        break;
    }
}

static void on_linked(void *context, size_t agent, bool can_be_cut)
{
    struct launch *launch = context;
    struct host_config config = launch->request.spec->config;
    config.link_can_be_cut = launch->is_remote[agent] = can_be_cut;
    config.until_done = launch->job->until_done;
    config.wants_devices = config.wants_devices || launch->request.run->goal != GOAL_RUN;
    config.socket_dir = launch->mpi ? launch->mpi->socket_dir : NULL;
    config.reports_env = launch->mpi && launch->mpi->home_agent == agent;
    const struct host *host = &launch->hosts->items[agent];
    host_health_configure(launch->request.run->first_health, host, &config);
    if (launch->request.run->goal == GOAL_RUN) {
        config.attempt_lock = run_spec_name_attempt_lock(launch->request.spec, host);
    } else { /* check has passed the gate already, and a plan runs nothing of the user's */
        config.reads_health = false;
        config.health_checks = (struct strv){0};
    }
    discovery_configure(&launch->discovery, agent, &config);
    free(config.attempt_lock);
}

/* A host that cannot be reached at the start is more often misspelt than broken. */
static void on_lost(void *context, size_t agent, const char *reason, bool fell_silent)
{
    struct launch *launch = context;
    bool is_fault = launch->relay && launch->is_remote[agent];
    launch_note_fault(launch, agent, is_fault ? FAULT_LOST : NULL, str_copy(reason));
    launch_tell(launch, (struct input){.kind = INPUT_AGENT_LOST,
                                       .index = agent,
                                       .fell_silent = fell_silent,
                                       .ranks_end_at_once =
                                           launch->sampling &&
                                           launch->sampling->hosts[agent].ranks_end_at_once});
}

struct agent_handlers launch_handlers(struct launch *launch)
{
    return (struct agent_handlers){on_linked, on_message, on_lost, launch, true};
}
