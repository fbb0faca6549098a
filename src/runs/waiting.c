#include "runs/waiting.h"

#include "base/file.h"
#include "base/interrupts.h"
#include "base/json.h"
#include "base/loop.h"
#include "base/signals.h"
#include "base/status.h"
#include "base/text.h"
#include "output/events.h"
#include "runs/registry.h"
#include "runs/stopping.h"
#include "store/run_dir.h"

#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

/* The record is read often, and Slurm is asked seldom. */
enum {
    POLL_MS = 100,
    POLLS_BETWEEN_ASKING = 300,
    POLLS_BEFORE_FIRST_ASKING = 30,
    LONGEST_LOG = 1 << 20
};

/* Ranks that are told to stop may save and exit with 0. A script that waits for the run must not
 * conclude that the training is done. */
int waiting_status(const struct known_run *run, struct error *err)
{
    if (text_equal(run->status, "stopped") && run->record->exit_code <= 0) {
        error_set(err, "the run was stopped before it was done");
        return STATUS_SIGNAL_BASE + SIGTERM;
    }
    char *cause = registry_explain_end(run);
    int status = text_equal(run->status, "succeeded") ? 0 : run->record->exit_code;

    error_set(err, "%s",
              *cause || status >= 0
                  ? cause
                  : "the run has no end on record, and its rankrun does not answer");
    free(cause);
    return status;
}

int waiting_wait(const struct job *job, const struct command_flags *flags, struct buffer *result,
                 struct error *err)
{
    (void)flags;
    struct known_runs runs;
    int status = registry_find(&job->command, false, &runs, err);
    struct known_run *run = runs.items;
    for (unsigned polls = 1; status == 0 && registry_is_live(run); polls++) {
        poll(NULL, 0, POLL_MS);
        registry_refresh(run, polls % POLLS_BETWEEN_ASKING == 0);
    }
    if (status == 0) {
        status = waiting_status(run, err);
        if (job->json)
            json_append(result, json_pack("{s:i, s:s, s:s, s:o?}", "format", JSON_FORMAT, "run_id",
                                          run->record->run_id, "status", run->status, "exit_code",
                                          status < 0 ? NULL : json_integer(status)));
        buffer_add_text(result, job->json ? "\n" : "");
    }
    registry_free(&runs);
    return status;
}

static bool keep_interrupt(void *context, const struct interrupt *interrupt)
{
    if (interrupt->kind == INTERRUPT_STOP)
        *(int *)context = interrupt->number;
    return true;
}

/* Copies the controller's log to standard error. Returns whether the log had any text. */
static bool print_own_log(const char *directory)
{
    struct buffer words = {0};
    char *path = path_join(directory, RUN_DIR_OWN_LOG);
    file_read(path, LONGEST_LOG, &words);
    bool has_any = fd_write_all(STDERR_FILENO, words.data, words.length) > 0;
    buffer_free(&words);
    free(path);
    return has_any;
}

static void follow_queue(struct known_run *run, const int *stop_signal)
{
    char *told = NULL;
    for (unsigned polls = 1; registry_is_live(run) && run->record->attempts == 0 && !*stop_signal;
         polls++) {
        loop_run(NULL, NULL, POLL_MS);
        bool asks = polls % POLLS_BETWEEN_ASKING == POLLS_BEFORE_FIRST_ASKING;
        registry_refresh(run, asks);
        if (asks && run->jobs.reason && !text_equal(run->jobs.reason, told)) {
            note(LEVEL_NEWS, "%s", run->jobs.reason);
            str_replace(&told, str_copy(run->jobs.reason));
        }
    }
    free(told);
}

int waiting_await_start(const char *directory, struct error *err)
{
    struct job named = {.quiet = true};
    struct known_runs runs;
    struct interrupt_listener listener;
    int stop_signal = 0;
    strv_add(&named.command, directory);
    interrupts_listen(&listener, keep_interrupt, &stop_signal);
    int status = registry_find(&named.command, false, &runs, err);
    if (status == 0)
        follow_queue(runs.items, &stop_signal);
    if (status == 0 && stop_signal) {
        status =
            stopping_stop(&named, NULL, &(struct buffer){0}, err) < 0
                ? -1
                : fail_stopped(stop_signal, err, "stopped by %s while waiting for an allocation",
                               signal_name(stop_signal).text);
    } else if (status == 0) {
        bool has_spoken = print_own_log(directory);
        status = runs.items->record->attempts ? 0 : waiting_status(runs.items, err);
        if (status > 0 && !has_spoken)
            note(LEVEL_ERROR, "%s", err->text);
    }
    interrupts_stop_listening(&listener);
    registry_free(&runs);
    strv_free(&named.command);
    return status;
}
