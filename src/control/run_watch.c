#include "control/run_watch.h"

#include "base/file.h"
#include "store/run_record.h"

#include <math.h>
#include <stdlib.h>

/* The interval between savings grows with the run's age, up to this. */
#define LONGEST_SAVING_INTERVAL (30 * SECOND)
enum { AGE_TO_SAVING_INTERVAL = 10, WARNINGS_AT_ONCE = 10 };

static json_t *describe_metrics(const struct run_watch *watch)
{
    const struct progress *progress = &watch->leader.progress;
    if (!watch->progress_time && watch->earlier_metrics)
        return json_incref(watch->earlier_metrics);
    bool has_time_left = progress->seconds_left > 0 && !watch->is_over;
    return json_pack(
        "{s:o, s:o, s:o, s:b, s:o, s:o, s:o, s:o}", "step",
        progress->has_step ? json_integer((json_int_t)progress->step) : json_null(), "total_steps",
        progress->last_step ? json_integer((json_int_t)progress->last_step) : json_null(), "loss",
        json_figure(progress->has_loss ? progress->loss : NAN), "is_nan",
        progress_has_bad_loss(progress), "rate",
        json_figure(progress->rate > 0 ? progress->rate : NAN), "unit",
        json_text(progress->rate > 0 ? progress->unit : NULL), "time_left_s",
        json_figure(has_time_left ? progress->seconds_left : NAN), "updated",
        watch->progress_time ? run_record_time_at(watch->progress_time) : json_null());
}

struct time_shares run_watch_time(const struct run_watch *watch)
{
    return watch->is_over ? watch->final_time : time_account_read(&watch->account, clock_now());
}

void run_watch_describe(const struct run_watch *watch, json_t *object)
{
    json_object_set_new(object, "metrics", describe_metrics(watch));
    json_object_set_new(object, "time", metrics_file_describe_time(run_watch_time(watch)));
    json_object_set(object, "peak_memory", watch->peak_memory ? watch->peak_memory : json_null());
}

static void save(struct run_watch *watch)
{
    if (!watch->request.directory)
        return;
    json_t *object = json_object();
    run_watch_describe(watch, object);
    millis now = watch->is_over ? watch->ended_at : clock_now();
    struct buffer text = metrics_file_compose(object, watch->curve,
                                              time_account_read_after_fault(&watch->account, now));
    if (!watch->sink) {
        watch->sink = sink_create(NULL, NULL);
        watch->file.path = path_join(watch->request.directory, METRICS_FILE);
    }
    sink_replace(watch->sink, &watch->file, &text, metrics_file_store);
}

static void on_saving_due(EVENT_ARGS)
{
    struct run_watch *watch = context;
    save(watch);
    millis interval = (clock_now() - watch->began) / AGE_TO_SAVING_INTERVAL;
    timer_start(watch->saving_timer,
                min_millis(max_millis(interval, SECOND), LONGEST_SAVING_INTERVAL));
}

static void take_up_earlier(struct run_watch *watch)
{
    struct metrics_file *earlier = metrics_file_load(watch->request.directory);
    if (!earlier)
        return;
    watch->account.settled = earlier->time_after_fault;
    watch->account.has_had_fault = earlier->time_after_fault.running > 0;
    watch->request.queued_since = earlier->saved;
    watch->earlier_metrics = json_incref(json_object_get(earlier->json, "metrics"));
    json_object_set_new(watch->earlier_metrics, "time_left_s", json_null());
    watch->peak_memory = json_incref(json_object_get(earlier->json, "peak_memory"));
    watch->curve =
        memcpy(mem_array(1, sizeof *watch->curve), &earlier->curve, sizeof *watch->curve);
    metrics_file_destroy(earlier);
}

struct run_watch *run_watch_create(struct run_watch_request request)
{
    struct run_watch *watch = mem_array(1, sizeof *watch);
    *watch = (struct run_watch){.account.settled_until = clock_now(),
                                .leader.rank = NO_RANK,
                                .request = request,
                                .saving_timer = loop_timer(on_saving_due, watch),
                                .began = clock_now()};
    if (request.is_continued && request.directory)
        take_up_earlier(watch);
    if (watch->request.queued_since)
        watch->account.settled.queued += max_millis(clock_wall() - watch->request.queued_since, 0);
    timer_start(watch->saving_timer, SECOND);
    return watch;
}

void run_watch_destroy(struct run_watch *watch)
{
    if (!watch)
        return;
    event_release(&watch->saving_timer);
    free(watch->curve);
    json_decref(watch->earlier_metrics);
    json_decref(watch->peak_memory);
    if (!sink_destroy(watch->sink))
        return;
    free(watch->file.path);
    free(watch);
}

void run_watch_note_start(struct run_watch *watch)
{
    watch->needs_leader = true;
    if (watch->account.ranks_started)
        return;
    time_account_note_start(&watch->account, clock_now());
    watch->has_advanced = false;
}

void run_watch_note_metrics(struct run_watch *watch, const struct rank_progress *metrics)
{
    time_account_note_work(&watch->account, clock_now());
    if (!watch->needs_leader && !rank_progress_leads(metrics, &watch->leader))
        return;
    watch->needs_leader = false;
    watch->leader = *metrics;
    if (metrics->progress.has_step && metrics->progress.step > watch->furthest_step) {
        watch->furthest_step = metrics->progress.step;
        watch->has_advanced = true;
    }
    watch->progress_time = clock_wall();
    watch->curve = watch->curve ? watch->curve : mem_array(1, sizeof *watch->curve);
    curve_add(watch->curve, watch->progress_time, &metrics->progress);
}

void run_watch_note_memory(struct run_watch *watch, uint32_t megabytes, uint32_t rank,
                           const char *role, const char *host)
{
    if (megabytes <= json_integer_at(watch->peak_memory, "mb"))
        return;
    json_decref(watch->peak_memory);
    watch->peak_memory = json_pack("{s:I, s:i, s:s*, s:o}", "mb", (json_int_t)megabytes, "rank",
                                   rank, "role", role, "host", json_text(host));
}

bool run_watch_may_warn(struct run_watch *watch, enum warning_kind kind)
{
    millis age = clock_now() - watch->began;
    millis *used_until = &watch->credit_used_until[kind];
    if (*used_until - age > (WARNINGS_AT_ONCE - 1) * HOUR)
        return false;
    *used_until = max_millis(*used_until, age) + HOUR;
    return true;
}

void run_watch_finish(struct run_watch *watch, struct outcome outcome)
{
    /* In a run that has succeeded, what looked like a stall was the last of the work. */
    watch->account.is_stalled = watch->account.is_stalled && outcome.status != OUTCOME_SUCCEEDED;
    watch->ended_at = clock_now();
    watch->final_time =
        (outcome.status == OUTCOME_FAILED ? time_account_read_after_fault
                                          : time_account_read)(&watch->account, watch->ended_at);
    watch->is_over = true;
    event_del(watch->saving_timer);
    if (watch->sink || watch->curve || watch->request.may_continue)
        save(watch);
}

bool run_watch_has_saved(const struct run_watch *watch)
{
    return !watch->sink || sink_is_empty(watch->sink);
}
