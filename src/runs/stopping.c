#include "runs/stopping.h"

#include "base/text.h"
#include "record/mailbox.h"
#include "runs/registry.h"

#include <poll.h>

#define ANSWER_PATIENCE (10 * SECOND)
enum { POLL_MS = 20, POLLS_BETWEEN_ASKING = 1000 };

static int ask_to_stop(struct known_run *run, struct error *err)
{
    struct letter letter = letter_write(run->directory, ASK_STOP);
    for (millis end = clock_now() + ANSWER_PATIENCE;
         letter.state <= LETTER_SENT && registry_is_live(run) && clock_now() < end;
         registry_refresh(run, false))
        letters_exchange(&letter, 1, POLL_MS);
    bool was_heard = letter.state == LETTER_ANSWERED || !registry_is_live(run);
    letter_free(&letter);
    const json_t *controller = json_object_get(run->record, "controller");
    return was_heard ? 0
                     : fail(err,
                            "its rankrun, process %lld on %s, does not answer; it may be "
                            "suspended, or another user's",
                            (long long)json_integer_value(json_object_get(controller, "pid")),
                            json_text_at(controller, "host"));
}

static int stop_run(const struct job *job, struct known_run *run, struct buffer *result,
                    struct error *err)
{
    bool was_live = registry_is_live(run);
    if (was_live && ask_to_stop(run, err) < 0)
        return -1;
    for (unsigned polls = 1; registry_is_live(run); polls++) {
        poll(NULL, 0, POLL_MS);
        registry_refresh(run, polls % POLLS_BETWEEN_ASKING == 0);
    }
    if (text_equal(run->status, "silent"))
        return fail(err,
                    "its rankrun on %s does not answer; if that has died, the ranks have ended too",
                    json_text_at(json_object_get(run->record, "controller"), "host"));
    const char *id = json_text_at(run->record, "run_id");
    if (job->json)
        json_append(result, json_pack("{s:i, s:s, s:s, s:O?}", "format", JSON_FORMAT, "run_id", id,
                                      "status", run->status, "exit_code",
                                      json_object_get(run->record, "exit_code")));
    else if (!job->quiet)
        buffer_printf(result, "Run %s %s: %s", id, was_live ? "has ended" : "had ended already",
                      run->status);
    buffer_add_text(result, result->length ? "\n" : "");
    return 0;
}

int stopping_stop(const struct job *job, struct buffer *result, struct error *err)
{
    struct known_runs runs;
    int status = registry_find(&job->command, true, &runs, err) < 0
                     ? -1
                     : stop_run(job, runs.items, result, err);
    registry_free(&runs);
    return status;
}
