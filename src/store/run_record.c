#include "store/run_record.h"

#include "base/file.h"
#include "base/json.h"
#include "store/run_dir.h"

#include <stdlib.h>
#include <unistd.h>

static json_t *describe_time(struct timespec time)
{
    char seconds[32] = "";
    struct tm utc;
    strftime(seconds, sizeof seconds, "%Y-%m-%dT%H:%M:%S", gmtime_r(&time.tv_sec, &utc));
    return json_sprintf("%s.%03ldZ", seconds, time.tv_nsec / 1000000);
}

json_t *run_record_time_at(millis time)
{
    return describe_time(timespec_of(time));
}

json_t *run_record_time_now(void)
{
    return run_record_time_at(clock_wall());
}

json_t *run_record_lag(double milliseconds)
{
    return json_real((double)(int64_t)((10 * milliseconds) + 0.5) / 10);
}

json_t *run_record_event(const char *run_id, const char *name, uint32_t attempt)
{
    return json_pack("{s:i, s:s, s:o, s:s, s:i}", "format", JSON_FORMAT, "run_id", run_id, "time",
                     run_record_time_now(), "event", name, "attempt", attempt);
}

const char *run_record_status(const struct run_record *record)
{
    static const char *const statuses[] = {[OUTCOME_SUCCEEDED] = "succeeded",
                                           [OUTCOME_FAILED] = "failed",
                                           [OUTCOME_STOPPED] = "stopped"};
    return record->report ? statuses[record->report->outcome.status]
                          : (record->is_queued ? "queued" : "running");
}

static json_t *describe_cause(const struct exit_report *report)
{
    static const char *const kinds[] = {
        [CAUSE_EXIT] = "exit",           [CAUSE_SIGNAL] = "signal",
        [CAUSE_OUT_OF_MEMORY] = "oom",   [CAUSE_HANG] = "hang",
        [CAUSE_MATCH] = "fail-on",       [CAUSE_LEFT_EARLY] = "left-early",
        [CAUSE_HOST_LOST] = "host-lost", [CAUSE_LAUNCHER_LOST] = "host-lost",
        [CAUSE_START] = "start",
    };
    if (!report || report->outcome.cause == CAUSE_NONE)
        return json_null();
    size_t rank = report->outcome.rank;
    return json_pack("{s:s, s:o, s:o, s:o, s:b, s:o, s:s*, s:o, s:s?, s:o, s:s?, s:i}", "kind",
                     kinds[report->outcome.cause], "rank",
                     rank == NOBODY ? json_null() : json_integer((json_int_t)rank), "host",
                     json_text(report->host), "message", json_text(report->message), "guess",
                     report->outcome.is_guess, "last_lines", json_texts(&report->last_lines),
                     "role", report->role, "devices", json_text(report->devices), "detail",
                     report->detail, "exception", json_text(report->exception), "remedy",
                     report->remedy, "alike", (int)report->alike_count);
}

void run_record_add_history(struct run_record *record, const struct exit_report *report,
                            const char *message)
{
    enum { MOST_KEPT = 20 };
    record->history = record->history ? record->history : json_array();
    json_array_append_new(
        record->history,
        json_pack("{s:i, s:o, s:i, s:o, s:o}", "attempt", record->attempts - (record->attempts > 0),
                  "ended", run_record_time_now(), "exit_code", report->outcome.exit_code, "cause",
                  describe_cause(report), "message", json_text(message)));
    if (json_array_size(record->history) > MOST_KEPT)
        json_array_remove(record->history, 0);
}

void run_record_free(struct run_record *record)
{
    free(record->job_digest);
    free(record->command);
    json_decref(record->history);
    json_decref(record->details);
    buffer_free(&record->plan);
}

char *run_record_json(const struct run_record *record)
{
    const struct exit_report *report = record->report;
    json_t *head =
        json_pack("{s:i, s:s, s:s, s:o, s:o, s:o, s:i, s:o, s:o, s:o, s:{s:o, s:i}}", "format",
                  JSON_FORMAT, "run_id", record->run_id, "status", run_record_status(record),
                  "exit_code", report ? json_integer(report->outcome.exit_code) : json_null(),
                  "started", describe_time(record->started), "ended",
                  report ? describe_time(record->ended) : json_null(), "attempts", record->attempts,
                  "cause", describe_cause(report), "run_dir", json_text(record->directory),
                  "allocation", json_text(record->allocation), "controller", "host",
                  json_text(record->controller_host), "pid", getpid());
    json_object_set_new(head, "job_digest", json_text(record->job_digest));
    json_object_set_new(head, "command", json_text(record->command));
    json_object_set_new(head, "world_size",
                        record->world_size ? json_integer(record->world_size) : json_null());
    json_object_set_new(head, "lost_log_bytes", json_integer((json_int_t)record->lost_log_bytes));
    json_object_set_new(head, "history",
                        record->history ? json_incref(record->history) : json_array());
    json_object_update(head, record->details);
    struct buffer out = {0};
    json_append_open(&out, head, "plan");
    buffer_add(&out, record->plan.data, record->plan.length);
    buffer_add_text(&out, record->plan.length ? "}\n" : "null}\n");
    return buffer_take(&out);
}
