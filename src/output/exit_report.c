#include "output/exit_report.h"

#include "base/hostname.h"
#include "base/signals.h"
#include "base/status.h"
#include "base/text.h"
#include "job/grouping.h"
#include "job/secrets.h"
#include "output/hang_report.h"
#include "output/rank_results.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>

static void add_host_problems(struct buffer *out, const struct exit_report_input *input,
                              size_t except)
{
    const char **problems = mem_array(input->hosts->count, sizeof *problems);
    for (size_t i = 0; i < input->hosts->count; i++)
        problems[i] = i == except ? NULL : input->host_problems[i];
    host_groups_add_lines(out, input->hosts, problems);
    free(problems);
}

static void describe_refusal(struct buffer *out, struct exit_report *report,
                             const struct exit_report_input *input)
{
    size_t bad = 0;
    for (size_t i = 0; i < input->hosts->count; i++)
        bad += input->host_problems[i] != NULL;
    const struct error *problem = input->plan_problem;
    const char *opening = input->launch->rank_count ? "" : "no rank was started: ";
    report->unfit_hosts = problem && *problem->hosts
                              ? str_copy(problem->hosts)
                              : host_groups_fold(input->hosts, input->host_problems);
    report->advice =
        str_copy_or_null(problem && *problem->remedy ? problem->remedy : input->host_remedy);
    report->reason_at = problem && !report->role ? strlen(opening) : 0;
    if (problem)
        buffer_printf(out, "%s%s", opening, problem->text);
    else if (input->hosts->count == 1)
        buffer_add_text(out, "no rank was started:");
    else
        buffer_printf(out, "no rank was started, because of %zu of the %zu hosts:", bad,
                      input->hosts->count);
    add_host_problems(out, input, NOBODY);
}

static const char *signal_hint(int number)
{
    switch (number) {
    case SIGKILL:
        return ", which rankrun did not send; the kernel counts no kill for memory, so as a guess, "
               "a person or a daemon did";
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

static void add_rank(struct buffer *out, const struct exit_report *report)
{
    buffer_printf(out, "rank %zu on %s", report->outcome.rank, report->host);
    if (report->devices)
        buffer_printf(out, " (device %s)", report->devices);
}

static void add_error(struct buffer *out, const struct exit_report *report,
                      const struct rank_end *end)
{
    if (end->known_error && end->known_error->words)
        buffer_printf(out, ", %s", end->known_error->words);
    else if (report->exception)
        buffer_printf(out, ", having raised %.100s", report->exception);
}

static void describe_end(struct buffer *out, const struct exit_report *report,
                         const struct exit_report_input *input)
{
    const struct rank_end *end = &input->launch->ranks[report->outcome.rank].end;
    const char *kill = input->memory_kills[report->outcome.agent];
    if (end->was_killed_for_memory) {
        buffer_printf(out, "was killed by the kernel, for lack of memory: %s", kill);
        return;
    }
    buffer_add_text(out, signal_describe_end(end->wait_status).text);
    if (kill && end->wait_status == SIGKILL)
        buffer_printf(
            out, ", which rankrun did not send; as a guess, it was for lack of memory: %s", kill);
    else if (WIFSIGNALED(end->wait_status))
        buffer_add_text(out, signal_hint(WTERMSIG(end->wait_status)));
    add_error(out, report, end);
}

static void describe_stopped_rank(struct buffer *out, const struct exit_report *report,
                                  const struct rank_end *end)
{
    if (report->outcome.basis == BASIS_OWN_FAILURE)
        buffer_add_text(out, "failed first");
    else if (report->outcome.basis == BASIS_SILENCE)
        buffer_add_text(out, "was lost to its peers, but complained of none");
    else
        buffer_add_text(out,
                        "printed an error of its own while others only lost their connections");
    add_error(out, report, end);
    buffer_add_text(out, report->outcome.is_guess
                             ? "; naming it is a guess, as rankrun had to stop it"
                             : "; it had not yet exited when rankrun stopped the job");
}

static void describe_stalled_rank(struct buffer *out, const struct exit_report *report,
                                  const struct exit_report_input *input)
{
    const struct rank_snapshot *snapshot = &input->snapshots[report->outcome.rank];
    if (input->stall->kind == STALL_UNHEARD) {
        describe_end(out, report, input);
        buffer_add_text(out, "; naming it is a guess, as the other ranks agree with each other");
        return;
    }
    buffer_printf(out, "is the cause, as a guess: %s", input->stall->finding);
    if (snapshot->view.frames.count)
        buffer_printf(out, "; it was %s", snapshot->words);
}

static void describe_rank_cause(struct buffer *out, const struct exit_report *report,
                                const struct exit_report_input *input)
{
    const struct outcome *outcome = &report->outcome;
    const struct rank_end *end = &input->launch->ranks[outcome->rank].end;
    add_rank(out, report);
    buffer_add_text(out, " ");
    if (outcome->cause == CAUSE_START) {
        buffer_printf(out, "could not start: %s", input->host_problems[outcome->agent]);
        return;
    }
    if (outcome->basis == BASIS_COLLECTIVES) {
        describe_stalled_rank(out, report, input);
        return;
    }
    if (outcome->basis == BASIS_NAMED_BY_PEER) {
        buffer_add_text(out, "is the one that the other ranks waited for, as their errors say");
        add_error(out, report, end);
        return;
    }
    if (end->was_asked && !end->was_killed_for_memory) {
        describe_stopped_rank(out, report, end);
        return;
    }
    describe_end(out, report, input);
    if (outcome->cause == CAUSE_LEFT_EARLY && input->launch->is_mpi_broken)
        buffer_add_text(
            out,
            " while other ranks were still using MPI; as a guess, it did not call MPI_Finalize");
    else if (end->wait_status == 0)
        buffer_printf(
            out,
            "%s while other ranks still needed it; this is a guess, from their connection errors",
            report->detail ? "," : "");
    else if (outcome->is_guess)
        buffer_add_text(
            out, "; naming it is a guess, as it went on from that error until it lost a peer");
}

static void describe_victims(struct buffer *out, const struct exit_report *report,
                             const struct exit_report_input *input)
{
    const struct rank_state *witness = &input->launch->ranks[report->outcome.witness];
    const struct known_error *known = witness->end.known_error;
    buffer_printf(out, "no one rank is to blame, as far as can be seen: rank %zu on %s %s, %s",
                  report->outcome.witness, input->hosts->items[witness->agent].label,
                  witness->end.was_asked ? "failed"
                                         : signal_describe_end(witness->end.wait_status).text,
                  known && known->words ? known->words : "having lost a peer or waited in vain");
    if (input->stall->kind == STALL_MISMATCH || input->stall->kind == STALL_ALL_ENTERED)
        buffer_printf(out, "; %s", input->stall->finding);
}

static void describe_hang(struct buffer *out, const struct exit_report *report,
                          const struct exit_report_input *input)
{
    const struct outcome *outcome = &report->outcome;
    buffer_printf(out, "the job hung, with no sign of progress for %s (--hang-timeout); ",
                  duration_format(input->hang_timeout).text);
    if (input->idle_progress_file)
        buffer_printf(out, "--progress-file %s never changed; ", input->idle_progress_file);
    const char *finding = input->stall->finding;
    if (outcome->rank == NOBODY) {
        buffer_printf(out, "no rank stands out%s%s", finding ? ": " : "", finding ? finding : "");
        return;
    }
    buffer_add_text(out, "the suspect is ");
    add_rank(out, report);
    buffer_printf(out, ", %s", input->snapshots[outcome->rank].words);
    if (outcome->basis == BASIS_NAMED_BY_PEER)
        buffer_add_text(out, "; another rank says that it waits for that one");
    else if (finding)
        buffer_printf(out, "; %s", finding);
}

static void describe_stop(struct buffer *out, const struct outcome *outcome,
                          const struct exit_report_input *input)
{
    if (outcome->stopped_by == STOPPED_BY_TIME && !input->time_limit)
        buffer_add_text(out, "stopped for the time limit of the Slurm job");
    else if (outcome->stopped_by == STOPPED_BY_TIME)
        buffer_printf(out, "stopped for the time limit of %s (--time)",
                      duration_format(input->time_limit).text);
    else
        buffer_printf(out, "stopped by %s%s", signal_name(outcome->stop_signal).text,
                      outcome->stopped_by == STOPPED_BY_SCHEDULER ? " from Slurm" : "");
    buffer_add_text(out, input->launch->rank_count ? "" : " before any rank started");
}

static void describe_cause(struct buffer *out, struct exit_report *report,
                           const struct exit_report_input *input)
{
    const struct outcome *outcome = &report->outcome;
    if (outcome->status == OUTCOME_STOPPED) {
        describe_stop(out, outcome, input);
    } else if (outcome->cause == CAUSE_HANG) {
        describe_hang(out, report, input);
    } else if (outcome->cause == CAUSE_MATCH) {
        add_rank(out, report);
        buffer_printf(out, " printed a line that matches --fail-on '%s': %s",
                      input->matched_pattern, input->matched_line);
    } else if (outcome->cause == CAUSE_LAUNCHER_LOST) {
        buffer_add_text(
            out,
            "MPI's launcher ended while the ranks were running, and took their MPI world with it");
    } else if (outcome->rank != NOBODY) {
        describe_rank_cause(out, report, input);
    } else if (outcome->basis == BASIS_NONE) {
        describe_victims(out, report, input);
    } else if (outcome->is_cut_off) {
        buffer_printf(out,
                      "every other host fell silent at once, so as a guess it is this machine, %s, "
                      "that was cut off; check its network",
                      report->host);
    } else if (outcome->cause == CAUSE_HOST_LOST) {
        buffer_printf(out, "lost host %s: ", report->host);
        const char *problem = input->host_problems[outcome->agent];
        text_add_indented(out, problem ? problem : "its agent stopped", "    ");
    } else {
        describe_refusal(out, report, input);
    }
}

static void add_last_lines(struct buffer *out, const struct strv *lines)
{
    buffer_add_text(out, lines->count ? "\n  its last lines:" : "\n  it printed nothing");
    for (size_t i = 0; i < lines->count; i++)
        buffer_printf(out, "\n  | %s", lines->items[i]);
}

static void add_hang(struct buffer *out, struct exit_report *report,
                     const struct exit_report_input *input)
{
    size_t suspect = report->outcome.rank;
    if (suspect != NOBODY)
        hang_report_list_frames(&input->snapshots[suspect], &report->last_lines);
    buffer_add_text(out, report->last_lines.count ? "\n  its stack:" : "");
    for (size_t i = 0; i < report->last_lines.count; i++)
        buffer_printf(out, "\n  | %s", report->last_lines.items[i]);
    if (suspect != NOBODY && report->last_lines.count == 0 && input->launch->ranks[suspect].order) {
        strv_add_all(&report->last_lines, &input->last_errors[suspect].lines);
        add_last_lines(out, &report->last_lines);
    }
    hang_report_add_groups(out, input->snapshots, input->launch->rank_count, suspect);
}

/* The rank whose last lines the report has, or NOBODY. */
static size_t shown_rank(const struct outcome *outcome)
{
    return outcome->basis == BASIS_NONE ? outcome->witness : outcome->rank;
}

/* If the suspect has no error of its own, a victim's error shows what has failed. */
static void add_victims_error(struct buffer *out, const struct outcome *outcome,
                              const struct exit_report_input *input)
{
    if (outcome->basis == BASIS_OWN_FAILURE || outcome->rank == NOBODY ||
        input->last_errors[outcome->rank].error_class != ERROR_CLASS_NONE)
        return;
    const char *line = input->last_errors[outcome->witness].decisive_line;
    if (line)
        buffer_printf(out, "\n  the error of rank %zu:\n  | %s", outcome->witness, line);
}

/* The rank whose traceback tells the most, or NOBODY. */
static size_t find_traceback(const struct exit_report_input *input)
{
    size_t found = NOBODY;
    for (size_t rank = input->launch->rank_count; rank > 0; rank--) {
        enum error_class error_class = input->launch->ranks[rank - 1].end.error_class;
        bool is_own = error_class != ERROR_CLASS_NONE && error_class != ERROR_CLASS_BLAMES_PEER;
        found = is_own || (error_class != ERROR_CLASS_NONE && found == NOBODY) ? rank - 1 : found;
    }
    return found;
}

/* A rank may print a traceback and still exit with 0, as under loguru's logger.catch. */
static void add_tracebacks(struct buffer *out, const struct exit_report_input *input)
{
    size_t shown = find_traceback(input);
    if (shown == NOBODY)
        return;
    struct numbers ranks = {0};
    for (uint32_t rank = 0; rank < input->launch->rank_count; rank++)
        if (input->launch->ranks[rank].end.error_class != ERROR_CLASS_NONE)
            numbers_add(&ranks, rank);
    buffer_add_text(out, "\n  ");
    text_add_ranks(out, ranks.items, ranks.count);
    buffer_printf(out, " ended in a traceback, so the work may not be done; rank %zu had:\n  | %s",
                  shown, input->last_errors[shown].decisive_line);
    numbers_free(&ranks);
}

static char *compose_report(struct exit_report *report, const struct exit_report_input *input)
{
    const struct outcome *outcome = &report->outcome;
    struct buffer out = {0};
    buffer_add_text(&out, report->message);
    if (input->engine_words) {
        buffer_add_text(&out, "\n  ");
        text_add_indented(&out, input->engine_words, "    ");
    }
    size_t named = outcome->status == OUTCOME_STOPPED
                       ? rank_results_name_failed_saver(&out, report, input)
                       : shown_rank(outcome);
    bool rank_ran = named != NOBODY && outcome->cause != CAUSE_START;
    if (outcome->cause == CAUSE_HANG) {
        add_hang(&out, report, input);
    } else if (rank_ran) {
        if (outcome->status == OUTCOME_STOPPED)
            strv_add_all(&report->last_lines, &input->last_errors[named].lines);
        add_last_lines(&out, &report->last_lines);
        add_victims_error(&out, outcome, input);
    }
    if (outcome->status == OUTCOME_SUCCEEDED)
        add_tracebacks(&out, input);
    if (report->remedy)
        buffer_printf(&out, "\n  to try: %s", report->remedy);
    if (outcome->status != OUTCOME_SUCCEEDED && outcome->cause != CAUSE_HANG)
        rank_results_add_others(&out, named, report, input);
    if (outcome->cause != CAUSE_START || named != NOBODY)
        add_host_problems(&out, input, rank_ran ? NOBODY : outcome->agent);
    if (report->role && input->has_other_roles && input->launch->rank_count)
        buffer_add_text(&out, "\n  the other roles: stopped by rankrun, unless they had finished");
    if (rank_ran && rank_logs_path(input->logs, named))
        buffer_printf(&out, "\n  full log: %s", rank_logs_path(input->logs, named));
    return buffer_take(&out);
}

static bool any_host_problem(const struct exit_report_input *input)
{
    for (size_t i = 0; i < input->hosts->count; i++)
        if (input->host_problems[i])
            return true;
    return false;
}

static char *list_devices(const struct plan *plan, size_t rank)
{
    struct job_devices devices = plan_devices_of(plan, (uint32_t)rank);
    return devices.count ? devices_join(devices) : NULL;
}

static void examine_rank(struct exit_report *report, const struct exit_report_input *input)
{
    size_t shown = shown_rank(&report->outcome);
    const struct rank_end *end = &input->launch->ranks[shown].end;
    bool has_own_error =
        end->error_class != ERROR_CLASS_NONE && end->error_class != ERROR_CLASS_BLAMES_PEER;
    strv_add_all(&report->last_lines, &input->last_errors[shown].lines);
    report->exception =
        has_own_error ? str_copy_or_null(input->last_errors[shown].exception) : NULL;
    if (end->was_killed_for_memory) {
        report->detail = "memory-kill";
        report->remedy = "use fewer ranks or data loader workers on a host, or ask for more memory";
    } else if (report->outcome.basis == BASIS_COLLECTIVES && input->stall->kind == STALL_MISMATCH) {
        report->detail = KNOWN_ERROR_MISMATCH;
    } else if (end->known_error) {
        report->detail = end->known_error->name;
        report->remedy = end->known_error->remedy;
    } else if (has_own_error) {
        report->detail = "exception";
    }
    for (size_t rank = 0; rank < input->launch->rank_count; rank++)
        report->alike_count += rank == report->outcome.rank ||
                               outcome_is_shared_by(&report->outcome, input->launch, rank);
}

/* A rank's error often quotes the address or the token that it was refused with. */
static void mask_secrets(struct exit_report *report, const struct strv *secrets)
{
    secrets_mask_prose(&report->message, secrets);
    secrets_mask_prose(&report->text, secrets);
    if (report->advice)
        secrets_mask_prose(&report->advice, secrets);
    for (size_t i = 0; i < report->last_lines.count; i++)
        secrets_mask_prose(&report->last_lines.items[i], secrets);
}

void exit_report_create_stop(struct exit_report *report, int exit_code)
{
    *report = (struct exit_report){
        .outcome = {
            .status = OUTCOME_STOPPED, .exit_code = exit_code, .rank = NOBODY, .agent = NOBODY}};
    report->message =
        str_format("stopped by %s before the next attempt",
                   exit_code == STATUS_TIME_UP ? "the time limit"
                                               : signal_name(exit_code - STATUS_SIGNAL_BASE).text);
    report->text = str_copy(report->message);
}

void exit_report_create_absent(struct exit_report *report, const struct job *job,
                               const struct hosts *hosts, const char *const *problems)
{
    *report = (struct exit_report){.outcome = {.status = OUTCOME_FAILED,
                                               .exit_code = STATUS_OWN_FAILURE,
                                               .cause = CAUSE_HOST_LOST,
                                               .rank = NOBODY,
                                               .agent = NOBODY},
                                   .host = hosts->count ? str_copy(hosts->items->label) : NULL};
    struct buffer message = {0};
    buffer_add_text(&message, "too few hosts are fit for a restart:");
    host_groups_add_lines(&message, hosts, problems);
    report->message = buffer_take(&message);
    secrets_mask_prose(&report->message, &job->secrets);
    report->text = str_copy(report->message);
}

void exit_report_create(struct exit_report *report, struct outcome outcome,
                        const struct exit_report_input *input)
{
    *report = (struct exit_report){.outcome = outcome};
    if (outcome.agent != NOBODY)
        report->host = str_copy(input->hosts->items[outcome.agent].label);
    if (outcome.is_cut_off)
        str_replace(&report->host, str_copy(hostname_own()));
    if (outcome.status == OUTCOME_SUCCEEDED && !any_host_problem(input) &&
        find_traceback(input) == NOBODY)
        return;
    if (outcome.rank != NOBODY)
        report->devices = list_devices(input->plan, outcome.rank);
    if (shown_rank(&outcome) != NOBODY && outcome.cause != CAUSE_START &&
        outcome.cause != CAUSE_HANG)
        examine_rank(report, input);
    struct buffer message = {0};
    report->role = outcome.status == OUTCOME_FAILED ? input->role : NULL;
    if (report->role)
        buffer_printf(&message, "role %s: ", report->role);
    if (outcome.status == OUTCOME_SUCCEEDED)
        buffer_add_text(&message, "every rank succeeded, but:");
    else
        describe_cause(&message, report, input);
    report->message = buffer_take(&message);
    report->text = compose_report(report, input);
    mask_secrets(report, input->secrets ? input->secrets : &(struct strv){0});
}

void exit_report_free(struct exit_report *report)
{
    free(report->host);
    free(report->unfit_hosts);
    free(report->advice);
    free(report->devices);
    free(report->exception);
    free(report->message);
    strv_free(&report->last_lines);
    free(report->text);
    *report = (struct exit_report){0};
}
