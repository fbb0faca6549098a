#include "store/record_update.h"

#include "base/file.h"
#include "base/json.h"
#include "store/event_command.h"
#include "store/record_file.h"
#include "store/run_dir.h"
#include "store/run_record.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/file.h>

/* Readers stop at the plan, so it stays last. */
static void store(const char *directory, json_t *record, json_t *changes, bool is_last)
{
    json_t *plan = json_incref(json_object_get(record, "plan"));
    json_object_del(record, "plan");
    json_object_update(record, changes);
    json_object_set_new(record, "plan", plan ? plan : json_null());
    struct buffer text = {0};
    json_append(&text, json_incref(record));
    buffer_add_text(&text, "\n");
    (is_last ? record_file_store_last : record_file_store)(directory, &text);
    buffer_free(&text);
    json_decref(changes);
}

void record_update(const char *directory, json_t *changes)
{
    struct stored_run *run = stored_run_load(directory, true, &(struct error){0});
    if (run)
        store(directory, run->json, json_incref(changes), false);
    json_decref(changes);
    stored_run_destroy(run);
}

/* Returns the event's line, or no bytes if the run has ended before. */
static struct buffer store_end(const char *directory, struct record_end end)
{
    struct buffer line = {0};
    struct stored_run *run = stored_run_load(directory, true, &(struct error){0});
    if (!run || stored_run_has_ended(run)) {
        stored_run_destroy(run);
        return line;
    }
    const char *status = end.cause_kind ? "failed" : "stopped";
    json_t *event = run_record_event(run->run_id, "ended", run->attempts - (run->attempts > 0));
    json_object_set_new(event, "message", json_text(end.message));
    json_object_set_new(event, "exit_code", json_integer(end.exit_code));
    json_object_set_new(event, "status", json_string(status));
    json_t *cause = end.cause_kind ? json_pack("{s:s, s:n, s:n, s:o, s:b, s:[]}", "kind",
                                               end.cause_kind, "rank", "host", "message",
                                               json_text(end.message), "guess", false, "last_lines")
                                   : json_null();
    store(directory, run->json,
          json_pack("{s:s, s:i, s:o, s:o, s:o}", "status", status, "exit_code", end.exit_code,
                    "ended", run_record_time_now(), "cause", cause, "message",
                    json_text(end.message)),
          true);
    json_append(&line, event);
    buffer_add_text(&line, "\n");
    stored_run_destroy(run);
    return line;
}

/* 'rankrun stop' and the run's batch job may both record the end, so they take turns. */
void record_update_end(const char *directory, struct record_end end)
{
    char *path = run_dir_events_path(directory);
    int events = open(path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, PRIVATE_FILE);
    flock(events, LOCK_EX);
    struct buffer line = store_end(directory, end);
    fd_write_all(events, line.data, line.length);
    fd_close(&events);
    if (line.length)
        event_command_tell(end.job, "ended", buffer_text(&line));
    buffer_free(&line);
    free(path);
}
