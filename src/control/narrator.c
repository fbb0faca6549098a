#include "control/narrator.h"

#include "base/signals.h"
#include "base/text.h"
#include "job/ranges.h"

#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#define SLOW_START (10 * SECOND)
#define SLOW_STOP (2 * SECOND)

static char *awaited_hosts(const struct narrator *narrator, const struct launch_state *launch)
{
    struct strv names = {0};
    for (size_t i = 0; i < launch->agent_count; i++) {
        const struct agent_state *agent = &launch->agents[i];
        if (launch->phase == PHASE_SURVEYING ? agent->readiness == AGENT_STARTING : !agent->is_gone)
            strv_add(&names,
                     narrator->parts[launch - narrator->run->launches].hosts.items[i].label);
    }
    char *folded = ranges_fold(&names);
    strv_free(&names);
    return folded;
}

static void on_slow(EVENT_ARGS)
{
    const struct narrator *narrator = context;
    const struct launch_state *launch = narrator->run->launches;
    for (size_t i = 1; i < narrator->run->launch_count; i++)
        launch =
            narrator->run->launches[i].phase < launch->phase ? &narrator->run->launches[i] : launch;
    char *hosts = awaited_hosts(narrator, launch);
    if (launch->phase == PHASE_SURVEYING)
        console_say(narrator->console, TONE_NEWS,
                    "still waiting for %.200s, for up to %s (--start-timeout)", hosts,
                    duration_format(narrator->job->start_timeout).text);
    else if (launch->phase == PHASE_PLANNING)
        console_say(narrator->console, TONE_NEWS,
                    "the hosts are ready, but their network or MPI's launcher is not; waiting for "
                    "up to %s (--start-timeout)",
                    duration_format(narrator->job->start_timeout).text);
    else if (launch->phase == PHASE_STOPPING)
        console_say(narrator->console, TONE_NEWS,
                    "the job has failed; ranks on %.200s have %s to "
                    "stop (--grace), and Ctrl-C kills them now",
                    hosts, duration_format(narrator->job->grace).text);
    free(hosts);
}

void narrator_begin(struct narrator *narrator, struct loop *loop)
{
    narrator->timer = loop_timer(loop, on_slow, narrator);
    timer_start(narrator->timer, SLOW_START);
}

static void tell_of_stop(struct narrator *narrator, int number)
{
    const struct trouble *trouble = &narrator->run->trouble;
    if (narrator->has_told_of_stop)
        return;
    event_del(narrator->timer);
    narrator->has_told_of_stop = trouble->kind != TROUBLE_NONE;
    if (narrator->run->launches[trouble->launch].rank_count == 0)
        return;
    if (trouble->kind == TROUBLE_TIME)
        console_say(narrator->console, TONE_NEWS,
                    "the time limit is at hand; the ranks have %s to stop (--grace)",
                    duration_format(narrator->job->grace).text);
    else if (trouble->by_scheduler)
        console_say(narrator->console, TONE_NEWS,
                    "Slurm has sent %s; the ranks have %s to stop (--grace), unless Slurm kills "
                    "them sooner",
                    signal_name(number).text, duration_format(narrator->job->grace).text);
    else if (trouble->kind == TROUBLE_SIGNAL)
        console_say(narrator->console, TONE_NEWS, "got %s; the ranks have %s to stop (--grace)%s",
                    signal_name(number).text, duration_format(narrator->job->grace).text,
                    number == SIGINT ? ", and another Ctrl-C kills them now" : "");
    else if (trouble->kind != TROUBLE_NONE)
        timer_start(narrator->timer, SLOW_STOP);
}

void narrator_follow(struct narrator *narrator, const struct action *action,
                     const char *run_directory)
{
    size_t ranks = narrator->run->launches[action->launch].rank_count;
    const struct hosts *all = &narrator->parts[action->launch].hosts;
    size_t hosts = all->count - all->spare_count;
    const char *role = narrator->parts[action->launch].job->role;
    /* A script's stderr stays the ranks' own unless something is amiss. */
    if (action->kind == ACTION_START && run_directory)
        console_say(narrator->console, isatty(STDERR_FILENO) ? TONE_NEWS : TONE_DETAIL,
                    "starting %zu rank%s%s%s on %zu host%s; logs are in %s", ranks,
                    text_plural(ranks), role ? " of " : "", role ? role : "", hosts,
                    text_plural(hosts), run_directory);
    else if (action->kind == ACTION_STOP)
        tell_of_stop(narrator, action->signal);
    else if (action->kind == ACTION_KILL)
        console_say(narrator->console, TONE_NEWS, "killing the ranks");
}

void narrator_end(struct narrator *narrator)
{
    event_release(&narrator->timer);
}
