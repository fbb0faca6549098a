#include "runs/registry.h"

#include "base/file.h"
#include "base/hostname.h"
#include "base/json.h"
#include "base/text.h"
#include "store/run_dir.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#define PING_PATIENCE (3 * SECOND)
#define BETWEEN_REFRESHES ((millis)50)
enum { MOST_NAMED = 6 };

/* An array's own record stays as it was submitted. */
static const char *sum_up_tasks(struct known_run *run)
{
    json_int_t missing = 1;
    json_int_t succeeded = 0;
    DIR *listing = opendir(run->directory);
    for (const struct dirent *entry;
         listing && run->record->exit_code <= 0 && (entry = readdir(listing));) {
        char *path = path_join(run->directory, entry->d_name);
        struct stored_run *task = text_starts_with(entry->d_name, "task-")
                                      ? stored_run_load(path, false, &(struct error){0})
                                      : NULL;
        if (task) {
            succeeded += task->status == STORED_SUCCEEDED;
            missing = json_integer_at(task->slurm, "task_count") - succeeded;
            run->record->exit_code = task->status == STORED_FAILED ? task->exit_code : -1;
        }
        stored_run_destroy(task);
        free(path);
    }
    if (listing)
        closedir(listing);
    if (run->record->exit_code > 0)
        return "failed";
    return missing > 0 ? STATUS_DEAD : "succeeded";
}

/* A job that does not see the run directory leaves the record as it was submitted. */
static const char *judge_unstarted(struct known_run *run)
{
    const struct run_jobs *jobs = &run->jobs;
    bool is_being_submitted = !jobs->first_id && !json_object_get(run->record->slurm, "job_id") &&
                              registry_age(run->record->started) < 10 * MINUTE;
    if (!jobs->is_known || run_jobs_any(jobs) || is_being_submitted)
        return STATUS_QUEUED;
    if (json_is_true(json_object_get(run->record->slurm, "is_array")))
        return sum_up_tasks(run);

    return text_equal(jobs->last_state, "COMPLETED") && !run->record->attempts ? "succeeded"
                                                                               : STATUS_DEAD;
}

/* Corrects the status by what Slurm has said. */
static void consider_jobs(struct known_run *run)
{
    const struct run_jobs *jobs = &run->jobs;
    if (run->record->status == STORED_QUEUED)
        run->status = judge_unstarted(run);
    else if (registry_has_ended(run) && jobs->is_requeued &&
             !path_exists_in(run->directory, RUN_DIR_STOP))
        run->status = STATUS_QUEUED;
    else if (!registry_has_ended(run) && !registry_is_running(run) && jobs->is_known &&
             !jobs->running.count)
        run->status = jobs->waiting.count ? STATUS_QUEUED
                                          : (jobs->is_completing ? STATUS_SILENT : STATUS_DEAD);
}

static bool is_same_state(const struct stored_run *a, const struct stored_run *b)
{
    return a->status == b->status && a->attempts == b->attempts &&
           a->failure_count == b->failure_count && a->ended == b->ended;
}

/* The lock is tried before the record is read. So a run that ends in between shows its last record,
 * and is not taken for dead. A run whose directory has been deleted keeps the record read last. */
static bool read_run(struct known_run *run)
{
    bool is_held = run_dir_is_held(run->directory);
    struct stored_run *record = stored_run_load(run->directory, false, &(struct error){0});
    bool is_read = record && *record->run_id;
    if (is_read && run->record && !is_same_state(record, run->record)) {
        run_jobs_free(&run->jobs);
        /* Only a live rankrun writes a record that says "running". */
        run->is_known_by_asking = true;
    }
    stored_run_destroy(is_read ? run->record : record);
    run->record = is_read ? record : run->record;
    if (!run->record)
        return false;
    run->host = run->record->controller_host;
    run->pid = run->record->controller_pid;
    run->status = run->record->status_word;
    bool is_here = text_equal(run->host, hostname_own());
    run->is_known_by_asking = run->is_known_by_asking && is_read && !(is_here && is_held);
    if (run->record->status == STORED_RUNNING && !is_held && !run->is_known_by_asking)
        run->status = is_read && is_here ? STATUS_DEAD : STATUS_SILENT;
    consider_jobs(run);
    return is_read;
}

/* A job that has ended may have been requeued since. Slurm forgets a job after minutes, but a
 * requeued one may wait for days. */
static void ask_slurm(struct known_run *runs, size_t count)
{
    struct queue_view view = {0};
    for (struct known_run *run = runs; run < runs + count; run++) {
        run->is_known_by_asking = false;
        bool is_old = registry_has_ended(run) && registry_age(run->record->ended) > 30 * DAY;
        if (!run->record->slurm || is_old)
            continue;
        run_jobs_find(&run->jobs, &view, run->directory, run->record);
        read_run(run);
    }
    queue_view_free(&view);
}

/* A lock may not show on another host, nor on a file system without locks. */
static void ask_doubtful_runs(struct known_run *runs, size_t count)
{
    struct control_request *requests = mem_array(count, sizeof *requests);
    struct known_run **asked = mem_array(count, sizeof(struct known_run *));
    size_t asked_count = 0;
    ask_slurm(runs, count);
    for (struct known_run *run = runs; run < runs + count; run++) {
        bool may_be_here = text_equal(run->status, STATUS_DEAD) && !run->jobs.is_known &&
                           run->pid > 0 && getpgid(run->pid) >= 0;
        if (text_equal(run->status, STATUS_SILENT) || may_be_here) {
            requests[asked_count] = control_request_create(run->directory, ASK_PING);
            asked[asked_count++] = run;
        }
    }
    control_requests_exchange(requests, asked_count, PING_PATIENCE);
    for (size_t i = 0; i < asked_count; i++) {
        asked[i]->is_known_by_asking = requests[i].state == CONTROL_REQUEST_ANSWERED;
        read_run(asked[i]);
        control_request_free(&requests[i]);
    }
    free(asked);
    free(requests);
}

void registry_refresh(struct known_run *run, bool may_ask)
{
    run->is_known_by_asking = run->is_known_by_asking && !may_ask;
    read_run(run);
    if (may_ask)
        ask_doubtful_runs(run, 1);
}

void registry_exchange(struct known_run *run, struct control_request *request, millis patience)
{
    for (millis end = clock_now() + patience;
         request->state <= CONTROL_REQUEST_SENT && registry_is_running(run) && clock_now() < end;
         registry_refresh(run, false))
        control_requests_exchange(request, 1, BETWEEN_REFRESHES);
}

json_t *registry_ask(struct known_run *run, const char *question, const char *body, millis patience)
{
    struct control_request request = control_request_create(run->directory, question);
    request.body = body;
    registry_exchange(run, &request, patience);
    json_t *answer = json_loads(buffer_text(&request.answer), 0, NULL);
    control_request_free(&request);
    return answer;
}

bool registry_is_running(const struct known_run *run)
{
    return text_equal(run->status, "running");
}

/* Slurm takes minutes to notice a dead node, and may then requeue the job. */
bool registry_is_live(const struct known_run *run)
{
    return registry_is_running(run) || text_equal(run->status, STATUS_QUEUED) ||
           (text_equal(run->status, STATUS_SILENT) &&
            (run_jobs_any(&run->jobs) || run->jobs.problem));
}

char *registry_explain_end(const struct known_run *run)
{
    const struct run_jobs *jobs = &run->jobs;
    const char *id = json_text_at(run->record->slurm, "job_id");
    if (registry_has_ended(run) || !text_equal(run->status, STATUS_DEAD) || !jobs->is_known)
        return str_copy(run->record->cause);
    if (!*id && jobs->first_id && text_equal(jobs->last_state, "CANCELLED"))
        return str_format("Slurm job %s was CANCELLED before it started a rank", jobs->first_id);
    return str_format(
        "Slurm job %s has left the queue%s%s, and recorded no end; see its output file",
        *id || !jobs->first_id ? id : jobs->first_id, jobs->last_state ? " as " : "",
        jobs->last_state ? jobs->last_state : "");
}

bool registry_has_ended(const struct known_run *run)
{
    return stored_run_has_ended(run->record);
}

static bool add_run(struct known_runs *runs, const char *directory)
{
    struct known_run run = {.directory = realpath(directory, NULL)};
    /* A starting run has no record yet. Trying its lock now could make it fail to take
     * that lock. */
    char *record = run.directory ? run_dir_record_path(run.directory) : NULL;
    bool is_run = record && path_is_file(record) && read_run(&run);
    free(record);
    if (!is_run) {
        free(run.directory);
        return false;
    }
    runs->items = mem_grow(runs->items, runs->count, sizeof run);
    runs->items[runs->count++] = run;
    return true;
}

static void free_run(struct known_run *run)
{
    free(run->directory);
    stored_run_destroy(run->record);
    run_jobs_free(&run->jobs);
}

static int oldest_first(const void *left, const void *right)
{
    return strcmp(((const struct known_run *)left)->record->started_text,
                  ((const struct known_run *)right)->record->started_text);
}

static bool fits(const char *id, const char *word)
{
    return !word || text_starts_with(id, word) || text_ends_with(id, word);
}

static void list_runs(struct known_runs *runs, const char *word)
{
    char *home = run_dir_usual_place("");
    DIR *listing = home ? opendir(home) : NULL;
    for (struct dirent *entry; listing && (entry = readdir(listing));) {
        char *path = path_join(home, entry->d_name);
        /* A linked directory may have been given to another run since. */
        if (*entry->d_name != '.' && fits(entry->d_name, word) && add_run(runs, path) &&
            !text_equal(runs->items[runs->count - 1].record->run_id, entry->d_name))
            free_run(&runs->items[--runs->count]);
        free(path);
    }
    if (listing)
        closedir(listing);
    free(home);
    if (runs->count)
        qsort(runs->items, runs->count, sizeof *runs->items, oldest_first);
}

void registry_list(struct known_runs *runs)
{
    *runs = (struct known_runs){0};
    list_runs(runs, NULL);
    ask_doubtful_runs(runs->items, runs->count);
}

/* If no run is live, keeps the latest run if that is dead: its ranks may still be saving. */
static void keep_live(struct known_runs *runs)
{
    size_t kept = 0;
    for (size_t i = 0; i < runs->count; i++) {
        bool is_last_resort = kept == 0 && i + 1 == runs->count;
        if (registry_is_live(&runs->items[i]) ||
            (is_last_resort && text_equal(runs->items[i].status, STATUS_DEAD)))
            runs->items[kept++] = runs->items[i];
        else
            free_run(&runs->items[i]);
    }
    runs->count = kept;
}

/* Keeps all if `chosen` is none of them. */
static void keep_one(struct known_runs *runs, size_t chosen)
{
    if (chosen >= runs->count)
        return;
    for (size_t i = 0; i < runs->count; i++)
        if (i != chosen)
            free_run(&runs->items[i]);
    runs->items[0] = runs->items[chosen];
    runs->count = 1;
}

/* A whole id may be the beginning of others, as ID-task-1 is of ID-task-10. */
static size_t find_exactly(const struct known_runs *runs, const char *id)
{
    size_t i = 0;
    while (i < runs->count && !text_equal(runs->items[i].record->run_id, id))
        i++;
    return i;
}

static bool has_job(const struct known_run *run, const char *id)
{
    const json_t *jobs = json_object_get(run->record->slurm, "jobs");
    char *first = run->record->slurm ? run_jobs_read_first_id(run->directory) : NULL;
    bool has = text_equal(first, id);
    for (size_t i = 0; i < json_array_size(jobs); i++)
        has = has || text_equal(json_string_value(json_array_get(jobs, i)), id);
    free(first);
    return has;
}

/* Lists the runs of that name or Slurm job. An array's tasks are left to their own ids. */
static void list_named(struct known_runs *runs, const char *word)
{
    size_t kept = 0;
    list_runs(runs, NULL);
    for (size_t i = 0; i < runs->count; i++) {
        struct known_run *run = &runs->items[i];
        bool is_task = kept && path_inside(run->directory, runs->items[kept - 1].directory);
        if (!is_task && (text_equal(run->record->name, word) || has_job(run, word)))
            runs->items[kept++] = *run;
        else
            free_run(run);
    }
    runs->count = kept;
}

/* Lists the task that Slurm calls JOB_TASK. */
static void list_task(struct known_runs *runs, const char *word)
{
    const char *mark = strchr(word, '_');
    if (!mark || word[strspn(word, "0123456789_")])
        return;
    struct known_runs arrays = {0};
    char *id = str_slice(word, (size_t)(mark - word));
    list_named(&arrays, id);
    for (size_t i = 0; i < arrays.count; i++) {
        char *path = str_format("%s/task-%s", arrays.items[i].directory, mark + 1);
        add_run(runs, path);
        free(path);
    }
    free(id);
    registry_free(&arrays);
}

/* A name is used again and again, so it means the live run, or else the latest. */
static void choose_among_named(struct known_runs *runs)
{
    bool is_any_live = false;
    for (size_t i = 0; i < runs->count; i++)
        is_any_live = is_any_live || registry_is_live(&runs->items[i]);
    if (is_any_live)
        keep_live(runs);
    else
        keep_one(runs, runs->count - 1);
}

static int refuse_to_guess(const struct known_runs *runs, struct error *err)
{
    struct buffer list = {0};
    for (size_t i = runs->count - min_size(runs->count, MOST_NAMED); i < runs->count; i++)
        buffer_printf(&list, "\n  %s  %.80s", runs->items[i].record->run_id,
                      runs->items[i].record->command);
    error_set(err, "that could be any of %zu runs; name one by its id, or by the end of that:%s",
              runs->count, buffer_text(&list));
    buffer_free(&list);
    return -1;
}

int registry_find(const struct strv *operands, bool must_be_sure, struct known_runs *runs,
                  struct error *err)
{
    *runs = (struct known_runs){0};
    const char *word = operands->count ? operands->items[0] : NULL;
    if (operands->count > 1 || text_equal(word, ""))
        return fail(err, "expected one run, by its id or its directory; 'rankrun ps' lists them");
    bool wants_latest = word ? text_equal(word, "latest") : !must_be_sure;
    bool is_named = false;
    if (word && !wants_latest && !add_run(runs, word)) {
        list_named(runs, word);
        list_task(runs, word);
        is_named = runs->count > 0;
    }
    if (runs->count == 0)
        list_runs(runs, wants_latest ? NULL : word);
    keep_one(runs, wants_latest ? runs->count - 1 : find_exactly(runs, word));
    ask_doubtful_runs(runs->items, runs->count);
    if (!word && must_be_sure)
        keep_live(runs);
    if (is_named)
        choose_among_named(runs);
    if (runs->count == 0 && word && path_is_directory(word))
        return fail(err,
                    "%.200s has no " RUN_FILE
                    " that can be read; its rank-N.log files, if any, are plain text",
                    word);
    if (runs->count == 0 && word && !wants_latest)
        return fail(err, "there is no run '%.200s'; 'rankrun ps' lists them", word);
    if (runs->count == 0)
        return fail(err, "there is no %srun; name its directory if it is elsewhere",
                    must_be_sure ? "live " : "");
    return runs->count > 1 ? refuse_to_guess(runs, err) : 0;
}

void registry_free(struct known_runs *runs)
{
    for (size_t i = 0; i < runs->count; i++)
        free_run(&runs->items[i]);
    free(runs->items);
}

millis registry_age(time_t then)
{
    return then ? (time(NULL) - then) * SECOND : 0;
}
