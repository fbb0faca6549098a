#include "runs/listing.h"

#include "base/json.h"
#include "base/status.h"
#include "base/text.h"
#include "output/metrics_text.h"
#include "runs/registry.h"
#include "store/bad_hosts.h"
#include "store/control_files.h"
#include "store/metrics_file.h"

#include <stdlib.h>

#define ANSWER_PATIENCE (15 * SECOND)
enum { LATEST_SHOWN = 10, LONGEST_COMMAND = 60 };

/* The cells come row by row. Frees them. */
static void add_table(struct buffer *out, struct strv *cells, size_t columns)
{
    size_t *widths = mem_array(columns, sizeof *widths);
    for (size_t i = 0; i < cells->count; i++)
        widths[i % columns] = max_size(widths[i % columns], strlen(cells->items[i]));
    for (size_t i = 0; i < cells->count; i++) {
        bool is_last = (i + 1) % columns == 0;
        buffer_printf(out, "%-*s%s", is_last ? 0 : (int)widths[i % columns] + 2, cells->items[i],
                      is_last ? "\n" : "");
    }
    free(widths);
    strv_free(cells);
}

static void add_number(struct strv *cells, const json_t *object, const char *key, const char *unit)
{
    const json_t *number = json_object_get(object, key);
    if (json_is_integer(number))
        strv_printf(cells, "%lld%s", (long long)json_integer_value(number), unit);
    else
        strv_add(cells, "-");
}

/* The run's Slurm job that is running, or else the next to run; NULL if none is known. */
static const char *find_job_id(const struct known_run *run)
{
    const struct run_jobs *jobs = &run->jobs;
    const char *id = json_text_at(run->record->slurm, "job_id");
    if (jobs->running.count || jobs->waiting.count)
        return (jobs->running.count ? jobs->running : jobs->waiting).items[0];
    return *id ? id : jobs->first_id;
}

static const char *explain_wait(const struct known_run *run)
{
    if (!text_equal(run->status, STATUS_QUEUED))
        return NULL;
    if (run->jobs.running.count && json_is_true(json_object_get(run->record->slurm, "is_array")))
        return "tasks of the array are running, each as a run of its own; name one as JOB_TASK";
    if (run->jobs.running.count)
        return "its Slurm job has started, and has not written to this run directory yet";
    if (run->jobs.problem)
        return "Slurm does not answer, so the run may have left the queue";
    return run->jobs.reason;
}

/* These columns are there only if some run has a value for them. */
struct optional_columns {
    bool has_name;
    bool has_job;
};

static void add_run_row(const struct known_run *run, struct optional_columns optional,
                        struct strv *cells)
{
    const struct stored_run *record = run->record;
    millis age = registry_age(run->record->started);
    bool has_length = registry_is_live(run) || record->ended;
    const char *command = record->command;
    size_t length = min_size(strcspn(command, "\n"), LONGEST_COMMAND);
    strv_add(cells, record->run_id);
    strv_add(cells, run->status);
    strv_add_owned(cells,
                   record->exit_code < 0 ? str_copy("-") : str_format("%d", record->exit_code));
    strv_add_owned(cells,
                   record->world_size ? str_format("%u", record->world_size) : str_copy("-"));
    strv_printf(cells, "%u", record->attempts);
    strv_printf(cells, "%s ago", duration_round(age).text);
    strv_add(cells, has_length ? duration_round(age - registry_age(run->record->ended)).text : "-");
    if (optional.has_name)
        strv_add(cells, *record->name ? record->name : "-");
    if (optional.has_job)
        strv_add(cells, find_job_id(run) ? find_job_id(run) : "-");
    strv_printf(cells, "%.*s%s", (int)length, command, command[length] ? "..." : "");
}

static json_t *describe_run(const struct known_run *run)
{
    json_t *object = json_copy(run->record->json);
    json_object_set_new(object, "status", json_string(run->status));
    json_object_set_new(object, "queue_reason", json_text(explain_wait(run)));
    if (run->record->slurm)
        json_object_set_new(object, "job_id", json_text(find_job_id(run)));
    json_object_set_new(object, "run_dir", json_text(run->directory));
    return object;
}

static bool is_shown(const struct command_flags *flags, const struct known_runs *runs, size_t index)
{
    return flags->runs.all || registry_is_live(&runs->items[index]) ||
           runs->count - index <= LATEST_SHOWN;
}

static void add_runs(const struct job *job, const struct command_flags *flags,
                     const struct known_runs *runs, struct buffer *out)
{
    struct strv cells = {0};
    json_t *list = json_array();
    struct optional_columns optional = {0};
    for (size_t i = 0; i < runs->count; i++) {
        optional.has_name =
            optional.has_name || (is_shown(flags, runs, i) && *runs->items[i].record->name);
        optional.has_job =
            optional.has_job || (is_shown(flags, runs, i) && runs->items[i].record->slurm);
    }
    strv_add_each(&cells, "RUN", "STATUS", "EXIT", "RANKS", "ATTEMPTS", "STARTED", "FOR");
    if (optional.has_name)
        strv_add(&cells, "NAME");
    if (optional.has_job)
        strv_add(&cells, "JOB");
    strv_add(&cells, "COMMAND");
    size_t columns = cells.count;
    for (size_t i = 0; i < runs->count; i++) {
        if (is_shown(flags, runs, i)) {
            add_run_row(&runs->items[i], optional, &cells);
            json_array_append_new(list, describe_run(&runs->items[i]));
        }
    }
    if (job->json)
        json_append(out, json_pack("{s:i, s:O}", "format", JSON_FORMAT, "runs", list));
    else
        add_table(out, &cells, columns);
    buffer_add_text(out, job->json ? "\n" : "");
    for (const struct known_run *run = runs->items; !job->json && run < runs->items + runs->count;
         run++)
        if (explain_wait(run))
            buffer_printf(out, "%s: %s\n", run->record->run_id, explain_wait(run));
    json_decref(list);
    strv_free(&cells);
}

static void add_ranks(const json_t *ranks, struct buffer *out)
{
    struct strv cells = {0};
    strv_add_each(&cells, "RANK", "HOST", "STATE", "CPU", "MEMORY", "LAST OUTPUT");
    size_t columns = cells.count;
    for (size_t i = 0; i < json_array_size(ranks); i++) {
        const json_t *rank = json_array_get(ranks, i);
        const json_t *silence = json_object_get(rank, "silent_ms");
        const char *role = json_text_at(rank, "role");
        strv_printf(&cells, "%s%s%lld", role, *role ? ":" : "",
                    (long long)json_integer_at(rank, "rank"));
        strv_add(&cells, json_text_at(rank, "host"));
        strv_add(&cells, json_text_at(rank, "state"));
        add_number(&cells, rank, "cpu_percent", "%");
        add_number(&cells, rank, "memory_mb", " MB");
        strv_printf(&cells, "%s%s",
                    json_is_integer(silence) ? duration_round(json_integer_value(silence)).text
                                             : "none",
                    json_is_integer(silence) ? " ago" : " yet");
    }
    buffer_add_text(out, "\n");
    add_table(out, &cells, columns);
}

static void add_findings(const json_t *findings, struct buffer *out)
{
    for (size_t i = 0; i < json_array_size(findings); i++)
        buffer_printf(out, "Warning: %s\n", json_text_at(json_array_get(findings, i), "message"));
}

/* Takes over the text. */
static void add_line(const char *name, char *text, struct buffer *out)
{
    if (*text)
        buffer_printf(out, "%s: %s\n", name, text);
    free(text);
}

static void add_figures(const struct known_run *run, const json_t *state, struct buffer *out)
{
    const json_t *time = json_object_get(state, "time");
    add_line("Progress", metrics_text_of_progress(json_object_get(state, "metrics")), out);
    if (json_is_object(time) && run->record->attempts)
        add_line("Time", metrics_text_of_time(metrics_file_read_time(time), run->record->attempts),
                 out);
    add_line("Peak memory", metrics_text_of_memory(json_object_get(state, "peak_memory")), out);
}

static void add_details(const struct command_flags *flags, const struct known_run *run,
                        const json_t *answer, struct buffer *out)
{
    const struct stored_failure *failures = run->record->failures;
    char *cause = registry_explain_end(run);
    buffer_printf(out, "Run directory: %s\n", run->directory);
    for (size_t i = 0; i < run->record->failure_count; i++)
        buffer_printf(out, "Attempt %u: %s\n", failures[i].attempt, failures[i].message);
    const json_t *bad_hosts = json_object_get(run->record->json, "bad_hosts");
    for (size_t i = 0; i < json_array_size(bad_hosts); i++)
        add_line("Bad host", bad_hosts_describe(json_array_get(bad_hosts, i)), out);
    if (*cause)
        buffer_printf(out, "Cause: %s\n", cause);
    free(cause);
    const json_t *health = json_object_get(answer, "health");
    if (text_equal(json_text_at(health, "state"), "stalled"))
        buffer_printf(out, "Health: stalled, unless this is long work such as an evaluation: %s\n",
                      json_text_at(health, "message"));
    else if (text_equal(json_text_at(health, "state"), "progressing"))
        buffer_add_text(out, "Health: progressing\n");
    add_findings(json_object_get(health, "warnings"), out);
    add_findings(json_object_get(health, "stragglers"), out);
    add_figures(run, answer, out);
    if (json_array_size(json_object_get(answer, "ranks")))
        add_ranks(json_object_get(answer, "ranks"), out);
    else if (health)
        buffer_printf(out, "It is %s.\n", json_text_at(answer, "phase"));
    if (flags->runs.stacks && *json_text_at(answer, "stacks"))
        buffer_printf(out, "%s\n", json_text_at(answer, "stacks"));
}

static int show_run(const struct job *job, const struct command_flags *flags,
                    const struct known_runs *runs, struct buffer *out, struct error *err)
{
    struct known_run *run = runs->items;
    json_t *answer =
        registry_ask(run, flags->runs.stacks ? ASK_STACKS : ASK_RANKS, NULL, ANSWER_PATIENCE);
    json_t *state =
        answer ? json_incref(answer) : metrics_file_load_state(run->directory, run->record);
    if (job->json) {
        json_t *object = describe_run(run);
        json_object_del(state, "stacks");
        json_object_del(state, "curve");
        json_object_update(object, state);
        json_append(out, object);
        buffer_add_text(out, "\n");
    } else {
        add_runs(job, flags, runs, out);
        add_details(flags, run, state, out);
    }
    bool was_answered = answer != NULL;
    json_decref(answer);
    json_decref(state);
    if (was_answered || !(registry_is_running(run) || flags->runs.stacks))
        return 0;
    error_set(
        err, "%s",
        registry_is_running(run)
            ? "its rankrun does not answer; it may be suspended or another user's, or its disk full"
            : "only a live run has stacks to show");
    return STATUS_OWN_FAILURE;
}

int listing_make(const struct job *job, const struct command_flags *flags, struct buffer *result,
                 struct error *err)
{
    struct known_runs runs;
    struct buffer out = {0};
    int status = 0;
    if (job->command.count == 0 && !flags->runs.stacks) {
        registry_list(&runs);
        add_runs(job, flags, &runs, &out);
    } else {
        status = registry_find(&job->command, flags->runs.stacks, &runs, err) < 0
                     ? -1
                     : show_run(job, flags, &runs, &out, err);
    }
    if (job->json)
        buffer_add(result, out.data, out.length);
    else
        text_add_printable(result, buffer_text(&out), out.length);
    buffer_free(&out);
    registry_free(&runs);
    return status;
}
