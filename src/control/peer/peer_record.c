#include "control/peer/peer_record.h"

#include "base/file.h"
#include "base/status.h"
#include "base/text.h"
#include "store/control_files.h"
#include "store/recorder.h"
#include "store/run_dir.h"

#include <stdlib.h>

#define FIRST_HOST_KEY "first_host"

struct peer_record {
    struct job job; /* borrows all but its id */
    char *run_id;   /* NULL until the first news */
    struct run_dir directory;
    struct recorder *recorder; /* NULL if there is no record */
    struct control_files control_files;
    void (*stop)(void *context);
    void *context;
};

struct peer_record *peer_record_create(const struct job *job, void (*stop)(void *context),
                                       void *context)
{
    struct peer_record *record = mem_array(1, sizeof *record);
    *record = (struct peer_record){.job = *job, .stop = stop, .context = context};
    return record;
}

static void on_request(void *context, const char *request, const char *body)
{
    (void)body;
    const struct peer_record *record = context;
    struct buffer answer = {0};
    char *phase =
        str_format("joined to %s, which has the ranks' states and logs", record->job.link_addr);
    json_append(&answer, json_pack("{s:o, s:{s:s, s:n, s:[]}}", "phase", json_text(phase), "health",
                                   "state", "unknown", "suspect", "stragglers"));
    control_files_answer(&record->control_files, request, buffer_text(&answer));
    buffer_free(&answer);
    free(phase);
    if (text_starts_with(request, ASK_STOP))
        record->stop(record->context);
}

/* Returns the id for this host's record, which the caller frees. That is the run's id, unless a
 * record of that id exists. If the record is another peer's, this process's own id serves. If it is
 * the first host's, the result is "". */
static char *choose_id(const struct job *job, const char *run_id)
{
    char *place = run_dir_usual_place(run_id);
    struct stored_run *other = place ? stored_run_load(place, false, &(struct error){0}) : NULL;
    const char *chosen = place && !path_exists(place) ? run_id : NULL;
    if (other && json_object_get(other->json, FIRST_HOST_KEY))
        chosen = job->run_id;
    stored_run_destroy(other);
    free(place);
    return str_copy(chosen ? chosen : "");
}

static void begin(struct peer_record *record, const char *run_id)
{
    record->job.run_id = record->run_id = choose_id(&record->job, run_id);
    if (!*record->run_id ||
        run_dir_open(&record->directory, NULL, record->run_id, &(struct error){0}) < 0)
        return;
    record->recorder = recorder_create(
        &record->job, (struct recorder_request){.directory = record->directory.path});
    recorder_add_detail(record->recorder, FIRST_HOST_KEY, json_text(record->job.link_addr));
    record->control_files = (struct control_files){.received = on_request, .context = record};
    control_files_open(&record->control_files, record->directory.path);
}

static struct exit_report describe_end(int status, bool is_stop, char *message)
{
    return (struct exit_report){
        .outcome = {.status = is_stop       ? OUTCOME_STOPPED
                              : status == 0 ? OUTCOME_SUCCEEDED
                                            : OUTCOME_FAILED,
                    .exit_code = status,
                    .cause = status == 0 || is_stop ? CAUSE_NONE : CAUSE_EXIT,
                    .rank = NOBODY},
        .message = message};
}

void peer_record_note_news(struct peer_record *record, const struct job_news *news)
{
    if (!record->run_id)
        begin(record, news->standing.run_id);
    if (!record->recorder)
        return;
    struct exit_report failure = describe_end(STATUS_OWN_FAILURE, false, news->text);
    recorder_copy_progress(record->recorder, news->standing.attempts, news->world_size,
                           news->is_failure ? &failure : NULL);
}

void peer_record_finish(struct peer_record *record, int status, bool is_stop, const char *reason)
{
    struct exit_report report = describe_end(status, is_stop, *reason ? str_copy(reason) : NULL);
    if (record->recorder) {
        recorder_end_with(record->recorder, &report);
        recorder_await_saving(record->recorder);
    }
    control_files_close(&record->control_files);
    recorder_destroy(record->recorder);
    run_dir_close(&record->directory);
    free(report.message);
    free(record->run_id);
    free(record);
}
