#include "control/submission.h"

#include "base/env.h"
#include "base/file.h"
#include "base/status.h"
#include "base/text.h"
#include "control/batch_job.h"
#include "control/caller.h"
#include "control/first_node.h"
#include "control/git_state.h"
#include "control/sbatch.h"
#include "control/successor.h"
#include "engine/slurm/gpu_share.h"
#include "engine/slurm/queue.h"
#include "engine/slurm/request.h"
#include "job/variables.h"
#include "output/events.h"
#include "store/event_command.h"
#include "store/record_update.h"
#include "store/recorder.h"
#include "store/run_dir.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#define SHARED_RUNS "rankrun-runs"
#define COPY_NAME ".rankrun-submitted"

/* The job may wait for days, and rankrun be upgraded meanwhile. The batch script falls back on the
 * installed binary if this copy fails. */
static void keep_binary(const char *directory)
{
    struct buffer bytes = {0};
    char *path = path_join(directory, COPY_NAME);
    if (file_read("/proc/self/exe", SIZE_MAX / 2, &bytes) == 0 &&
        file_replace(path, bytes.data, bytes.length) == 0)
        chmod(path, S_IRWXU);
    free(path);
    buffer_free(&bytes);
}

/* A sweep is resumed by submitting it again. */
static bool is_sweep(const struct job *job)
{
    return job->verb == VERB_BENCH;
}

static void add_assignment(struct buffer *script, const char *name, const char *value)
{
    buffer_printf(script, "%s=", name);
    text_add_quoted(script, value);
    buffer_add_text(script, "\n");
}

/* Slurm has made its output files by the umask, and they get all that the ranks print. */
static char *write_script(const struct submission *submission, const struct job *job)
{
    struct buffer script = {0};
    char *own = realpath("/proc/self/exe", NULL);
    buffer_add_text(&script, "#!/bin/sh\n"
                             "for rr_file in /proc/$$/fd/1 /proc/$$/fd/2; do\n"
                             "    [ -f \"$rr_file\" ] && chmod go= \"$rr_file\"\n"
                             "done\n");
    add_assignment(&script, "rr_directory", submission->run_directory);
    add_assignment(&script, "rr_own", own ? own : "rankrun");
    add_assignment(&script, "rr_named", job->agent_path ? job->agent_path : "rankrun");
    add_assignment(&script, "export " SUBMITTED_VARIABLE, submission->run_id);
    buffer_add_text(
        &script,
        "for rr_file in \"$rr_directory/" COPY_NAME "\" \"$rr_own\" \"$rr_named\"; do\n"
        "    \"$rr_file\" version >/dev/null 2>&1 && exec \"$rr_file\" submit " BATCH_JOB_FLAG "\n"
        "done\n"
        "echo \"rankrun: $(uname -n) can run neither $rr_own nor its copy in $rr_directory; put "
        "one on a shared file system, or give --agent-path\" >&2\n"
        "exit 125\n");
    free(own);
    return buffer_take(&script);
}

int submission_make_directory(struct submission *submission, const struct job *job,
                              struct error *err)
{
    struct run_dir directory;
    if (run_dir_open(&directory, submission->run_directory, submission->run_id, err) < 0)
        return fail_within(err, "%s; give --run-dir another", err->text);
    bool is_taken = !is_sweep(job) && faccessat(directory.lock_fd, COPY_NAME, F_OK, 0) == 0;
    if (!is_taken && !is_sweep(job))
        run_dir_register(&directory, submission->run_id);
    run_dir_close(&directory);
    return is_taken ? fail(err,
                           "the run directory %s belongs to a job that was submitted before; give "
                           "--run-dir another",
                           submission->run_directory)
                    : 0;
}

void submission_discard(const struct submission *submission)
{
    const char *directory = submission->run_directory;
    char *record = path_join(directory, RUN_FILE);
    char *events = run_dir_events_path(directory);
    struct stored_run *run = stored_run_load(directory, false, &(struct error){0});
    if (run && text_equal(run->run_id, submission->run_id)) {
        unlink(record);
        unlink(events);
    }
    path_remove_starting(directory, run ? RUN_DIR_OWN_PREFIX : COPY_NAME);
    path_remove_starting(directory, RUN_DIR_SCRIPT);
    stored_run_destroy(run);
    run_dir_unregister(submission->run_id);
    rmdir(directory);
    free(events);
    free(record);
}

/* Slurm would hand the new job the variables of the one that we are in. */
static bool describes_outer_job(const char *entry)
{
    static const char *const settings[] = {"SLURM_CONF*", "SLURM_CLUSTERS", "SLURM_JWT", NULL};
    return variable_describes_launch(entry) ||
           (getenv("SLURM_JOB_ID") && text_starts_with(entry, "SLURM_") &&
            !env_name_matches(entry, settings));
}

static int find_sbatch(const struct job *job, struct strv *env, struct error *err)
{
    struct host_config config;
    struct strv warnings = {0};
    strv_add_array(env, environ);
    int result = caller_configure(job, env, &config, &warnings, err) < 0
                     ? -1
                     : caller_engine_env(job, &config, "sbatch", env, err);
    char *path = env_find_program(env, "sbatch");
    if (result == 0 && !path)
        result = fail(err, "sbatch is not on PATH, and jobs are queued with it; load Slurm with "
                           "--setup, or use 'rankrun run'");
    env_drop(env, describes_outer_job);
    free(path);
    strv_free(&warnings);
    host_config_free(&config);
    return result;
}

/* Others can read sbatch's arguments, so --export=A=1 becomes --export=A, with A in the
 * environment. A list with quotes is left to sbatch, which has its own rules for them. */
static void move_exported_values(struct strv *argv, struct strv *env)
{
    for (size_t i = 1; i < argv->count; i++) {
        const char *flag = text_starts_with(argv->items[i], "--export=") ? "--export=" : "";
        if ((!*flag && !text_equal(argv->items[i - 1], "--export")) ||
            strpbrk(argv->items[i], "'\""))
            continue;
        struct strv entries = {0};
        strv_add_split(&entries, argv->items[i] + strlen(flag), ',');
        for (char **entry = entries.items; *entry; entry++) {
            if (strchr(*entry, '='))
                env_put(env, *entry);
            (*entry)[env_name_length(*entry)] = '\0';
        }
        char *names = strv_join(&entries, ",");
        str_replace(&argv->items[i], str_format("%s%s", flag, names));
        free(names);
        strv_free(&entries);
    }
}

static bool is_array(const struct job *job)
{
    return job_find_argument(&job->slurm_args, "--array") ||
           job_find_argument(&job->slurm_args, "-a");
}

/* Where homes are private, the run is kept beside Slurm's output file, so that ps and a later
 * allocation find it. */
static int choose_directory(struct submission *submission, const struct job *job, struct error *err)
{
    char *usual = job->run_dir ? str_copy(job->run_dir) : run_dir_usual_place(job->run_id);
    if (!usual)
        return fail(err, "there is no place for a run directory, as neither XDG_STATE_HOME nor "
                         "HOME is set; give --run-dir");
    char *here = get_current_dir_name();
    char **chosen = &submission->run_directory;
    *chosen = path_join(here ? here : ".", usual);
    bool is_hidden = !is_sweep(job) && first_node_cannot_see(job, &submission->env, *chosen);
    if (is_hidden && !job->run_dir && here && !first_node_cannot_see(job, &submission->env, here)) {
        str_replace(chosen, str_format("%s/" SHARED_RUNS "/%s", here, job->run_id));
        is_hidden = false;
    }
    free(here);
    free(usual);
    if (is_hidden && (job->until_done || job->snapshot || job->detach))
        return fail(err,
                    "the nodes do not see the run directory %s; give --run-dir one that they share",
                    *chosen);
    if (is_hidden)
        note(LEVEL_WARNING,
             "the nodes do not see the run directory %s, so the logs will be on the job's first "
             "node; give --run-dir one that they share",
             *chosen);
    return 0;
}

static void add_output_flag(struct submission *submission)
{
    struct buffer flag = {0};
    buffer_add_text(&flag, "--output=");
    for (const char *at = submission->run_directory; *at; at++)
        buffer_add(&flag, *at == '%' ? "%%" : at, *at == '%' ? 2 : 1);
    buffer_add_text(&flag, "/" RUN_DIR_OWN_LOG);
    strv_add_owned(&submission->request, buffer_take(&flag));
}

/* Without Slurm's answer no node can be asked whether it sees the run directory. If Slurm then
 * queued the job late, the job might not see the stop file that disowns it. */
static int ask_cluster(struct submission *submission, const struct job *job, struct error *err)
{
    if (submission->is_dry_run || job_find_argument(&job->slurm_args, "--clusters") ||
        job_find_argument(&job->slurm_args, "-M"))
        return 0;
    submission->cluster = slurm_cluster_name(&submission->env, err);
    return !*submission->cluster && slurm_is_unanswered(err->text)
               ? fail_within(err,
                             "Slurm's controller does not answer, so nothing was queued; submit "
                             "again later. %s",
                             err->text)
               : 0;
}

int submission_plan(struct submission *submission, const struct job *job, struct error *err)
{
    struct strv *argv = &submission->request;
    submission->run_id = job->run_id;
    if (job->until_done && is_array(job))
        return fail(
            err, "--until-done is for one job, and not for an array; submit each task by itself");
    strv_add_each(argv, "sbatch", "--parsable", "--export=ALL", "--open-mode=append");
    if (request_add_flags(job, true, argv, err) < 0 ||
        find_sbatch(job, &submission->env, err) < 0 || ask_cluster(submission, job, err) < 0 ||
        first_node_check_directory(job, &submission->env, err) < 0 ||
        choose_directory(submission, job, err) < 0)
        return -1;
    if (job->detach)
        add_output_flag(submission);
    move_exported_values(argv, &submission->env);
    gpu_share_add_flags(argv, &submission->env);
    return 0;
}

/* The record comes before the job, which may start at once. */
static void record_run(const struct submission *submission, const struct job *job)
{
    json_t *slurm = json_pack("{s:o, s:b, s:b, s:b}", "cluster",
                              json_text(submission->cluster ? submission->cluster : ""), "is_own",
                              true, "until_done", job->until_done, "is_array", is_array(job));
    struct recorder *recorder = recorder_create(
        job, (struct recorder_request){
                 .directory = submission->run_directory, .slurm = slurm, .is_queued = true});
    if (job->snapshot)
        recorder_add_detail(recorder, "git", git_state_read());
    recorder_await_saving(recorder);
    recorder_destroy(recorder);
    json_decref(slurm);
}

/* The event is the record's first. It is told only now, as Slurm might have refused the job. */
static void tell_of_queuing(const struct submission *submission, const struct job *job)
{
    char line[1024] = "";
    char *path = run_dir_events_path(submission->run_directory);
    if (job->on_event.count && file_read_start(path, line, sizeof line) == 0 &&
        strchr(line, '\n')) {
        strchr(line, '\n')[1] = '\0';
        event_command_tell(job, "queued", line);
    }
    free(path);
}

static void add_facts(const char *name, const struct strv *values)
{
    for (size_t i = 0; i < values->count; i++)
        strv_printf(batch_job_facts(), "%s=%s", name, values->items[i]);
}

static int write_file(const struct submission *submission, const char *name, const char *text,
                      struct error *err)
{
    char *path = path_join(submission->run_directory, name);
    int result =
        file_replace(path, text, strlen(text)) < 0
            ? fail(err, "cannot write %s: %s; give --run-dir another", path, strerror(errno))
            : 0;
    free(path);
    return result;
}

/* If Slurm has the job after all, the job finds the stop file and ends at once. */
static void disown_job(struct submission *submission, struct error *err)
{
    write_file(submission, RUN_DIR_STOP, "", &(struct error){0});
    record_update_end(submission->run_directory,
                      (struct record_end){"start", "Slurm did not answer the submission",
                                          STATUS_OWN_FAILURE, NULL});
    error_extend(
        err,
        "%s\nif Slurm has queued the job all the same, the job starts no rank on nodes that see "
        "%s, so it is safe to submit again; 'rankrun stop %s' cancels the job",
        err->text, submission->run_directory, submission->run_id);
}

int submission_queue(struct submission *submission, const struct job *job, const struct strv *words,
                     struct error *err)
{
    keep_binary(submission->run_directory);
    if (job->until_done) {
        add_facts(SUCCESSOR_REQUEST_FACT, &submission->request);
        add_facts(SUCCESSOR_VARIABLE_FACT, &submission->env);
    }
    char *script = write_script(submission, job);
    char *path = path_join(submission->run_directory, RUN_DIR_SCRIPT);
    int result = batch_job_pack(job, words, submission->run_directory, &submission->env, err) < 0
                     ? -1
                     : write_file(submission, RUN_DIR_SCRIPT, script, err);
    if (result == 0 && !is_sweep(job))
        record_run(submission, job);
    struct sbatch_result queued =
        result == 0 ? sbatch_submit(&submission->request, &submission->env, path, err)
                    : (struct sbatch_result){0};
    submission->job_id = queued.job_id;
    submission->may_be_queued = queued.may_be_queued && !is_sweep(job);
    if (queued.job_id && !is_sweep(job)) {
        write_file(submission, RUN_DIR_JOB_ID, queued.job_id, &(struct error){0});
        tell_of_queuing(submission, job);
    }
    if (submission->may_be_queued)
        disown_job(submission, err);
    free(path);
    free(script);
    return queued.job_id ? 0 : -1;
}

void submission_free(struct submission *submission)
{
    free(submission->job_id);
    free(submission->cluster);
    strv_free(&submission->request);
    strv_free(&submission->env);
    free(submission->run_directory);
}
