#include "bench/report/run_page.h"

#include "base/file.h"
#include "base/text.h"
#include "bench/report/chart.h"
#include "bench/report/html.h"
#include "output/metrics_text.h"
#include "store/metrics_file.h"

#include <fcntl.h>
#include <math.h>
#include <stdlib.h>

enum { EVENTS_READ = 256 << 10, TICKS = 4 };

struct timeline {
    millis start;
    millis span;
    const json_t *events;
};

/* The latest, if there are very many. A live run may be in the middle of a line. */
static json_t *load_events(const char *directory)
{
    char *path = run_dir_events_path(directory);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    struct buffer text = {0};
    struct strv lines = {0};
    if (fd >= 0)
        fd_read_end(fd, EVENTS_READ, &text);
    strv_add_split(&lines, buffer_text(&text), '\n');
    json_t *events = json_array();
    for (size_t i = 0; i < lines.count; i++) {
        json_t *event = json_loads(lines.items[i], 0, NULL);
        if (stored_run_read_time(json_text_at(event, "time")))
            json_array_append(events, event);
        json_decref(event);
    }
    strv_free(&lines);
    buffer_free(&text);
    fd_close(&fd);
    free(path);
    return events;
}

static millis time_of(const json_t *event)
{
    return stored_run_read_time(json_text_at(event, "time"));
}

static struct timeline make_timeline(const struct curve *curve, const json_t *events)
{
    millis start = curve->count ? curve->points->time : NEVER;
    millis end = curve->count ? curve->points[curve->count - 1].time : 0;
    for (size_t i = 0; i < json_array_size(events); i++) {
        const json_t *event = json_array_get(events, i);
        if (start != NEVER && !text_equal(json_text_at(event, "event"), "started") &&
            time_of(event) < start)
            continue; /* the first wait in the queue would crowd the curves out */
        start = min_millis(start, time_of(event));
        end = max_millis(end, time_of(event));
    }
    return (struct timeline){start, start == NEVER ? 1 : max_millis(end - start, 1), events};
}

static double place_of(const struct timeline *timeline, millis time)
{
    return (double)(time - timeline->start) / (double)timeline->span;
}

static void add_chart(const struct curve *curve, bool is_rate, const struct timeline *timeline,
                      struct buffer *out)
{
    size_t count = 0;
    for (size_t i = 0; i < curve->count; i++)
        count += isnan(is_rate ? curve->points[i].rate : curve->points[i].loss) ? 0U : 1U;
    if (count == 0)
        return;
    struct chart chart = {.title =
                              is_rate ? str_format("Rate, in %s", curve->unit) : str_copy("Loss"),
                          .x_name = str_copy("time since the ranks first started")};
    struct trace *trace = chart_add_trace(&chart, NULL, is_rate ? 1 : 0, false);
    for (const struct curve_point *own = curve->points; own < curve->points + curve->count; own++)
        chart_add_point(trace, (struct point){place_of(timeline, own->time),
                                              is_rate ? own->rate : own->loss, NAN, NAN, NULL});
    for (millis tick = 0; tick <= TICKS; tick++)
        chart_add_tick(&chart, (double)tick / (double)TICKS,
                       str_copy(tick ? duration_round(timeline->span * tick / TICKS).text : "0"));
    for (size_t i = 0; i < json_array_size(timeline->events); i++) {
        const json_t *event = json_array_get(timeline->events, i);
        const char *name = json_text_at(event, "event");
        const char *message = json_text_at(event, "message");
        if (time_of(event) > timeline->start)
            chart_add_event(&chart, (struct chart_event){
                                        place_of(timeline, time_of(event)), str_copy(name),
                                        str_format("%s%s%s", name, *message ? ": " : "", message)});
    }
    chart_draw(&chart, 0, 0, out);
}

/* Takes over the text. */
static void add_fact(const char *name, char *text, struct buffer *out)
{
    if (*text) {
        html_add_element(out, "dt", name);
        html_add_element(out, "dd", text);
    }
    free(text);
}

static void add_facts(const struct stored_run *record, const json_t *state, struct buffer *out)
{
    const json_t *time = json_object_get(state, "time");
    buffer_add_text(out, "<dl>\n");
    add_fact("Name", str_copy(record->name), out);
    add_fact("Command", str_copy(record->command), out);
    add_fact("Status", str_copy(record->status_word), out);
    add_fact("Cause", str_copy(record->cause), out);
    add_fact("Progress", metrics_text_of_progress(json_object_get(state, "metrics")), out);
    if (json_is_object(time))
        add_fact("Time", metrics_text_of_time(metrics_file_read_time(time), record->attempts), out);
    add_fact("Peak memory", metrics_text_of_memory(json_object_get(state, "peak_memory")), out);
    buffer_add_text(out, "</dl>\n");
}

static void add_events(const struct timeline *timeline, struct buffer *out)
{
    buffer_add_text(
        out, "<h2>Events</h2>\n<div class=\"scroll\"><table id=\"events\">\n<tr><th>Time "
             "(UTC)</th><th>After</th><th>Attempt</th><th>Event</th><th>Message</th></tr>\n");
    for (size_t i = 0; i < json_array_size(timeline->events); i++) {
        const json_t *event = json_array_get(timeline->events, i);
        millis after = time_of(event) - timeline->start;
        char *attempt = str_format("%lld", (long long)json_integer_at(event, "attempt"));
        buffer_add_text(out, "<tr>");
        html_add_element(out, "td", json_text_at(event, "time"));
        html_add_element(out, "td", after < 0 ? "" : duration_round(after).text);
        html_add_element(out, "td", attempt);
        html_add_element(out, "td", json_text_at(event, "event"));
        html_add_element(out, "td", json_text_at(event, "message"));
        buffer_add_text(out, "</tr>\n");
        free(attempt);
    }
    buffer_add_text(out, "</table></div>\n");
}

static void add_run(const char *directory, const struct stored_run *record, struct buffer *out)
{
    json_t *state = metrics_file_load_state(directory, record);
    json_t *events = load_events(directory);
    struct curve *curve = mem_array(1, sizeof *curve);
    curve_from_json(curve, json_object_get(state, "curve"));
    struct timeline timeline = make_timeline(curve, events);
    char *heading = str_format("Run %s", record->run_id);
    html_add_element(out, "h1", heading);
    add_facts(record, state, out);
    buffer_add_text(out, "<div class=\"charts\" id=\"progress\">\n");
    add_chart(curve, false, &timeline, out);
    add_chart(curve, true, &timeline, out);
    buffer_add_text(out, curve->count
                             ? "</div>\n"
                             : "<p class=\"hint\">No loss or rate is on record.</p></div>\n");
    add_events(&timeline, out);
    free(heading);
    free(curve);
    json_decref(events);
    json_decref(state);
}

void run_page_add(const char *directory, const struct report_data *data, struct buffer *out)
{
    struct stored_run *record = stored_run_load(directory, false, &(struct error){0});
    html_begin_page("Run report", out);
    if (record)
        add_run(directory, record, out);
    if (data->count && data->cases->summary.count) {
        buffer_add_text(out, "<h2>Speed</h2>\n");
        html_add_table(data, out);
    }
    html_end_page(out);
    stored_run_destroy(record);
}
