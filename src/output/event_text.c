#include "output/event_text.h"

#include "base/signals.h"
#include "base/text.h"
#include "job/ranges.h"
#include "output/exit_report.h"

#include <stdlib.h>
#include <unistd.h>

static char *describe_wait(const struct run_event *event)
{
    const struct launch_state *launch = event->launch_state;
    struct duration_text timeout = duration_format(event->job->start_timeout);
    if (launch->phase == PHASE_PLANNING)
        return str_format("the hosts are ready, but their network or MPI's launcher is not; "
                          "waiting for up to %s (--start-timeout)",
                          timeout.text);
    struct strv names = {0};
    for (size_t i = 0; i < launch->agent_count; i++) {
        const struct agent_state *agent = &launch->agents[i];
        if (event->kind == EVENT_SLOW_START ? agent->readiness == AGENT_STARTING : !agent->is_gone)
            strv_add(&names, event->hosts->items[i].label);
    }
    char *text = ranges_fold(&names);
    if (event->kind == EVENT_SLOW_START)
        str_replace(&text, str_format("still waiting for %.200s, for up to %s (--start-timeout)",
                                      text, timeout.text));
    else
        str_replace(&text,
                    str_format("the job has failed; ranks on %.200s have %s to stop "
                               "(--grace)%s",
                               text, duration_format(event->job->grace).text,
                               event->job->is_submitted ? "" : ", and Ctrl-C kills them now"));
    strv_free(&names);
    return text;
}

/* Off a terminal this line needs -v, so that a script sees only the ranks' own stderr. */
static char *describe_start(const struct run_event *event, enum log_level *level)
{
    size_t ranks = event->launch_state->rank_count;
    size_t hosts = event->hosts->count - event->hosts->spare_count;
    *level = isatty(STDERR_FILENO) ? LEVEL_NEWS : LEVEL_DETAIL;
    if (!event->run_directory)
        return NULL;
    return str_format("starting %zu rank%s%s%s on %zu host%s; logs are in %s", ranks,
                      text_plural(ranks), event->role ? " of " : "", event->role ? event->role : "",
                      hosts, text_plural(hosts), event->run_directory);
}

static char *describe_stopping(const struct run_event *event)
{
    struct duration_text grace = duration_format(event->job->grace);
    if (event->failure.kind == FAILURE_TIME)
        return str_format("the time limit is at hand; the ranks have %s to stop (--grace)",
                          grace.text);
    if (event->failure.kind == FAILURE_GROWTH)
        return str_format("restarting with more hosts; the ranks have %s to stop (--grace)",
                          grace.text);
    if (event->failure.by_scheduler)
        return str_format("Slurm has sent %s; the ranks have %s to stop (--grace), unless Slurm "
                          "kills them sooner",
                          signal_name(event->signal).text, grace.text);
    return str_format("got %s; the ranks have %s to stop (--grace)%s",
                      signal_name(event->signal).text, grace.text,
                      event->signal == SIGINT ? ", and another Ctrl-C kills them now" : "");
}

static char *describe_stall(const struct run_event *event)
{
    return str_format("%s%s%sthe job may be hung, as no collective has completed for %s: %s\n  "
                      "%sthe job is left running%s",
                      event->role ? "role " : "", event->role ? event->role : "",
                      event->role ? ": " : "", duration_round(event->delay).text, event->message,
                      event->is_mismatch ? ""
                                         : "this may also be long work, such as an evaluation, so ",
                      event->job->hang_timeout ? "" : "; --hang-timeout would end it");
}

/* The report starts with "no rank was started", which would mislead when the job goes on. */
static char *describe_unfit(const struct exit_report *report)
{
    const char *problems = strchr(report->text, '\n');
    if (!problems || report->reason_at || !report->unfit_hosts || !*report->unfit_hosts)
        return str_copy(report->text);
    return str_format("going on without %s:%s", report->unfit_hosts, problems);
}

static char *describe_recovery(const struct run_event *event, enum log_level *level)
{
    const struct job *job = event->job;
    switch (event->kind) {
    case EVENT_RESTARTING:
        return str_format("restart %u of %u%s%s", event->attempt, job->restarts,
                          event->delay ? ", in " : "",
                          event->delay ? duration_format(event->delay).text : "");
    case EVENT_NO_RESTART_LEFT:
        return job->restarts
                   ? str_format("no restart is left of %u (--restarts)", job->restarts)
                   : str_copy(
                         "too few hosts are left; with --restarts the job would wait for more");
    case EVENT_AWAITING_OLD_RANKS:
        return str_format("waiting for up to %s (--grace), as the ranks of a lost host may still "
                          "be saving their work",
                          duration_round(event->delay).text);
    case EVENT_HOST_BACK:
        return str_format("%s is ready to take part", event->host);
    case EVENT_RESIZED:
        *level = LEVEL_WARNING;
        return str_copy(event->message);
    case EVENT_HOST_WAIT_OVER:
        return str_format("giving up, having waited for %s (--host-wait)",
                          duration_format(job->host_wait).text);
    case EVENT_RESTART_FAILED:
        *level = LEVEL_WARNING;
        return event->goes_on
                   ? describe_unfit(event->report)
                   : str_format("%s\n  trying again for up to %s (--host-wait)",
                                event->report->text, duration_format(job->host_wait).text);
    case EVENT_SPARE_USED:
        *level = LEVEL_WARNING;
        return str_format("the spare %s takes the place of %s", event->spare, event->host);
    case EVENT_SPARE_UNFIT:
        *level = LEVEL_WARNING;
        return str_format("%s is no longer fit to be a spare", event->host);
    default:
        return NULL;
    }
}

char *event_text(const struct run_event *event, enum log_level *level)
{
    *level = LEVEL_NEWS;
    switch (event->kind) {
    case EVENT_NOTE:
        *level = event->level;
        return str_copy(event->message);
    case EVENT_CONTINUED:
        return str_copy(event->message);
    case EVENT_SLOW_START:
    case EVENT_SLOW_STOP:
        return describe_wait(event);
    case EVENT_LAUNCH_STARTED:
        return describe_start(event, level);
    case EVENT_STALLED:
        *level = LEVEL_WARNING;
        return event->goes_on ? describe_stall(event) : NULL;
    case EVENT_STRAGGLER:
    case EVENT_NAN:
    case EVENT_MEMORY:
    case EVENT_BREAKPOINT:
        *level = event->kind == EVENT_BREAKPOINT ? LEVEL_NEWS : LEVEL_WARNING;
        return event->role ? str_format("role %s: %s", event->role, event->message)
                           : str_copy(event->message);
    case EVENT_HANG_TIMEOUT:
        return str_format(
            "no sign of progress for %s (--hang-timeout); looking where the ranks are",
            duration_format(event->job->hang_timeout).text);
    case EVENT_STALL_ENDED:
        return str_copy("the job goes on, as it has shown progress after all");
    case EVENT_STALL_UNCLEAR:
        return str_copy(
            "the job goes on, as a host does not answer, and has until --lost-timeout to do so");
    case EVENT_STOPPING:
        return describe_stopping(event);
    case EVENT_KILLING:
        return str_copy("killing the ranks");
    case EVENT_FAILED: /* the last failure waits for the last screen */
        *level = LEVEL_ERROR;
        return event->goes_on ? str_copy(event->report->text) : NULL;
    case EVENT_LAST_SCREEN:
        *level = event->report->outcome.status == OUTCOME_SUCCEEDED ? LEVEL_WARNING : LEVEL_NEWS;
        *level = event->report->outcome.exit_code ? LEVEL_ERROR : *level;
        return str_copy_or_null(event->report->text);
    default:
        return describe_recovery(event, level);
    }
}
