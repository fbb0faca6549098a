#include "store/recorder.h"

#include "base/file.h"
#include "base/hostname.h"
#include "base/json.h"
#include "base/loop.h"
#include "base/sink.h"
#include "base/text.h"
#include "job/identity.h"
#include "job/secrets.h"
#include "output/events.h"
#include "output/plan_json.h"
#include "store/bad_hosts.h"
#include "store/event_command.h"
#include "store/record_file.h"
#include "store/run_dir.h"

#include <stdlib.h>
#include <unistd.h>

struct recorder {
    struct subscriber subscriber;
    struct run_record record;
    struct sink *sink;
    struct target record_file; /* its path is the directory */
    struct target events_file;
    struct sink *bad_hosts_sink; /* made at the first bad host; a sink replaces only one file */
    struct target bad_hosts_file;
    struct event_command *command; /* or NULL */
    void (*describe)(void *context, json_t *details);
    void *context;
    bool has_warned_of_record;
    bool has_warned_of_events;
    bool defers_end;
    size_t earlier_lost_bytes;
};

static void warn_of_error(void *context)
{
    struct recorder *recorder = context;
    if (recorder->record_file.error && !recorder->has_warned_of_record) {
        recorder->has_warned_of_record = true;
        note(LEVEL_WARNING, "cannot write %s/" RUN_FILE ": %s", recorder->record_file.path,
             strerror(recorder->record_file.error));
    }
    if (recorder->events_file.error && !recorder->has_warned_of_events) {
        recorder->has_warned_of_events = true;
        note(LEVEL_WARNING, "cannot write %s: %s", recorder->events_file.path,
             strerror(recorder->events_file.error));
    }
}

static void save(struct recorder *recorder)
{
    if (recorder->describe)
        recorder->describe(recorder->context, recorder->record.details);
    if (!recorder->sink)
        return;
    char *text = run_record_json(&recorder->record);
    size_t length = strlen(text);
    sink_replace(recorder->sink, &recorder->record_file, &(struct buffer){text, length, length},
                 recorder->record.report ? record_file_store_last : record_file_store);
}

static void add_report(json_t *line, const struct exit_report *report)
{
    const char *remedy = report->remedy ? report->remedy : report->advice;
    if (report->outcome.rank != NOBODY)
        json_object_set_new(line, "rank", json_integer((json_int_t)report->outcome.rank));
    const char *const texts[][2] = {{"role", report->role},
                                    {"host", report->host},
                                    {"message", report->message},
                                    {"remedy", remedy}};
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        if (texts[i][1])
            json_object_set_new(line, texts[i][0], json_text(texts[i][1]));
    json_object_set_new(line, "exit_code", json_integer(report->outcome.exit_code));
}

static void add_finding(json_t *line, const struct run_event *event)
{
    if (event->role)
        json_object_set_new(line, "role", json_text(event->role));
    if (event->suspect != NOBODY)
        json_object_set_new(line, "rank", json_integer((json_int_t)event->suspect));
    if (event->host)
        json_object_set_new(line, "host", json_text(event->host));
    json_object_set_new(line, "message", json_text(event->message));
    if (event->kind == EVENT_STRAGGLER)
        json_object_set_new(line, "lag_ms", run_record_lag(event->lag_ms));
}

static void add_size(json_t *line, const struct run_event *event)
{
    const struct plan *plan = event->plans->plan;
    json_object_set_new(line, "nodes", json_integer((json_int_t)plan->hosts_used));
    json_object_set_new(line, "world_size", json_integer(plan->world_size));
    json_object_set_new(line, "message", json_text(event->message));
}

static void append_event(struct recorder *recorder, const struct run_event *event, const char *name)
{
    json_t *line = run_record_event(recorder->record.run_id, name, event->attempt);
    if (event->kind == EVENT_FAILED || event->kind == EVENT_ENDED)
        add_report(line, event->report);
    else if (event->kind == EVENT_QUEUED || event->kind == EVENT_CONTINUED)
        json_object_set_new(line, "message", json_text(event->message));
    else if (event->kind == EVENT_RESIZED)
        add_size(line, event);
    else if (event->kind != EVENT_STARTED)
        add_finding(line, event);
    if (event->kind == EVENT_ENDED)
        json_object_set_new(line, "status", json_string(run_record_status(&recorder->record)));
    struct buffer text = {0};
    json_append(&text, line);
    buffer_add_text(&text, "\n");
    if (recorder->sink)
        sink_write(recorder->sink, &recorder->events_file, text.data, text.length);
    event_command_send(recorder->command, name, buffer_text(&text));
    buffer_free(&text);
}

static void note_start(struct run_record *record, const struct run_event *event)
{
    record->attempts++;
    record->world_size = 0;
    for (size_t i = 0; i < event->plan_count; i++)
        record->world_size += event->plans[i].plan->world_size;
    record->plan.length = 0;
    plan_json_append(&record->plan, event->plans, event->plan_count, NULL);
}

/* When the job shrinks, the logs of the higher ranks stay. So readers need the largest size. */
static void note_resize(struct run_record *record, const struct run_event *event)
{
    size_t largest = max_size(max_size(record->world_size, event->plans->plan->world_size),
                              (size_t)json_integer_at(record->details, "largest_world_size"));
    json_object_set_new(record->details, "largest_world_size", json_integer((json_int_t)largest));
}

static void note_bad_host(struct recorder *recorder, const struct run_event *event)
{
    json_t *list = json_object_get(recorder->record.details, "bad_hosts");
    bad_hosts_note(list, event);
    save(recorder);
    if (!recorder->bad_hosts_file.path && (recorder->bad_hosts_file.path = bad_hosts_path()))
        recorder->bad_hosts_sink = sink_create(NULL, NULL);
    if (!recorder->bad_hosts_sink)
        return;
    struct buffer text = {0};
    json_append(&text, json_incref(list));
    sink_replace(recorder->bad_hosts_sink, &recorder->bad_hosts_file, &text, bad_hosts_store);
}

static void on_event(void *context, const struct run_event *event)
{
    /* The events that events.jsonl has. Scripts depend on these names. */
    static const char *const names[] = {
        [EVENT_CONTINUED] = "continued",   [EVENT_STARTED] = "started", [EVENT_STALLED] = "stalled",
        [EVENT_STRAGGLER] = "straggler",   [EVENT_NAN] = "nan",         [EVENT_MEMORY] = "memory",
        [EVENT_BREAKPOINT] = "breakpoint", [EVENT_FAILED] = "failed",   [EVENT_ENDED] = "ended",
        [EVENT_RESIZED] = "resized"};
    struct recorder *recorder = context;
    struct run_record *record = &recorder->record;
    if (event->kind == EVENT_BAD_HOST)
        note_bad_host(recorder, event);
    if (event->kind == EVENT_RESIZED)
        note_resize(record, event);
    if (event->kind >= COUNT_OF(names) || !names[event->kind])
        return;
    bool is_for_history = event->kind == EVENT_FAILED && event->goes_on;
    record->lost_log_bytes = recorder->earlier_lost_bytes + event->lost_log_bytes;
    if (event->kind == EVENT_STARTED)
        note_start(record, event);
    if (is_for_history)
        run_record_add_history(record, event->report, event->report->message);
    if (event->kind == EVENT_ENDED) {
        clock_gettime(CLOCK_REALTIME, &record->ended);
        record->report = event->report;
    }
    if (event->kind == EVENT_ENDED && recorder->defers_end) {
        recorder->describe(recorder->context, record->details); /* for --json */
        return;
    }
    append_event(recorder, event, names[event->kind]);
    if (event->kind == EVENT_STARTED || event->kind == EVENT_ENDED || is_for_history)
        save(recorder);
}

static char *describe_command(const struct job *job)
{
    struct strv words = {0};
    if (job->module)
        strv_add_each(&words, "-m", job->module);
    if (job->role_count && job->file)
        strv_add_each(&words, "-f", job->file);
    secrets_mask_arguments(&words, &job->command);
    char *line = text_command_line(&words);
    secrets_mask_values(&line, &job->secrets);
    strv_free(&words);
    return line;
}

static json_t *describe_command_line(const struct job *job)
{
    struct strv words = {0};
    secrets_mask_arguments(&words, &job->typed_words);
    for (size_t i = 0; i < words.count; i++) {
        struct buffer word = {0};
        buffer_add_text(&word, words.items[i]);
        secrets_mask_assignments(&word);
        str_replace(&words.items[i], buffer_take(&word));
        secrets_mask_values(&words.items[i], &job->secrets);
        /* Shell lines may set a secret under any name. */
        bool is_attached = text_starts_with(words.items[i], "--setup=");
        const char *equals =
            is_attached || (i && text_equal(words.items[i - 1], "--setup"))
                ? strchr(words.items[i] + (is_attached ? strlen("--setup=") : 0), '=')
                : NULL;
        if (equals)
            str_replace(
                &words.items[i],
                str_format("%.*s=" MASKED_VALUE, (int)(equals - words.items[i]), words.items[i]));
    }
    json_t *line = json_texts(&words);
    strv_free(&words);
    return line;
}

static json_t *describe_details(const struct job *job)
{
    char *here = get_current_dir_name();
    json_t *details = json_pack("{s:o, s:o, s:o, s:b, s:[]}", "name", json_text(job->name),
                                "command_line", describe_command_line(job), "directory",
                                json_text(here), "timestamps", job->timestamps, "bad_hosts");
    free(here);
    return details;
}

static void adopt_earlier(struct recorder *recorder, const struct stored_run *earlier)
{
    static const char *const kept[] = {"command", "job_digest", "command_line",      "directory",
                                       "git",     "bad_hosts",  "largest_world_size"};
    struct run_record *record = &recorder->record;
    millis started = stored_run_read_time(earlier->started_text);
    record->started = timespec_of(started);
    record->attempts = earlier->attempts;
    record->world_size = earlier->world_size;
    record->history = json_incref(json_object_get(earlier->json, "history"));
    record->lost_log_bytes = recorder->earlier_lost_bytes = earlier->lost_log_bytes;
    if (earlier->plan)
        json_append(&record->plan, json_incref(json_object_get(earlier->json, "plan")));
    for (size_t i = 0; i < COUNT_OF(kept); i++)
        if (json_object_get(earlier->json, kept[i]))
            json_object_set(record->details, kept[i], json_object_get(earlier->json, kept[i]));
}

struct recorder *recorder_create(const struct job *job, struct recorder_request request)
{
    const char *directory = request.directory;
    struct recorder *recorder = mem_array(1, sizeof *recorder);
    recorder->subscriber = (struct subscriber){.receive = on_event, .context = recorder};
    recorder->record = (struct run_record){.run_id = job->run_id,
                                           .job_digest = identity_digest(job),
                                           .command = describe_command(job),
                                           .controller_host = hostname_own(),
                                           .directory = directory,
                                           .allocation = request.allocation,
                                           .is_queued = request.is_queued,
                                           .details = describe_details(job)};
    recorder->defers_end = request.defers_end;
    recorder->describe = request.describe;
    recorder->context = request.context;
    recorder->command = event_command_create(request.tells_of_events ? job : NULL);
    clock_gettime(CLOCK_REALTIME, &recorder->record.started);
    if (request.earlier)
        adopt_earlier(recorder, request.earlier);
    recorder->record.attempts =
        (uint32_t)max_size(recorder->record.attempts, request.earlier_attempts);
    if (request.slurm)
        json_object_set(recorder->record.details, "slurm", request.slurm);
    events_subscribe(&recorder->subscriber);
    if (!directory)
        return recorder;
    recorder->sink = sink_create(warn_of_error, recorder);
    recorder->record_file.path = str_copy(directory);
    recorder->events_file.fd = -1;
    recorder->events_file.path = run_dir_events_path(directory);
    if (request.is_queued)
        append_event(recorder, &(struct run_event){.kind = EVENT_QUEUED, .message = "submitted"},
                     "queued");
    save(recorder);
    return recorder;
}

void recorder_add_detail(struct recorder *recorder, const char *key, json_t *value)
{
    json_object_set_new(recorder->record.details, key, value);
    if (!recorder->defers_end || !recorder->record.report)
        save(recorder);
}

void recorder_end(struct recorder *recorder)
{
    struct run_record *record = &recorder->record;
    append_event(recorder,
                 &(struct run_event){.kind = EVENT_ENDED,
                                     .attempt = record->attempts - (record->attempts > 0),
                                     .report = record->report},
                 "ended");
    save(recorder);
}

void recorder_copy_progress(struct recorder *recorder, uint32_t attempts, uint32_t world_size,
                            const struct exit_report *failure)
{
    recorder->record.attempts = attempts;
    recorder->record.world_size = world_size;
    if (failure)
        run_record_add_history(&recorder->record, failure, failure->message);
    save(recorder);
}

void recorder_end_with(struct recorder *recorder, const struct exit_report *report)
{
    clock_gettime(CLOCK_REALTIME, &recorder->record.ended);
    recorder->record.report = report;
    recorder_end(recorder);
}

void recorder_queue(struct recorder *recorder, const char *why)
{
    struct run_record *record = &recorder->record;
    run_record_add_history(record, record->report, why);
    record->report = NULL;
    record->is_queued = true;
    append_event(
        recorder,
        &(struct run_event){.kind = EVENT_QUEUED, .attempt = record->attempts, .message = why},
        "queued");
    save(recorder);
}

static bool has_saved(void *context)
{
    return recorder_has_saved(context);
}

void recorder_await_saving(struct recorder *recorder)
{
    loop_run(has_saved, recorder, MINUTE);
}

void recorder_await_command(struct recorder *recorder)
{
    event_command_finish(recorder->command);
    recorder->command = NULL;
}

void recorder_destroy(struct recorder *recorder)
{
    if (!recorder)
        return;
    events_unsubscribe(&recorder->subscriber);
    run_record_free(&recorder->record);
    bool are_bad_hosts_written = sink_destroy(recorder->bad_hosts_sink);
    if (!sink_destroy(recorder->sink) || !are_bad_hosts_written)
        return;
    if (recorder->sink)
        fd_close(&recorder->events_file.fd);
    free(recorder->events_file.path);
    free(recorder->bad_hosts_file.path);
    free(recorder->record_file.path);
    free(recorder);
}

bool recorder_has_saved(struct recorder *recorder)
{
    bool has_saved = (!recorder->sink || sink_is_empty(recorder->sink)) &&
                     (!recorder->bad_hosts_sink || sink_is_empty(recorder->bad_hosts_sink));
    warn_of_error(recorder); /* the run may end before the loop hears of an error */
    return has_saved;
}

const struct run_record *recorder_record(const struct recorder *recorder)
{
    return &recorder->record;
}
