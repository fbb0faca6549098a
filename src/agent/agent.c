#include "agent/agent.h"

#include "agent/ending.h"
#include "agent/keeper.h"
#include "agent/preparation.h"
#include "agent/ranks.h"
#include "base/status.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define BRIEFING_TIMEOUT (5 * MINUTE)
/* A scheduler signals every process of a job. If the controller got it too, this is a plain stop.
 */
#define WAIT_FOR_CONTROLLER ((millis)300)

struct agent {
    struct loop *loop;
    struct channel *channel;
    struct preparation preparation;
    struct ranks *ranks;
    struct ending *ending;
    struct event *leaving_timer;
    pid_t keeper;
    millis longest_silence;
    bool briefed;
    bool controller_away;
    bool cleared;
};

static void stop(struct agent *agent, int number)
{
    preparation_stop_listening(&agent->preparation);
    agent->preparation.ready = false;
    agent->preparation.setup.pid = 0; /* its end is no longer news */
    ending_begin(agent->ending, number, agent->preparation.briefing.grace);
}

static void accept_briefing(struct agent *agent, struct briefing *briefing)
{
    if (agent->briefed || ending_has_begun(agent->ending))
        return;
    agent->briefed = true;
    agent->longest_silence = briefing->link_can_be_cut ? briefing->lost_timeout : NEVER;
    channel_keep_alive(agent->channel, briefing->lost_timeout);
    preparation_begin(&agent->preparation, briefing);
}

static void start_rank(struct agent *agent, struct start *start)
{
    if (!agent->preparation.ready || start->argv.count == 0)
        return;
    preparation_stop_listening(&agent->preparation);
    ranks_start(agent->ranks, &agent->preparation.context, start);
}

static void pass_on(const struct agent *agent, int number)
{
    struct pids alive = {0};
    ranks_list_alive(agent->ranks, &alive);
    if (number == SIGUSR1 || number == SIGUSR2)
        deliver_notice(&alive, number);
    pids_free(&alive);
}

static void on_message(void *context, struct message *message)
{
    struct agent *agent = context;
    agent->controller_away = message->type == MSG_AWAY;
    switch (message->type) {
    case MSG_BRIEFING:
        accept_briefing(agent, &message->briefing);
        break;
    case MSG_PROBE:
        if (agent->preparation.probes)
            probes_make(agent->preparation.probes, &message->probe);
        break;
    case MSG_START:
        start_rank(agent, &message->start);
        break;
    case MSG_CREDIT:
        ranks_grant(agent->ranks, &message->credit);
        break;
    case MSG_INPUT:
        ranks_input(agent->ranks, message->input);
        break;
    case MSG_SIGNAL:
        pass_on(agent, (int)message->signal);
        break;
    case MSG_STOP:
        stop(agent, (int)message->signal);
        break;
    case MSG_KILL:
        ending_kill_now(agent->ending);
        break;
    default:
        break;
    }
}

static void on_closed(void *context, const char *problem)
{
    struct agent *agent = context;
    if (problem)
        fprintf(stderr, "rankrun's agent cannot understand its controller: %s\n", problem);
    ranks_cut_loose(agent->ranks);
    stop(agent, SIGTERM);
}

static void leave(struct agent *agent, char *reason)
{
    if (!ending_has_begun(agent->ending))
        channel_send(agent->channel, &(struct message){.type = MSG_LEAVING, .reason = reason});
    free(reason);
}

static void on_silence(void *context, millis silence)
{
    struct agent *agent = context;
    if (agent->controller_away || silence < agent->longest_silence)
        return;
    /* A controller that was only frozen will read this when it wakes. */
    leave(agent, str_format("its agent heard nothing from rankrun for %s (--lost-timeout)",
                            duration_format(agent->longest_silence).text));
    channel_close(agent->channel);
    on_closed(agent, NULL);
}

static void on_leaving(EVENT_ARGS)
{
    struct agent *agent = context;
    leave(agent, str_copy(getppid() == agent->keeper ? "its agent was sent SIGTERM"
                                                     : "its agent's keeper process was killed"));
    stop(agent, SIGTERM);
}

static void on_signal(void *context, int number)
{
    struct agent *agent = context;
    if (number == SIGTERM && !timer_is_running(agent->leaving_timer))
        timer_start(agent->leaving_timer, WAIT_FOR_CONTROLLER);
}

static void on_child_ended(void *context, pid_t pid, int wait_status)
{
    struct agent *agent = context;
    preparation_note_exit(&agent->preparation, pid, wait_status);
    ranks_note_exit(agent->ranks, pid, wait_status);
}

static void on_children_reaped(void *context)
{
    ending_advance(((struct agent *)context)->ending);
}

static void on_cleared(void *context, size_t leftovers, const char *survivors)
{
    struct agent *agent = context;
    ranks_close_streams(agent->ranks);
    struct cleared cleared = {(uint32_t)leftovers, survivors ? str_copy(survivors) : NULL};
    channel_send(agent->channel, &(struct message){.type = MSG_CLEARED, .cleared = cleared});
    free(cleared.survivors);
    agent->cleared = true;
}

static void serve(struct agent *agent)
{
    agent->channel =
        channel_create(agent->loop, STDIN_FILENO, STDOUT_FILENO,
                       (struct channel_handlers){on_message, on_closed, on_silence, agent});
    agent->ranks = ranks_create(agent->loop, agent->channel);
    agent->ending = ending_create(agent->loop, agent->ranks, on_cleared, agent);
    agent->leaving_timer = loop_timer(agent->loop, on_leaving, agent);
    preparation_init(&agent->preparation, agent->loop, agent->channel);
    channel_keep_alive(agent->channel, BRIEFING_TIMEOUT);
    channel_send(agent->channel, &(struct message){.type = MSG_HELLO});

    while (!agent->cleared || channel_is_open(agent->channel))
        loop_turn(agent->loop);

    event_release(&agent->leaving_timer);
    preparation_free(&agent->preparation);
    ending_destroy(agent->ending);
    ranks_destroy(agent->ranks);
    channel_destroy(agent->channel);
}

int agent_run(void)
{
    struct agent agent = {.keeper = getpid(), .longest_silence = BRIEFING_TIMEOUT};
    struct loop_handlers handlers = {on_signal, on_child_ended, on_children_reaped, &agent};
    if (keeper_split() < 0 || !(agent.loop = loop_create((const int[]){SIGTERM, 0}, handlers))) {
        fprintf(stderr, "rankrun's agent cannot start: %s\n", strerror(errno));
        return STATUS_OWN_FAILURE;
    }
    serve(&agent);
    loop_destroy(agent.loop);
    return 0;
}
