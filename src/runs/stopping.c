#include "runs/stopping.h"

#include "base/file.h"
#include "base/hostname.h"
#include "base/json.h"
#include "base/status.h"
#include "base/text.h"
#include "job/ranges.h"
#include "output/events.h"
#include "output/notes.h"
#include "runs/orphans.h"
#include "runs/registry.h"
#include "store/control_files.h"
#include "store/record_update.h"
#include "store/run_dir.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#define ANSWER_PATIENCE (10 * SECOND)
enum {
    POLL_MS = 20,
    POLLS_BETWEEN_ASKING = 1500,
    FIRST_SLURM_PAUSE_MS = 250,
    LONGEST_SLURM_PAUSE_MS = 8000
};

/* A process id may have been reused, so the process must have the run's directory open. */
static bool signal_here(const struct known_run *run)
{
    enum { LOWEST_FDS = 64 };
    bool is_its = false;
    for (int fd = 0; fd < LOWEST_FDS && !is_its && text_equal(run->host, hostname_own()); fd++) {
        char *link = str_format("/proc/%d/fd/%d", run->pid, fd);
        str_replace(&link, realpath(link, NULL));
        is_its = text_equal(link, run->directory);
        free(link);
    }
    return is_its && kill(run->pid, SIGTERM) == 0;
}

static int ask_to_stop(struct known_run *run, struct error *err)
{
    struct control_request request = control_request_create(run->directory, ASK_STOP);
    registry_exchange(run, &request, ANSWER_PATIENCE);
    /* On a full disk the controller takes the request, but cannot answer. */
    char *path = path_join(request.box, request.name);
    bool was_taken = request.state == CONTROL_REQUEST_ANSWERED ||
                     (request.state == CONTROL_REQUEST_SENT && !path_exists(path));
    bool was_heard = was_taken || !registry_is_running(run) || (request.error && signal_here(run));
    const char *why = request.error ? strerror(request.error) : "it may be suspended";
    free(path);
    control_request_free(&request);
    return was_heard ? 0
                     : fail(err, "cannot reach its rankrun (%s); send SIGTERM to process %d on %s",
                            why, run->pid, run->host);
}

static int await_orphans(const struct job *job, const struct known_run *run, struct error *err)
{
    struct strv unseen = {0};
    orphans_await(run, !job->quiet, &unseen);
    char *hosts = ranges_fold(&unseen);
    int result = unseen.count
                     ? fail(err,
                            "its rankrun was killed, and stop cannot wait for the ranks on %.200s, "
                            "as nothing from there has reached the run directory; they end within "
                            "--grace of that kill",
                            hosts)
                     : 0;
    free(hosts);
    strv_free(&unseen);
    return result;
}

static bool owns_jobs(const struct known_run *run)
{
    return json_is_true(json_object_get(run->record->slurm, "is_own"));
}

/* A Slurm job that the user has submitted may have other work to do. So such a job is cancelled
 * only while it waits after a requeue. */
static int cancel_jobs(const struct known_run *run, bool with_running, struct error *err)
{
    struct strv env = {0};
    struct strv ids = {0};
    strv_add_array(&env, environ);
    strv_add_all(&ids, &run->jobs.waiting);
    if (with_running && owns_jobs(run))
        strv_add_all(&ids, &run->jobs.running);
    int result = slurm_cancel(&env, &ids, err) < 0
                     ? fail_within(err,
                                   "the run will start no more ranks, but its Slurm job %s could "
                                   "not be cancelled: %s; try again",
                                   ids.items[0], err->text)
                     : 0;
    strv_free(&ids);
    strv_free(&env);
    return result;
}

static void forbid_further_jobs(const struct known_run *run)
{
    char *path = path_join(run->directory, RUN_DIR_STOP);
    int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, PRIVATE_FILE);
    if (fd < 0)
        note(LEVEL_WARNING,
             "cannot create %s: %s; a job of the run may still start ranks until it is cancelled",
             path, strerror(errno));
    fd_close(&fd);
    free(path);
}

/* A job that has recorded its end exits by itself in a moment. One that Slurm is ending may never
 * leave the queue, if its node is dead. */
static int clear_queue(struct known_run *run, struct error *err)
{
    for (int pause = FIRST_SLURM_PAUSE_MS;;
         pause = (int)min_millis((millis)2 * pause, LONGEST_SLURM_PAUSE_MS)) {
        registry_refresh(run, true);
        if (run->record->status == STORED_QUEUED && !run->jobs.is_known && !run->jobs.problem)
            return fail(err, "the run will start no rank, but its job is in the queue of a Slurm "
                             "that this machine cannot ask; run stop on that cluster");
        if (run->jobs.problem)
            return registry_has_ended(run)
                       ? 0
                       : fail(err,
                              "the run will start no more ranks, but Slurm does not answer: %s; "
                              "run stop again to cancel its job",
                              run->jobs.problem);
        bool is_left = run->jobs.waiting.count || (owns_jobs(run) && run->jobs.running.count);
        if (!is_left && !registry_is_running(run))
            return 0;
        /* A job whose run has ended is given some time to end by itself. */
        bool has_had_time = pause == LONGEST_SLURM_PAUSE_MS;
        if (cancel_jobs(run, !registry_has_ended(run) || has_had_time, err) < 0)
            return -1;
        poll(NULL, 0, pause);
    }
}

static int end_run(struct known_run *run, struct error *err)
{
    bool has_jobs = run->record->slurm && (registry_is_live(run) || run_jobs_any(&run->jobs));
    if (has_jobs)
        forbid_further_jobs(run);
    bool is_heard = registry_is_running(run) && ask_to_stop(run, err) == 0;
    if (registry_is_running(run) && !is_heard && !(owns_jobs(run) && run->jobs.running.count))
        return -1;
    for (unsigned polls = 1; is_heard && registry_is_running(run); polls++) {
        poll(NULL, 0, POLL_MS);
        registry_refresh(run, polls % POLLS_BETWEEN_ASKING == 0);
    }
    if (!has_jobs)
        return 0;
    if (clear_queue(run, err) < 0)
        return -1;
    if (run->record->status == STORED_QUEUED || (run->jobs.is_known && !run->jobs.running.count))
        record_update_end(run->directory, (struct record_end){NULL, "stopped by 'rankrun stop'",
                                                              STATUS_SIGNAL_BASE + SIGTERM, NULL});
    registry_refresh(run, false);
    return 0;
}

static int stop_run(const struct job *job, struct known_run *run, struct buffer *result,
                    struct error *err)
{
    bool was_live = registry_is_live(run);
    if (end_run(run, err) < 0)
        return -1;
    if (text_equal(run->status, STATUS_SILENT))
        return fail(err,
                    "its rankrun on %s does not answer; if that has died, the ranks have ended too",
                    run->host);
    if (text_equal(run->status, STATUS_DEAD) && await_orphans(job, run, err) < 0)
        return -1;
    const char *id = run->record->run_id;
    if (job->json)
        json_append(
            result,
            json_pack("{s:i, s:s, s:s, s:o?}", "format", JSON_FORMAT, "run_id", id, "status",
                      run->status, "exit_code",
                      run->record->exit_code < 0 ? NULL : json_integer(run->record->exit_code)));
    else if (!job->quiet)
        buffer_printf(result, "Run %s %s: %s", id, was_live ? "has ended" : "had ended already",
                      run->status);
    if (result->length)
        buffer_add_text(result, "\n");
    return 0;
}

int stopping_stop(const struct job *job, const struct command_flags *flags, struct buffer *result,
                  struct error *err)
{
    (void)flags;
    struct known_runs runs;
    int status = registry_find(&job->command, true, &runs, err) < 0
                     ? -1
                     : stop_run(job, runs.items, result, err);
    registry_free(&runs);
    return status;
}
