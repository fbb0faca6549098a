#include "store/record_update.h"

#include "base/file.h"
#include "base/json.h"
#include "store/event_command.h"
#include "store/record_file.h"
#include "store/run_dir.h"
#include "store/run_record.h"

#include <fcntl.h>
#include <stdlib.h>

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

static void append_event(const char *directory, json_t *event, const struct job *job)
{
    char *path = run_dir_events_path(directory);
    int fd = open(path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, PRIVATE_FILE);
    struct buffer line = {0};
    json_append(&line, event);
    buffer_add_text(&line, "\n");
    fd_write_all(fd, line.data, line.length);
    fd_close(&fd);
    event_command_tell(job, "ended", buffer_text(&line));
    buffer_free(&line);
    free(path);
}

void record_update_end(const char *directory, struct record_end end)
{
    struct stored_run *run = stored_run_load(directory, true, &(struct error){0});
    if (!run || stored_run_has_ended(run)) {
        stored_run_destroy(run);
        return;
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
    append_event(directory, event, end.job);
    stored_run_destroy(run);
}
