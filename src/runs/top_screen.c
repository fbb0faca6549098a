#include "runs/top_screen.h"

#include "base/statistics.h"
#include "base/text.h"
#include "output/metrics_text.h"
#include "store/metrics_file.h"

#include <stdlib.h>

enum {
    LABEL_WIDTH = 9, /* of a chart's scale */
    CHART_ROWS = 5,
    FEWEST_TABLE_ROWS = 5,
    MOST_WARNING_ROWS = 5,
    LONGEST_HOST = 20,
    EIGHTHS = 8,
};

struct page {
    const struct top_view *view;
    struct strv *lines;
};

static size_t count_free_rows(const struct page *page)
{
    return page->view->rows - min_size(page->view->rows, page->lines->count);
}

/* How many bytes the first so many characters take. */
static size_t measure(const char *text, size_t characters)
{
    size_t length = 0;
    for (; text[length] && characters; characters--)
        for (length++; (text[length] & 0xc0) == 0x80;)
            length++;
    return length;
}

/* Breaks the text at spaces, into at most so many lines. */
static void add_text(const struct page *page, const char *text, size_t most_lines)
{
    struct buffer plain = {0};
    text_add_printable(&plain, text, strlen(text));
    for (char *at = buffer_text(&plain); (at = strpbrk(at, "\n\t"));)
        *at = ' ';
    const char *at = buffer_text(&plain);
    for (size_t line = 0; (*at || line == 0) && line < most_lines && count_free_rows(page);
         line++) {
        const char *indent = line && page->view->columns > LABEL_WIDTH ? "  " : "";
        size_t length = measure(at, page->view->columns - strlen(indent));
        const char *space =
            at[length] && line + 1 < most_lines ? memrchr(at, ' ', length + 1) : NULL;
        length = space && space > at ? (size_t)(space - at) : length;
        size_t shown = length;
        while (shown && at[shown - 1] == ' ')
            shown--;
        strv_printf(page->lines, "%s%.*s", indent, (int)shown, at);
        at += length + strspn(at + length, " ");
    }
    buffer_free(&plain);
}

static void add_owned(const struct page *page, char *text, size_t most_lines)
{
    if (*text)
        add_text(page, text, most_lines);
    free(text);
}

static void add_summary(const struct page *page)
{
    const json_t *state = page->view->state;
    const json_t *health = json_object_get(state, "health");
    const json_t *time = json_object_get(state, "time");
    size_t ranks = (size_t)json_integer_at(json_object_get(state, "ranks"), "count");
    size_t hosts = (size_t)json_integer_at(json_object_get(state, "hosts"), "count");
    struct strv parts = {0};
    add_text(page, page->view->heading, 1);
    if (ranks)
        strv_printf(&parts, "%zu rank%s on %zu host%s", ranks, text_plural(ranks), hosts,
                    text_plural(hosts));
    if (health && !text_equal(json_text_at(state, "phase"), "running"))
        strv_add(&parts, json_text_at(state, "phase"));
    else if (health && !text_equal(json_text_at(health, "state"), "unknown"))
        strv_add(&parts, json_text_at(health, "state"));
    if (json_is_object(time) && page->view->attempts)
        strv_add_owned(&parts,
                       metrics_text_of_time(metrics_file_read_time(time), page->view->attempts));
    add_owned(page, strv_join(&parts, ", "), 2);
    strv_free(&parts);
    add_owned(page, metrics_text_of_progress(json_object_get(state, "metrics")), 1);
}

static void add_warnings(const struct page *page)
{
    static const char *const lists[] = {"warnings", "stragglers"};
    const json_t *health = json_object_get(page->view->state, "health");
    struct strv messages = {0};
    if (*page->view->remark)
        strv_add(&messages, page->view->remark);
    if (*json_text_at(health, "message"))
        strv_add(&messages, json_text_at(health, "message"));
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        const json_t *list = json_object_get(health, lists[i]);
        for (size_t place = 0; place < json_array_size(list); place++)
            strv_add(&messages, json_text_at(json_array_get(list, place), "message"));
    }
    size_t end = page->lines->count + MOST_WARNING_ROWS;
    for (size_t i = 0; i < messages.count && page->lines->count + 1 < end; i++)
        add_owned(page, str_format("! %s", messages.items[i]),
                  min_size(end - page->lines->count, 3));
    strv_free(&messages);
}

struct plot {
    double *values; /* one for each column; NAN for none */
    size_t width;
    double least;
    double most;
};

/* A column without a point shows the latest before it. */
static struct plot make_plot(const struct curve *curve, bool is_rate, size_t width)
{
    struct plot plot = {mem_array(width, sizeof *plot.values), width, NAN, NAN};
    const struct curve_point *point = curve->points;
    const struct curve_point *end = point + curve->count;
    double latest = NAN;
    millis span = end[-1].time - point->time;
    for (size_t column = 0; column < width; column++) {
        millis until = curve->points->time + (span * (millis)(column + 1) / (millis)width);
        double sum = 0;
        size_t count = 0;
        for (; point < end && point->time <= until; point++) {
            double value = is_rate ? point->rate : point->loss;
            latest = value;
            if (isnan(value))
                continue;
            sum += value;
            count++;
        }
        plot.values[column] = count ? sum / (double)count : latest;
        plot.least = min_real(plot.values[column], plot.least);
        plot.most = max_real(plot.values[column], plot.most);
    }
    plot.least = is_rate && !isnan(plot.least) ? 0 : plot.least;
    return plot;
}

static void add_plot_row(const struct plot *plot, size_t row, bool has_unicode, struct buffer *out)
{
    static const char *const blocks[] = {" ", "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
    static const char *const letters[] = {" ", "_", "_", ".", ".", ":", ":", "#", "#"};
    bool has_label = row == 0 || (row == CHART_ROWS - 1 && plot->least < plot->most);
    buffer_printf(out, "%*s ", LABEL_WIDTH - 1,
                  has_label ? metrics_text_of_figure(row ? plot->least : plot->most).text : "");
    for (size_t column = 0; column < plot->width; column++) {
        double share = plot->most > plot->least
                           ? (plot->values[column] - plot->least) / (plot->most - plot->least)
                           : 1;
        double height = 1.5 + (share * ((CHART_ROWS * EIGHTHS) - 1)) -
                        (double)((CHART_ROWS - 1 - row) * EIGHTHS);
        size_t level =
            isnan(plot->values[column]) ? 0 : (size_t)min_real(max_real(height, 0), EIGHTHS);
        buffer_add_text(out, (has_unicode ? blocks : letters)[level]);
    }
}

static void add_plots(const struct page *page, const struct curve *curve)
{
    size_t half = page->view->columns / 2;
    struct plot plots[] = {make_plot(curve, false, half - LABEL_WIDTH - 1),
                           make_plot(curve, true, half - LABEL_WIDTH - 1)};
    const char *titles[] = {"loss", curve->unit};
    struct duration_text span =
        duration_round(curve->points[curve->count - 1].time - curve->points->time);
    add_text(page, "", 1);
    for (size_t row = 0; row <= CHART_ROWS; row++) {
        struct buffer line = {0};
        for (size_t i = 0; i < COUNT_OF(plots); i++) {
            if (isnan(plots[i].most))
                continue;
            char *title = str_format("%s, over %s", titles[i], span.text);
            if (row == 0)
                buffer_printf(&line, "%*s%-*.*s", LABEL_WIDTH, "", (int)plots[i].width,
                              (int)plots[i].width, title);
            else
                add_plot_row(&plots[i], row - 1, page->view->has_unicode, &line);
            buffer_add_text(&line, " ");
            free(title);
        }
        add_text(page, buffer_text(&line), 1);
        buffer_free(&line);
    }
    free(plots[0].values);
    free(plots[1].values);
}

static void add_curves(const struct page *page)
{
    struct curve *curve = mem_array(1, sizeof *curve);
    curve_from_json(curve, json_object_get(page->view->state, "curve"));
    size_t figures = 0;
    for (size_t i = 0; i < curve->count; i++)
        figures += !isnan(curve->points[i].loss) || !isnan(curve->points[i].rate);
    if (figures > 1 && page->view->columns >= 4 * LABEL_WIDTH &&
        count_free_rows(page) >= CHART_ROWS + 2 + FEWEST_TABLE_ROWS)
        add_plots(page, curve);
    free(curve);
}

static char *describe_number(const json_t *row, const char *key, const char *unit)
{
    return json_object_get(row, key)
               ? str_format("%lld%s", (long long)json_integer_at(row, key), unit)
               : str_copy("-");
}

#define ROW_FORMAT "%-11s %-*s %6s %8s %4s %7s  %s"

/* Hosts' names differ at their ends, so a long one keeps its end. */
static void add_row(const struct page *page, const json_t *row, int host_width)
{
    const char *role = json_text_at(row, "role");
    const char *host = json_text_at(row, "host");
    long long first = json_integer_at(row, "rank");
    long long last = first + json_integer_at(row, "rank_count") - 1;
    char *ranks = str_format("%s%s%lld", role, *role ? ":" : "", first);
    if (last > first)
        str_replace(&ranks, str_format("%s-%lld", ranks, last));
    size_t length = strcspn(host, ".") > 3 ? strcspn(host, ".") : strlen(host);
    size_t cut = length - min_size(length, LONGEST_HOST);
    char *name = str_slice(host + cut, length - cut);
    char *cpu = describe_number(row, "cpu_percent", "%");
    char *lag = describe_number(row, "lag_percent", "%");
    uint64_t memory = (uint64_t)json_integer_at(row, "memory_mb") * 1000000;
    add_owned(page,
              str_format(ROW_FORMAT, ranks, host_width, name, cpu,
                         json_object_get(row, "memory_mb") ? text_size(memory).text : "-", lag,
                         json_object_get(row, "silent_ms")
                             ? duration_round(json_integer_at(row, "silent_ms")).text
                             : "-",
                         json_text_at(row, "note")),
              1);
    free(ranks);
    free(name);
    free(cpu);
    free(lag);
}

static void add_rows(const struct page *page, const json_t *table, size_t most, const char *noun,
                     int host_width)
{
    const json_t *rows = json_object_get(table, "rows");
    size_t count = (size_t)json_integer_at(table, "count");
    size_t odd = (size_t)json_integer_at(table, "odd_count");
    size_t shown = min_size(json_array_size(rows), count > most && noun ? most - (most > 0) : most);
    for (size_t i = 0; i < shown; i++)
        add_row(page, json_array_get(rows, i), host_width);
    if (noun && shown < count && shown < odd)
        add_owned(
            page,
            str_format("and %zu more %s, of which %zu are odd", count - shown, noun, odd - shown),
            1);
    else if (noun && shown < count)
        add_owned(page, str_format("and %zu more %s, none of them odd", count - shown, noun), 1);
}

/* Where the ranks do not fit, the odd ones stand above a row for each host. */
static void add_table(const struct page *page)
{
    const json_t *ranks = json_object_get(page->view->state, "ranks");
    const json_t *hosts = json_object_get(page->view->state, "hosts");
    size_t count = (size_t)json_integer_at(ranks, "count");
    size_t host_count = (size_t)json_integer_at(hosts, "count");
    size_t width = strlen("HOST");
    for (size_t i = 0; i < json_array_size(json_object_get(hosts, "rows")); i++)
        width = max_size(
            width, strlen(json_text_at(json_array_get(json_object_get(hosts, "rows"), i), "host")));
    int host_width = (int)min_size(width, LONGEST_HOST);
    if (count == 0)
        return;
    add_text(page, "", 1);
    add_owned(page,
              str_format(ROW_FORMAT, "RANK", host_width, "HOST", "CPU", "MEMORY", "LAG", "SILENT",
                         "NOTE"),
              1);
    size_t room = count_free_rows(page);
    if (count <= room || host_count == 1 || host_count == count) {
        add_rows(page, ranks, room, "ranks", host_width);
        return;
    }
    add_rows(page, ranks, min_size((size_t)json_integer_at(ranks, "odd_count"), room / 2), NULL,
             host_width);
    add_rows(page, hosts, count_free_rows(page), "hosts", host_width);
}

void top_screen_compose(const struct top_view *view, struct strv *lines)
{
    struct page page = {view, lines};
    add_summary(&page);
    add_warnings(&page);
    add_curves(&page);
    add_table(&page);
}
