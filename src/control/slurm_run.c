#include "control/slurm_run.h"

#include "base/digest.h"
#include "base/env.h"
#include "base/file.h"
#include "base/interrupts.h"
#include "base/json.h"
#include "base/status.h"
#include "base/text.h"
#include "control/allocation_progress.h"
#include "control/successor.h"
#include "engine/slurm/job_state.h"
#include "engine/slurm/queue.h"
#include "job/secrets.h"
#include "output/events.h"
#include "store/record_update.h"
#include "store/run_dir.h"

#include <dirent.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

enum { MOST_AVOIDED = 32 };

static json_int_t own_restart_count(void)
{
    const char *count = getenv("SLURM_RESTART_COUNT");
    return count ? strtol(count, NULL, 10) : 0;
}

/* A batch script may run rankrun several times. */
static char *digest_command_line(const struct strv *words)
{
    struct strv masked = {0};
    secrets_mask_arguments(&masked, words);
    char *here = get_current_dir_name();
    strv_add(&masked, here ? here : "");
    free(here);
    char *line = text_command_line(&masked);
    str_replace(&line, str_format("%llx", (unsigned long long)digest_bytes(line, strlen(line))));
    strv_free(&masked);
    return line;
}

static bool is_from_before_requeue(const struct stored_run *record)
{
    const char *cluster = getenv("SLURM_CLUSTER_NAME");
    return record && text_equal(json_text_at(record->slurm, "job_id"), getenv("SLURM_JOB_ID")) &&
           text_equal(json_text_at(record->slurm, "cluster"), cluster ? cluster : "") &&
           json_integer_at(record->slurm, "restart_count") < own_restart_count();
}

/* Two equal command lines may start at once. */
static bool claim_for_restart(const char *directory)
{
    char *path = str_format("%s/" RUN_DIR_OWN_PREFIX "restart-%lld", directory,
                            (long long)own_restart_count());
    int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, PRIVATE_FILE);
    bool is_claimed = fd >= 0;
    fd_close(&fd);
    free(path);
    return is_claimed;
}

char *slurm_run_find_requeued(const struct strv *typed_words)
{
    if (own_restart_count() == 0)
        return NULL;
    char *home = run_dir_usual_place("");
    char *digest = digest_command_line(typed_words);
    char *found = NULL;
    struct dirent **entries = NULL;
    int count = home ? scandir(home, &entries, NULL, alphasort) : 0;
    for (int i = 0; i < count; i++) {
        char *path = path_join(home, entries[i]->d_name);
        struct stored_run *record = found ? NULL : stored_run_load(path, false, &(struct error){0});
        if (is_from_before_requeue(record) &&
            text_equal(json_text_at(record->slurm, "command_digest"), digest) &&
            claim_for_restart(path))
            found = str_copy(record->run_id);
        stored_run_destroy(record);
        free(path);
        free(entries[i]);
    }
    free(entries);
    free(digest);
    free(home);
    return found;
}

static void load_earlier(struct slurm_run *run)
{
    const struct job *job = run->job;
    char *directory =
        job->is_submitted ? run_dir_of_submission(job->run_dir) : str_copy_or_null(job->run_dir);
    directory = directory ? directory : run_dir_usual_place(job->run_id);
    struct stored_run *record = directory && (job->is_submitted || own_restart_count())
                                    ? stored_run_load(directory, true, &(struct error){0})
                                    : NULL;
    if (record && (job->is_submitted ? text_equal(record->run_id, job->run_id)
                                     : is_from_before_requeue(record))) {
        run->earlier = record;
        run->state = json_deep_copy(record->slurm);
    } else {
        stored_run_destroy(record);
    }
    run->directory = run->earlier || job->is_submitted ? str_copy_or_null(directory) : NULL;
    free(directory);
}

static void add_as_newest(json_t *state, const char *key, const char *text, size_t most)
{
    if (!json_object_get(state, key))
        json_object_set_new(state, key, json_array());
    json_t *list = json_object_get(state, key);
    for (size_t i = 0; i < json_array_size(list); i++)
        if (text_equal(json_string_value(json_array_get(list, i)), text))
            json_array_remove(list, i);
    json_array_append_new(list, json_text(text));
    if (json_array_size(list) > most)
        json_array_remove(list, 0);
}

static void avoid_hosts(const struct slurm_run *run, const struct strv *hosts)
{
    for (size_t i = 0; i < hosts->count; i++)
        add_as_newest(run->state, "avoided_hosts", hosts->items[i], MOST_AVOIDED);
}

void slurm_run_note_allocation(struct slurm_run *run, const struct strv *env, bool is_own)
{
    const char *id = env_get(env, "SLURM_JOB_ID");
    if (!id)
        return;
    char *digest = digest_command_line(&run->job->typed_words);
    run->state = run->state ? run->state : json_object();
    bool is_new = !text_equal(json_text_at(run->state, "job_id"), id);
    json_t *facts =
        json_pack("{s:o, s:o, s:o, s:o, s:I, s:I, s:b, s:s}", "job_id", json_text(id), "job_name",
                  json_text(env_text(env, "SLURM_JOB_NAME")), "cluster",
                  json_text(env_text(env, "SLURM_CLUSTER_NAME")), "nodes",
                  json_text(env_get(env, "SLURM_JOB_NODELIST")), "task_count",
                  (json_int_t)env_number(env, "SLURM_ARRAY_TASK_COUNT"), "restart_count",
                  own_restart_count(), "is_own", is_own, "command_digest", digest);
    json_object_update(run->state, facts);
    if (is_new)
        add_as_newest(run->state, "jobs", id, SIZE_MAX);
    json_decref(facts);
    free(digest);
}

static bool is_stop_wanted(const struct slurm_run *run)
{
    return run->directory && path_exists_in(run->directory, RUN_DIR_STOP);
}

static bool is_sibling(const struct slurm_run *run, const struct slurm_job *job)
{
    char *script = path_join(run->directory, RUN_DIR_SCRIPT);
    bool is = text_equal(job->script, script) && !text_equal(job->id, run->job_id);
    free(script);
    return is;
}

/* sbatch may have queued a successor without printing its id. */
static void cancel_successors(struct slurm_run *run)
{
    struct slurm_queue queue;
    struct strv ids = {0};
    struct error err;
    slurm_queue_read(&run->env, &queue, &err);
    for (const struct slurm_job *job = queue.items; job < queue.items + queue.count; job++)
        if (is_sibling(run, job) && slurm_job_is_waiting(job) &&
            !text_equal(job->id, run->successor))
            strv_add(&ids, job->id);
    if (run->successor)
        strv_add(&ids, run->successor);
    if (ids.count && slurm_cancel(&run->env, &ids, &err) < 0)
        note(LEVEL_WARNING, "cannot cancel Slurm job %s, which will start no rank: %s",
             ids.items[0], err.text);
    str_replace(&run->successor, NULL);
    strv_free(&ids);
    slurm_queue_free(&queue);
}

static void allow_requeue(const struct slurm_run *run, bool is_allowed)
{
    char *job = str_format("JobId=%s", run->job_id);
    slurm_call(&run->env,
               (const char *const[]){"scontrol", "update", job,
                                     is_allowed ? "Requeue=1" : "Requeue=0", NULL},
               NULL, &(struct error){0});
    free(job);
}

/* A requeued job waits for two minutes, and its successor behind it. So the job may be requeued
 * only while it has no successor, or where the user has asked for a signal. At that signal
 * Lightning saves and requeues, and would train on unsaved if the requeue were refused. */
static void queue_successor(struct slurm_run *run)
{
    struct strv avoided = {0};
    struct error err;
    json_list_texts(json_object_get(run->state, "avoided_hosts"), &avoided);
    char *script = path_join(run->directory, RUN_DIR_SCRIPT);
    run->successor = successor_queue(script, run->job_id, &avoided, &err);
    if (run->successor)
        add_as_newest(run->state, "jobs", run->successor, SIZE_MAX);
    else
        note(LEVEL_WARNING,
             "the run has no successor in the queue, so it will go on by a requeue if the site "
             "allows that. %s",
             err.text);
    allow_requeue(run, !run->successor || job_find_argument(&run->job->slurm_args, "--signal"));
    if (is_stop_wanted(run)) /* "rankrun stop" may have looked at the queue just before */
        cancel_successors(run);
    free(script);
    strv_free(&avoided);
}

static void give_up(const struct slurm_run *run)
{
    const char *file = run->job->progress_file;
    char *message =
        str_format("the run has made no progress in %d allocations in a row: %s%s; see that the "
                   "program saves and resumes, or %s",
                   MOST_IDLE_ALLOCATIONS, file ? file : "it wrote no file and printed nothing new",
                   file ? " has not changed" : "",
                   file ? "give more --time" : "name its checkpoint with --progress-file");
    note(LEVEL_ERROR, "%s", message);
    record_update_end(run->directory,
                      (struct record_end){"no-progress", message, STATUS_OWN_FAILURE, run->job});
    free(message);
}

/* The predecessor may have had no time to record its own end. Returns whether this job is to
 * go on. */
static bool examine_siblings(struct slurm_run *run)
{
    struct slurm_queue queue;
    bool goes_on = true;
    slurm_queue_read(&run->env, &queue, &(struct error){0});
    for (const struct slurm_job *job = queue.items; job < queue.items + queue.count; job++) {
        if (!is_sibling(run, job))
            continue;
        bool is_predecessor = text_equal(job->id, json_text_at(run->state, "job_id"));
        if (slurm_job_is_waiting(job))
            str_replace(&run->successor, str_copy(job->id));
        if (slurm_job_is_running(job) &&
            (is_predecessor || strtoul(job->id, NULL, 10) < strtoul(run->job_id, NULL, 10))) {
            note(LEVEL_NEWS, "Slurm job %s is at work on this run already", job->id);
            goes_on = false;
        } else if (is_predecessor && text_equal(job->state, "CANCELLED")) {
            record_update_end(run->directory,
                              (struct record_end){NULL, "its Slurm job was cancelled",
                                                  STATUS_SIGNAL_BASE + SIGTERM, run->job});
            goes_on = false;
        } else if (is_predecessor && text_equal(job->state, "NODE_FAIL")) {
            struct strv dead = {0};
            slurm_list_dead_nodes(&run->env, json_text_at(run->state, "nodes"), &dead);
            avoid_hosts(run, &dead);
            strv_free(&dead);
        }
    }
    slurm_queue_free(&queue);
    return goes_on;
}

static bool obeys_stop(const struct slurm_run *run)
{
    if (!is_stop_wanted(run))
        return false;
    note(LEVEL_NEWS, "run %s was stopped, so this job starts no rank", run->earlier->run_id);
    record_update_end(run->directory, (struct record_end){NULL, "stopped by 'rankrun stop'",
                                                          STATUS_SIGNAL_BASE + SIGTERM, run->job});
    return true;
}

static bool may_start(struct slurm_run *run)
{
    const struct stored_run *earlier = run->earlier;
    bool is_requeued = is_from_before_requeue(earlier);
    if (obeys_stop(run))
        return false;
    if (stored_run_has_ended(earlier) && !is_requeued) {
        note(LEVEL_NEWS, "run %s has ended, so this job starts no rank", earlier->run_id);
        return false;
    }
    if (!run->job->until_done)
        return true;
    if (!examine_siblings(run))
        return false;
    if (allocation_progress_judge(run->state, run->job, run->directory, earlier->attempts) <
        MOST_IDLE_ALLOCATIONS)
        return true;
    cancel_successors(run);
    give_up(run);
    return false;
}

int slurm_run_begin(struct slurm_run *run, const struct job *job, struct error *err)
{
    *run = (struct slurm_run){.job = job,
                              .job_id = getenv("SLURMD_NODENAME") ? getenv("SLURM_JOB_ID") : NULL};
    if (job->until_done && !job->is_submitted)
        return fail(err, "--until-done needs a job that rankrun has queued; write 'rankrun "
                         "submit', or add --detach");
    if (!run->job_id)
        return 1;
    successor_add_variables(&run->env);
    if (run->env.count == 0)
        strv_add_array(&run->env, environ);
    load_earlier(run);
    if (job->until_done && !run->earlier)
        return fail(err,
                    "%s does not see the run directory %s, which --until-done needs; give "
                    "--run-dir one that the nodes share",
                    getenv("SLURMD_NODENAME"), job->run_dir);
    run->is_concluded = run->earlier && !may_start(run);
    if (run->is_concluded || !run->earlier)
        return !run->is_concluded;
    struct strv own = {0};
    strv_add_array(&own, environ);
    slurm_run_note_allocation(run, &own, job->is_submitted);
    strv_free(&own);
    json_int_t before = json_integer_at(run->state, "allocations");
    json_object_set_new(run->state, "allocations",
                        json_integer(before + 1 + (!before && !job->is_submitted)));
    if (job->is_submitted && (job->until_done || before))
        allocation_progress_begin(run->state, job, run->directory, run->earlier->attempts);
    if (job->until_done && !run->successor)
        queue_successor(run);
    record_update(run->directory, json_pack("{s:s, s:n, s:n, s:n, s:O}", "status", "queued",
                                            "exit_code", "ended", "cause", "slurm", run->state));
    run->is_concluded = obeys_stop(run);
    return !run->is_concluded;
}

bool slurm_run_is_in_job(const struct slurm_run *run)
{
    return run->job_id != NULL;
}

static enum job_state judge_job_state(const struct slurm_job_state *state)
{
    if (!state->is_known)
        return JOB_STATE_UNKNOWN;
    if (state->restarts > (uint64_t)own_restart_count())
        return JOB_STATE_REQUEUED;
    if (state->was_preempted)
        return JOB_STATE_PREEMPTED;
    if (state->is_running)
        return JOB_STATE_RUNNING;
    if (state->has_lost_node)
        return JOB_STATE_NODE_FAILED;
    return state->has_timed_out ? JOB_STATE_TIMED_OUT : JOB_STATE_CANCELLED;
}

static bool is_successor_gone(const struct slurm_run *run)
{
    struct slurm_queue queue;
    bool is_gone = slurm_queue_read(&run->env, &queue, &(struct error){0}) == 0;
    for (const struct slurm_job *job = queue.items; job < queue.items + queue.count; job++)
        is_gone = is_gone && !(is_sibling(run, job) &&
                               (slurm_job_is_waiting(job) || slurm_job_is_running(job)));
    slurm_queue_free(&queue);
    return is_gone;
}

/* Returns the words for how the run goes on, or NULL if it cannot. */
static char *arrange_next_job(struct slurm_run *run, bool has_new_exclusion)
{
    struct error err;
    if (run->successor && is_successor_gone(run)) {
        note(LEVEL_NEWS, "the run does not go on, as its next job, %s, was cancelled",
             run->successor);
        return NULL;
    }
    if (run->job->until_done && (has_new_exclusion || !run->successor)) {
        cancel_successors(run);
        queue_successor(run);
    }
    if (run->successor)
        return str_format("the run goes on in Slurm job %s", run->successor);
    if (slurm_call(&run->env, (const char *const[]){"scontrol", "requeue", run->job_id, NULL}, NULL,
                   &err) == 0)
        return str_copy("the job is requeued");
    note(LEVEL_ERROR,
         "the run cannot go on, as Slurm refuses to requeue the job; start it again with 'rankrun "
         "rerun %s'. %s",
         run->job->run_id, err.text);
    return NULL;
}

/* Slurm sends SIGTERM again when it requeues the job. */
static bool ignore_interrupt(void *context, const struct interrupt *interrupt)
{
    (void)context;
    (void)interrupt;
    return true;
}

static char *decide(struct slurm_run *run, struct slurm_run_end end)
{
    const struct job *job = run->job;
    struct slurm_job_state state = slurm_job_state_read(&run->env, run->job_id);
    avoid_hosts(run, end.bad_hosts);
    bool is_lost = end.outcome.cause == CAUSE_HOST_LOST && end.host;
    if (is_lost)
        add_as_newest(run->state, "avoided_hosts", end.host, MOST_AVOIDED);
    avoid_hosts(run, &state.dead_nodes);
    bool has_dead_node = state.dead_nodes.count || (is_lost && end.has_fallen_silent);
    struct continuation next = continuation_decide(&(struct allocation_result){
        .outcome = end.outcome,
        .job_state = judge_job_state(&state),
        .until_done = job->until_done,
        .may_requeue = job->is_submitted && state.may_requeue,
        .is_stop_wanted = is_stop_wanted(run),
        .was_warned = end.was_warned,
        .has_dead_node = has_dead_node,
        .has_unhealthy_node = end.is_by_bad_host,
        .idle_allocations = run->directory ? allocation_progress_judge(run->state, job,
                                                                       run->directory, end.attempts)
                                           : 0});
    char *how = next.kind == CONTINUATION_BY_SLURM
                    ? str_copy("the run goes on when the job starts again")
                    : NULL;
    if (next.kind == CONTINUATION_WANTED)
        how = arrange_next_job(run, is_lost || has_dead_node || end.bad_hosts->count);
    if (!how && job->until_done)
        cancel_successors(run);
    run->is_given_up = next.kind == CONTINUATION_GIVEN_UP;
    if (how) {
        str_replace(&how, str_format("%s; %s", next.why, how));
        note(LEVEL_NEWS, "%s", how);
    }
    strv_free(&state.dead_nodes);
    return run->is_given_up ? str_copy(next.why) : how;
}

char *slurm_run_decide(struct slurm_run *run, struct slurm_run_end end)
{
    const struct outcome *outcome = &end.outcome;
    bool is_by_slurm =
        outcome->status == OUTCOME_STOPPED && outcome->stopped_by == STOPPED_BY_SCHEDULER;
    run->is_concluded = true;
    if (!run->job->until_done && !is_by_slurm &&
        !(run->job->is_submitted && (outcome->status == OUTCOME_FAILED || end.was_warned)))
        return NULL;
    struct interrupt_listener listener;
    interrupts_listen(&listener, ignore_interrupt, NULL);
    char *why = decide(run, end);
    interrupts_stop_listening(&listener);
    return why;
}

/* Nothing has started in this allocation. If an earlier allocation ran ranks, these nodes may be at
 * fault, so the successor gets its turn. */
static void conclude_refusal(struct slurm_run *run, int status, const char *problem)
{
    if (run->successor && run->earlier->attempts && !is_stop_wanted(run))
        return;
    if (run->job->until_done)
        cancel_successors(run);
    char *message = str_copy(problem);
    secrets_mask_prose(&message, &run->job->secrets);
    record_update_end(run->directory, (struct record_end){"start", message, status, run->job});
    free(message);
}

void slurm_run_finish(struct slurm_run *run, int status, const char *problem)
{
    if (run->is_given_up)
        give_up(run);
    else if (run->earlier && !run->is_concluded)
        conclude_refusal(run, status, problem);
    strv_free(&run->env);
    free(run->directory);
    stored_run_destroy(run->earlier);
    json_decref(run->state);
    free(run->successor);
}
