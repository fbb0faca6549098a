#include "store/stored_run.h"

#include "base/file.h"
#include "base/json.h"
#include "base/text.h"
#include "job/bounds.h"
#include "store/run_dir.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

enum { READ_SIZE = 16 << 10 };

json_t *stored_json_parse(const char *path, const char *text, struct error *err)
{
    json_error_t fault = {0};
    json_t *value = json_loads(text, 0, &fault);
    json_int_t format = json_integer_at(value, "format");
    if (format == JSON_FORMAT)
        return value;
    if (!value)
        error_set(err, "%s:%d:%d: this is not JSON (%s); restore the file", path, fault.line,
                  fault.column, fault.text);
    else
        error_set(err, "%s %s", path,
                  format > JSON_FORMAT ? "is from a newer rankrun; upgrade"
                                       : "is not rankrun's; name the logs themselves");
    json_decref(value);
    return NULL;
}

/* The plan comes last, so without `with_plan` the reading stops there. */
static int read_text(const char *path, bool with_plan, struct buffer *text)
{
    static const char sign[] = RUN_FILE_PLAN_SIGN;
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    ssize_t got = fd < 0 ? -1 : 1;
    char *plan = NULL;
    while (got > 0 && !plan && (got = read(fd, buffer_reserve(text, READ_SIZE), READ_SIZE)) > 0) {
        size_t searched = text->length - min_size(text->length, sizeof sign);
        text->length += (size_t)got;
        plan = with_plan ? NULL : strstr(buffer_text(text) + searched, sign);
    }
    if (plan)
        memcpy(plan, "}", sizeof "}");
    fd_close(&fd);
    return got < 0 ? -1 : 0;
}

millis stored_run_read_time(const char *text)
{
    struct tm utc = {0};
    const char *rest = strptime(text, "%Y-%m-%dT%H:%M:%S", &utc);
    if (!rest)
        return 0;
    return (timegm(&utc) * SECOND) + (*rest == '.' ? strtol(rest + 1, NULL, 10) % SECOND : 0);
}

static time_t time_at(const json_t *object, const char *key)
{
    return stored_run_read_time(json_text_at(object, key)) / SECOND;
}

static const char *cause_at(const json_t *object)
{
    const char *cause = json_text_at(json_object_get(object, "cause"), "message");
    return *cause ? cause : json_text_at(object, "message");
}

/* A full disk may have left no room for the plan. */
static void read_ranks(struct stored_run *run)
{
    const json_t *ranks = json_object_get(run->plan, "ranks");
    run->rank_count = ranks ? json_array_size(ranks) : min_size(run->world_size, MAX_RANKS);
    run->ranks = mem_array(run->rank_count, sizeof *run->ranks);
    for (uint32_t i = 0; i < run->rank_count; i++) {
        const json_t *rank = json_array_get(ranks, i);
        run->ranks[i] =
            (struct stored_rank){rank ? (uint32_t)json_integer_at(rank, "rank") : i,
                                 (uint32_t)json_integer_at(rank, "local_rank"),
                                 json_text_at(rank, "role"), json_text_at(rank, "host")};
    }
}

static struct stored_run *read_record(json_t *json)
{
    static const char *const statuses[] = {[STORED_QUEUED] = "queued",
                                           [STORED_RUNNING] = "running",
                                           [STORED_SUCCEEDED] = "succeeded",
                                           [STORED_FAILED] = "failed",
                                           [STORED_STOPPED] = "stopped"};
    const json_t *controller = json_object_get(json, "controller");
    const json_t *history = json_object_get(json, "history");
    const json_t *plan = json_object_get(json, "plan");
    struct stored_run *run = mem_array(1, sizeof *run);
    *run = (struct stored_run){
        .json = json,
        .run_id = json_text_at(json, "run_id"),
        .status_word = json_text_at(json, "status"),
        .exit_code = json_is_integer(json_object_get(json, "exit_code"))
                         ? (int)json_integer_at(json, "exit_code")
                         : -1,
        .attempts = (uint32_t)json_integer_at(json, "attempts"),
        .world_size = (uint32_t)json_integer_at(json, "world_size"),
        .largest_world_size =
            (uint32_t)min_size((size_t)json_integer_at(json, "largest_world_size"), MAX_RANKS),
        .started_text = json_text_at(json, "started"),
        .started = time_at(json, "started"),
        .ended = time_at(json, "ended"),
        .command = json_text_at(json, "command"),
        .job_digest = json_text_at(json, "job_digest"),
        .cause = cause_at(json),
        .name = json_text_at(json, "name"),
        .slurm = json_object_get(json, "slurm"),
        .controller_host = json_text_at(controller, "host"),
        .controller_pid = (pid_t)json_integer_at(controller, "pid"),
        .lost_log_bytes = (uint64_t)json_integer_at(json, "lost_log_bytes"),
        .failures = mem_array(json_array_size(history), sizeof *run->failures),
        .failure_count = json_array_size(history),
        .plan = json_is_object(plan) ? plan : NULL,
        .engine = json_text_at(plan, "engine"),
    };
    for (enum stored_status status = STORED_QUEUED; status < COUNT_OF(statuses); status++)
        run->status = text_equal(run->status_word, statuses[status]) ? status : run->status;
    for (size_t i = 0; i < run->failure_count; i++)
        run->failures[i] = (struct stored_failure){
            (uint32_t)json_integer_at(json_array_get(history, i), "attempt"),
            cause_at(json_array_get(history, i))};
    return run;
}

struct stored_run *stored_run_load(const char *directory, bool with_plan, struct error *err)
{
    char *path = run_dir_record_path(directory);
    struct buffer text = {0};
    json_t *json = NULL;
    if (read_text(path, with_plan, &text) < 0)
        error_set(err, "cannot read %s: %s; check the path", path, strerror(errno));
    else
        json = stored_json_parse(path, buffer_text(&text), err);
    buffer_free(&text);
    free(path);
    struct stored_run *run = json ? read_record(json) : NULL;
    if (run && with_plan)
        read_ranks(run);
    return run;
}

bool stored_run_has_ended(const struct stored_run *run)
{
    return run->status != STORED_QUEUED && run->status != STORED_RUNNING;
}

void stored_run_destroy(struct stored_run *run)
{
    if (!run)
        return;
    json_decref(run->json);
    free(run->failures);
    free(run->ranks);
    free(run);
}
