#include "record/verdict.h"

#include "base/signals.h"
#include "base/status.h"
#include "base/text.h"
#include "job/grouping.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>

static void add_host_problems(struct buffer *out, const struct evidence *evidence, size_t except)
{
    const char **problems = mem_array(evidence->hosts->count, sizeof *problems);
    for (size_t i = 0; i < evidence->hosts->count; i++)
        problems[i] = i == except ? NULL : evidence->host_problems[i];
    host_groups_add_lines(out, evidence->hosts, problems);
    free(problems);
}

static void describe_refusal(struct buffer *out, const struct evidence *evidence)
{
    size_t bad = 0;
    for (size_t i = 0; i < evidence->hosts->count; i++)
        bad += evidence->host_problems[i] != NULL;
    if (evidence->plan_problem)
        buffer_printf(out, "no rank was started: %s", evidence->plan_problem);
    else if (evidence->hosts->count == 1)
        buffer_add_text(out, "no rank was started:");
    else
        buffer_printf(out, "no rank was started, because of %zu of the %zu hosts:", bad,
                      evidence->hosts->count);
    add_host_problems(out, evidence, NOBODY);
}

static const char *signal_hint(int number)
{
    switch (number) {
    case SIGKILL:
        return ", which rankrun did not send; as a guess, the host ran out of memory, or someone "
               "killed it";
    case SIGSEGV:
        return " (segmentation fault)";
    case SIGBUS:
        return " (bus error); as a guess, /dev/shm is full";
    case SIGUSR1:
    case SIGUSR2:
        return ", for which it has no handler";
    default:
        return "";
    }
}

static void describe_rank_cause(struct buffer *out, const struct verdict *verdict,
                                const struct evidence *evidence)
{
    const struct outcome *outcome = &verdict->outcome;
    int status = evidence->launch->ranks[outcome->rank].end.wait_status;
    buffer_printf(out, "rank %zu on %s ", outcome->rank, verdict->host);
    if (outcome->cause == CAUSE_START) {
        buffer_printf(out, "could not start: %s", evidence->host_problems[outcome->agent]);
        return;
    }
    if (evidence->launch->ranks[outcome->rank].end.was_asked) {
        buffer_add_text(out, "printed an error of its own, while others only lost their "
                             "connections; naming it is a guess, as rankrun had to stop it");
        return;
    }
    buffer_add_text(out, signal_describe_end(status).text);
    buffer_add_text(out, WIFSIGNALED(status) ? signal_hint(WTERMSIG(status)) : "");
    if (outcome->cause == CAUSE_LEFT_EARLY && evidence->launch->lost_launcher)
        buffer_add_text(
            out, ", and then MPI's launcher gave up; as a guess, it did not call MPI_Finalize");
    else if (outcome->cause == CAUSE_LEFT_EARLY)
        buffer_add_text(
            out,
            " while other ranks still needed it; this is a guess, from their connection errors");
    else if (outcome->is_guess)
        buffer_add_text(
            out, "; it failed first, but blames a lost connection, so naming it is only a guess");
}

static void describe_stop(struct buffer *out, const struct outcome *outcome,
                          const struct evidence *evidence)
{
    if (outcome->stopped_by == STOPPED_BY_TIME)
        buffer_printf(out, "stopped for the time limit of %s (--time)",
                      duration_format(evidence->time_limit).text);
    else
        buffer_printf(out, "stopped by %s%s", signal_name(outcome->stop_signal).text,
                      outcome->stopped_by == STOPPED_BY_SCHEDULER ? " from Slurm" : "");
    buffer_add_text(out, evidence->launch->rank_count ? "" : " before any rank started");
}

static void describe_cause(struct buffer *out, const struct verdict *verdict,
                           const struct evidence *evidence)
{
    const struct outcome *outcome = &verdict->outcome;
    if (outcome->status == RUN_STOPPED) {
        describe_stop(out, outcome, evidence);
    } else if (outcome->cause == CAUSE_LAUNCHER_LOST) {
        buffer_add_text(
            out,
            "MPI's launcher ended while the ranks were running, and took their MPI world with it");
    } else if (outcome->rank != NOBODY) {
        describe_rank_cause(out, verdict, evidence);
    } else if (outcome->cause == CAUSE_HOST_LOST) {
        buffer_printf(out, "lost host %s: ", verdict->host);
        const char *problem = evidence->host_problems[outcome->agent];
        text_add_indented(out, problem ? problem : "its agent stopped", "    ");
    } else {
        describe_refusal(out, evidence);
    }
}

enum fate {
    FATE_FINISHED,
    FATE_ALSO_FAILED,
    FATE_CONSEQUENCE,
    FATE_STOPPED,
    FATE_FORCED,
    FATE_UNHEARD,
    FATE_COUNT
};

static enum fate fate_of(const struct rank_state *rank)
{
    if (!rank->order)
        return FATE_UNHEARD;
    if (rank->end.wait_status == 0)
        return FATE_FINISHED;
    if (rank->end.was_forced)
        return FATE_FORCED;
    if (rank_failed_by_itself(rank))
        return FATE_ALSO_FAILED;
    return rank->end.symptom == SYMPTOM_BLAMES_PEER ? FATE_CONSEQUENCE : FATE_STOPPED;
}

static void describe_fate(struct buffer *out, enum fate fate, const struct verdict *verdict,
                          const struct evidence *evidence)
{
    static const char *const words[FATE_COUNT] = {
        [FATE_FINISHED] = "exited with status 0",
        [FATE_ALSO_FAILED] = "failed after it, perhaps as a consequence",
        [FATE_CONSEQUENCE] = "failed as a consequence, having lost a peer",
        [FATE_UNHEARD] =
            "no word of the end; a host that loses its link or its agent ends its own ranks",
    };
    if (fate == FATE_FORCED && evidence->launch->was_killed)
        buffer_add_text(out, "killed at your request");
    else if (fate == FATE_FORCED)
        buffer_printf(out,
                      "killed with SIGKILL, still running after the grace period of %s (--grace)",
                      duration_format(evidence->grace).text);
    else if (fate == FATE_STOPPED && verdict->outcome.status == RUN_STOPPED)
        buffer_add_text(out, "ended with a status other than 0");
    else if (fate == FATE_STOPPED && verdict->outcome.is_guess)
        buffer_add_text(out,
                        "stopped by rankrun, with no complaint of a lost peer, so worth a look");
    else if (fate == FATE_STOPPED)
        buffer_add_text(out, "stopped by rankrun, as a consequence");
    else
        buffer_add_text(out, words[fate]);
}

static void add_other_ranks(struct buffer *out, size_t named, const struct verdict *verdict,
                            const struct evidence *evidence)
{
    const struct launch_state *launch = evidence->launch;
    uint32_t *ranks = mem_array(launch->rank_count, sizeof *ranks);
    for (enum fate fate = 0; fate < FATE_COUNT; fate++) {
        size_t count = 0;
        for (uint32_t rank = 0; rank < launch->rank_count; rank++)
            if (rank != named && fate_of(&launch->ranks[rank]) == fate)
                ranks[count++] = rank;
        if (count == 0)
            continue;
        buffer_printf(out, "\n  rank%s ", text_plural(count));
        text_add_ranges(out, ranks, count);
        buffer_add_text(out, ": ");
        describe_fate(out, fate, verdict, evidence);
    }
    free(ranks);
}

static void add_last_lines(struct buffer *out, const struct strv *lines)
{
    buffer_add_text(out, lines->count ? "\n  its last lines:" : "\n  it printed nothing");
    for (size_t i = 0; i < lines->count; i++)
        buffer_printf(out, "\n  | %s", lines->items[i]);
}

/* In a stopped run, a rank that ended of something other than the signal may have failed to save.
 */
static size_t name_failed_saver(struct buffer *out, const struct verdict *verdict,
                                const struct evidence *evidence)
{
    for (size_t i = 0; i < evidence->launch->rank_count; i++) {
        const struct rank_state *rank = &evidence->launch->ranks[i];
        enum fate fate = fate_of(rank);
        if ((fate != FATE_STOPPED && fate != FATE_ALSO_FAILED) ||
            rank_exit_code(rank) == STATUS_SIGNAL_BASE + verdict->outcome.stop_signal)
            continue;
        buffer_printf(out, "\n  rank %zu on %s then %s", i,
                      evidence->hosts->items[rank->agent].label,
                      signal_describe_end(rank->end.wait_status).text);
        return i;
    }
    return NOBODY;
}

static char *compose_report(struct verdict *verdict, const struct evidence *evidence)
{
    const struct outcome *outcome = &verdict->outcome;
    struct buffer out = {0};
    buffer_add_text(&out, verdict->message);
    if (evidence->engine_words) {
        buffer_add_text(&out, "\n  ");
        text_add_indented(&out, evidence->engine_words, "    ");
    }
    size_t named =
        outcome->status == RUN_STOPPED ? name_failed_saver(&out, verdict, evidence) : outcome->rank;
    bool rank_ran = named != NOBODY && outcome->cause != CAUSE_START;
    if (rank_ran) {
        rank_logs_last_lines(evidence->logs, named, &verdict->last_lines);
        add_last_lines(&out, &verdict->last_lines);
    }
    if (outcome->status != RUN_SUCCEEDED)
        add_other_ranks(&out, named, verdict, evidence);
    if (outcome->cause != CAUSE_START || named != NOBODY)
        add_host_problems(&out, evidence, rank_ran ? NOBODY : outcome->agent);
    if (verdict->role && evidence->has_other_roles && evidence->launch->rank_count)
        buffer_add_text(&out, "\n  the other roles: stopped by rankrun, unless they had finished");
    if (rank_ran && rank_logs_path(evidence->logs, named))
        buffer_printf(&out, "\n  full log: %s", rank_logs_path(evidence->logs, named));
    return buffer_take(&out);
}

static bool any_host_problem(const struct evidence *evidence)
{
    for (size_t i = 0; i < evidence->hosts->count; i++)
        if (evidence->host_problems[i])
            return true;
    return false;
}

void verdict_create(struct verdict *verdict, struct outcome outcome,
                    const struct evidence *evidence)
{
    *verdict = (struct verdict){.outcome = outcome};
    if (outcome.agent != NOBODY)
        verdict->host = str_copy(evidence->hosts->items[outcome.agent].label);
    if (outcome.status == RUN_SUCCEEDED && !any_host_problem(evidence))
        return;
    struct buffer message = {0};
    verdict->role = outcome.status == RUN_FAILED ? evidence->role : NULL;
    if (verdict->role)
        buffer_printf(&message, "role %s: ", verdict->role);
    if (outcome.status == RUN_SUCCEEDED)
        buffer_add_text(&message, "every rank succeeded, but:");
    else
        describe_cause(&message, verdict, evidence);
    verdict->message = buffer_take(&message);
    verdict->report = compose_report(verdict, evidence);
}

void verdict_free(struct verdict *verdict)
{
    free(verdict->host);
    free(verdict->message);
    strv_free(&verdict->last_lines);
    free(verdict->report);
    *verdict = (struct verdict){0};
}
