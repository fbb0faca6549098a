#include "bench/sweep/sweep.h"

#include "base/file.h"
#include "base/interrupts.h"
#include "base/json.h"
#include "base/status.h"
#include "base/text.h"
#include "bench/report/report.h"
#include "bench/sweep/planning.h"
#include "bench/sweep/repeat.h"
#include "job/bounds.h"
#include "job/secrets.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

struct sweep_progress {
    struct pace *paces;
    size_t total;
    size_t done;
};

static bool on_interrupt(void *context, const struct interrupt *interrupt)
{
    if (interrupt->kind == INTERRUPT_STOP)
        *(int *)context = STATUS_SIGNAL_BASE + interrupt->number;
    else if (interrupt->kind == INTERRUPT_TIME_UP)
        *(int *)context = STATUS_TIME_UP;
    return true;
}

static bool is_told_to_stop(void *context)
{
    return *(int *)context != 0;
}

/* Returns 0, or the exit status if the sweep is to stop. A signal from before the pause
 * counts too. */
static int pause_for(const struct sweep_session *session, millis duration)
{
    int status = 0;
    struct interrupt_listener listener;
    interrupts_listen(&listener, on_interrupt, &status);
    loop_run(is_told_to_stop, &status, min_millis(duration, session->deadline - clock_now()));
    interrupts_stop_listening(&listener);
    return clock_now() >= session->deadline ? STATUS_TIME_UP : status;
}

static char *directory_of(struct sweep_session *session, struct turn turn)
{
    return stored_run_directory(
        session->sweep_file.directory.path,
        sweep_file_case(&session->sweep_file, &session->cases.items[turn.case_index]), turn.repeat);
}

static int take_turn(struct sweep_session *session, struct turn turn,
                     struct sweep_progress *progress, struct error *err)
{
    char *directory = directory_of(session, turn);
    char *name = sweep_file_name_case(&session->sweep_file, &session->cases.items[turn.case_index]);
    /* The console masks an alias whole, with its number. */
    if (strstr(name, MASKED_VALUE))
        str_replace(&name, str_format("case %zu, %s", turn.case_index + 1, name));
    millis left =
        schedule_time_left(progress->paces, session->cases.count, session->flags->bench.pause);
    sweep_session_say(session, "run %zu of %zu: %s, repeat %zu%s%s%s", progress->done + 1,
                      progress->total, name, turn.repeat, left == NEVER ? "" : "; about ",
                      left == NEVER ? "" : duration_round(left).text, left == NEVER ? "" : " left");
    millis began = clock_now();
    int status = repeat_run(session, turn, directory, err);
    millis spent = clock_now() - began;
    struct pace *pace = &progress->paces[turn.case_index];
    *pace = (struct pace){pace->left - 1, pace->timed + 1, pace->spent + spent};
    progress->done += status == 0 || repeat_is_done(directory);
    if (status == 0 && !session->sweep->quiet) {
        char *outcome = repeat_describe(session, directory);
        sweep_session_say(session, "  after %s, %s", duration_round(spent).text, outcome);
        free(outcome);
    }
    free(name);
    free(directory);
    return status;
}

/* Returns the turns that are still to be taken. */
static struct turn *list_turns(struct sweep_session *session, struct sweep_progress *progress)
{
    size_t total = session->cases.count * session->flags->bench.repeat;
    struct turn *turns = mem_array(total, sizeof *turns);
    *progress =
        (struct sweep_progress){mem_array(session->cases.count, sizeof(struct pace)), total, 0};
    for (size_t i = 0; i < total; i++) {
        struct turn turn = schedule_turn(i, session->cases.count);
        char *directory = directory_of(session, turn);
        bool is_done = repeat_is_done(directory);
        turns[i - progress->done] = turn;
        progress->done += is_done;
        progress->paces[turn.case_index].left += !is_done;
        free(directory);
    }
    return turns;
}

/* An earlier command may have asked for more than this one. */
static bool has_every_run(const struct sweep_file *sweep_file)
{
    const json_t *entries = json_object_get(sweep_file->record, "cases");
    bool has_all = true;
    for (size_t i = 0; i < json_array_size(entries); i++) {
        const json_t *entry = json_array_get(entries, i);
        char *last = stored_run_directory(sweep_file->directory.path, entry,
                                          (size_t)json_integer_at(entry, "repeats"));
        has_all = has_all && stored_exists(last, RUN_FILE);
        free(last);
    }
    return has_all;
}

static bool has_any_run(const struct sweep_file *sweep_file)
{
    const json_t *entries = json_object_get(sweep_file->record, "cases");
    bool has_any = false;
    for (size_t i = 0; i < json_array_size(entries); i++) {
        const json_t *entry = json_array_get(entries, i);
        size_t repeats = (size_t)json_integer_at(entry, "repeats");
        for (size_t repeat = 1; repeat <= min_size(repeats, MAX_REPEATS) && !has_any; repeat++) {
            char *directory = stored_run_directory(sweep_file->directory.path, entry, repeat);
            has_any = repeat_is_done(directory);
            free(directory);
        }
    }
    return has_any;
}

/* Also refuses a sweep whose code has changed.  Returns 0, -1 with the error set, or the exit
 * status after a stop. */
static int plan(struct sweep_session *session, struct error *err)
{
    /* No run is to get what another has left of standard input. */
    fd_reopen(STDIN_FILENO, "/dev/null", O_RDONLY);
    int status = code_watch_open(&session->code, &session->sweep_file,
                                 has_any_run(&session->sweep_file), err);
    if (status == 0)
        status = sweep_session_reserve(session, err);
    return status ? status : planning_plan_cases(session, err);
}

static int save(struct sweep_session *session, bool is_finished, struct error *err)
{
    json_object_set_new(session->sweep_file.record, "finished", json_boolean(is_finished));
    return sweep_file_save(&session->sweep_file, session->sweep, session->flags, err);
}

static int take_turns(struct sweep_session *session, const struct turn *turns,
                      struct sweep_progress *progress, struct error *err)
{
    size_t count = progress->total - progress->done;
    int status = plan(session, err);
    if (session->code.has_runs)
        sweep_file_note_resumption(&session->sweep_file);
    if (status || save(session, false, err) < 0)
        return status ? status : -1;
    sweep_session_say(session, "%s %zu case%s, %zu run%s, in %s",
                      progress->done ? "resuming" : "sweeping", session->cases.count,
                      text_plural(session->cases.count), progress->total,
                      text_plural(progress->total), session->sweep_file.directory.path);
    for (size_t i = 0; i < count && status == 0; i++) {
        status = pause_for(session, i ? session->flags->bench.pause : 0);
        if (status == 0)
            status = sweep_session_check_unchanged(
                session,
                sweep_file_case(&session->sweep_file, &session->cases.items[turns[i].case_index]),
                err);
        if (status == 0)
            status = take_turn(session, turns[i], progress, err);
    }
    if (status > 0)
        error_set(err,
                  "the sweep was stopped after %zu of %zu runs; the same command resumes it, and "
                  "'rankrun report %s' shows what there is",
                  progress->done, progress->total, session->sweep_file.directory.path);
    return status;
}

static int report(const struct sweep_session *session, struct buffer *result, struct error *err)
{
    struct report_flags flags = session->flags->report;
    struct strv paths = {0};
    size_t failed = 0;
    const char *directory = session->sweep_file.directory.path;
    flags.outputs = (struct strv){0};
    strv_printf(&flags.outputs, "%s/" REPORT_FILE, directory);
    strv_add_all(&flags.outputs, &session->flags->report.outputs);
    strv_add(&paths, directory);
    int status = report_make(session->sweep, &flags, &paths, result, &failed, err);
    if (status == 0 || status == 1)
        sweep_session_say(session, "the report is in %s", flags.outputs.items[0]);
    if (status == STATUS_OWN_FAILURE)
        error_extend(err, "%s; the runs are kept, so 'rankrun report %s' can read them another way",
                     err->text, directory);
    if (status == 0 && failed) {
        error_set(err, "%zu run%s failed, or gave no figure", failed, text_plural(failed));
        status = 1;
    }
    strv_free(&paths);
    strv_free(&flags.outputs);
    return status;
}

static void mask_error(const struct sweep_session *session, struct error *err)
{
    char *text = str_copy(err->text);
    secrets_mask_prose(&text, &session->secrets);
    error_set(err, "%s", text);
    free(text);
}

int sweep_run(const struct job *sweep, const struct command_flags *flags, const struct strv *words,
              struct buffer *result, struct error *err)
{
    if (report_check(sweep, &flags->report, err) < 0)
        return -1;
    struct sweep_session session;
    struct sweep_progress progress = {0};
    int status = sweep_session_open(&session, sweep, flags, words, err);
    struct turn *turns = status == 0 ? list_turns(&session, &progress) : NULL;
    if (status == 0 && progress.done < progress.total) {
        status = take_turns(&session, turns, &progress, err);
    } else if (status == 0) {
        /* Planning refuses changed code, for which the old figures must not pass. That check alone
         * is not worth a wait in Slurm's queue. */
        status = run_spec_wants_allocation(&session.widest) ? 0 : plan(&session, err);
        if (status == 0)
            sweep_session_say(&session, "the runs that are asked for are in %s already",
                              session.sweep_file.directory.path);
    }
    if (status == 0)
        status = save(&session, has_every_run(&session.sweep_file), err) < 0
                     ? -1
                     : report(&session, result, err);
    free(turns);
    free(progress.paces);
    if (status)
        mask_error(&session, err);
    sweep_session_close(&session);
    return status;
}

static int submit_sweep(struct submission *submission, const struct job *job,
                        const struct strv *words, struct error *err)
{
    if (submission_plan(submission, job, err) < 0 ||
        submission_make_directory(submission, job, err) < 0)
        return -1;
    int result = submission_queue(submission, job, words, err);
    if (result < 0)
        submission_discard(submission);
    return result;
}

int sweep_submit(struct submission *submission, const struct job *sweep,
                 const struct command_flags *flags, struct strv *words, struct error *err)
{
    *submission = (struct submission){0};
    if (report_check(sweep, &flags->report, err) < 0)
        return -1;
    struct sweep_session session;
    int result = sweep_session_open(&session, sweep, flags, words, err);
    if (result == 0) {
        char *directory = str_copy(session.sweep_file.directory.path);
        sweep_file_close(&session.sweep_file);
        session.widest.verb = sweep->verb;
        session.widest.run_id = sweep->run_id;
        session.widest.run_dir = directory;
        result = submit_sweep(submission, &session.widest, words, err);
        free(directory);
    }
    if (result < 0)
        mask_error(&session, err);
    sweep_session_close(&session);
    return result;
}
