#include "bench/report/chart.h"

#include "base/text.h"
#include "bench/report/markup.h"

#include <math.h>
#include <stdlib.h>

enum {
    LEFT = 58,
    RIGHT = CHART_WIDTH - 22,
    TOP = 40,
    BOTTOM = 260,
    LEGEND_TOP = 318,
    LEGEND_STEP = 18,
    COLOURS = 8,
    LONGEST_LABEL = 58
};

const char chart_style[] =
    ":root{--paper:#fff;--ink:#1c2128;--faint:#59636e;--rule:#d8dee4;--shade:#eef1f4;--flag:#"
    "9a5b00;"
    "--c0:#0b6bcb;--c1:#c4520a;--c2:#0a7d5a;--c3:#a73d94;--c4:#856b00;--c5:#0a7f94;--c6:#c9304a;--"
    "c7:#5b5bd6}\n"
    "@media(prefers-color-scheme:dark){:root{--paper:#12161c;--ink:#e6ebf1;--faint:#9aa5b1;--rule:#"
    "333c47;--shade:#1e252e;--flag:#f0b84d;"
    "--c0:#5aa9f7;--c1:#f79552;--c2:#43c79a;--c3:#e58ad5;--c4:#d9c04a;--c5:#4cc7dd;--c6:#f77f90;--"
    "c7:#a5a5f7}}\n"
    ".paper{fill:var(--paper)}.shade{fill:var(--shade)}.rule{stroke:var(--rule)}"
    ".chart text{font:12px system-ui,sans-serif;fill:var(--faint)}"
    ".chart .title{font-size:14px;font-weight:600;fill:var(--ink)}"
    ".line{fill:none;stroke:currentColor;stroke-width:2;stroke-linejoin:round;stroke-linecap:round}"
    ".event{stroke:var(--flag);stroke-dasharray:2 3}.chart .flag{fill:var(--flag);font-size:11px}"
    ".ideal{stroke-dasharray:4 "
    "5;stroke-width:1.2}.whisker{stroke:currentColor}.mark{fill:currentColor}\n";

struct trace *chart_add_trace(struct chart *chart, char *name, size_t colour, bool is_ideal)
{
    chart->traces = mem_grow(chart->traces, chart->count, sizeof *chart->traces);
    chart->traces[chart->count] =
        (struct trace){.name = name, .colour = colour, .is_ideal = is_ideal};
    return &chart->traces[chart->count++];
}

void chart_add_point(struct trace *trace, struct point point)
{
    trace->points = mem_grow(trace->points, trace->count, sizeof point);
    trace->points[trace->count++] = point;
}

void chart_add_tick(struct chart *chart, double x, char *text)
{
    chart->ticks = mem_grow(chart->ticks, chart->tick_count, sizeof *chart->ticks);
    chart->ticks[chart->tick_count++] = (struct tick){x, text};
}

void chart_add_event(struct chart *chart, struct chart_event event)
{
    chart->events = mem_grow(chart->events, chart->event_count, sizeof event);
    chart->events[chart->event_count++] = event;
}

unsigned chart_height(const struct chart *chart)
{
    unsigned height = LEGEND_TOP - 4;
    for (size_t i = 0; i < chart->count; i++)
        height += chart->traces[i].name ? LEGEND_STEP : 0;
    return height;
}

/* The axis holds zero, and has about five round steps. */
struct axis {
    double step;
    unsigned steps; /* in all */
    unsigned steps_below_zero;
};

static struct axis choose_axis(const struct chart *chart)
{
    double most = 1e-12;
    double least = 0;
    for (const struct trace *trace = chart->traces; trace < chart->traces + chart->count; trace++) {
        for (const struct point *point = trace->points; point < trace->points + trace->count;
             point++) {
            double top = point->high > point->y ? point->high : point->y;
            most = top > most && top < 1e300 ? top : most;
            least = point->y < least && point->y > -1e300 ? point->y : least;
        }
    }
    static const double rounds[] = {1, 2, 2.5, 5};
    double power = 1e-12;
    size_t round = 0;
    while (power * rounds[round] * 5 < (most - least) * 0.9999) {
        round = (round + 1) % COUNT_OF(rounds);
        power *= round ? 1 : 10;
    }
    struct axis axis = {power * rounds[round], 1, 0};
    while (axis.step * axis.steps < most * 0.9999)
        axis.steps++;
    while (axis.step * axis.steps_below_zero < -least)
        axis.steps_below_zero++;
    axis.steps += axis.steps_below_zero;
    return axis;
}

static double across(double x)
{
    return (double)LEFT + (x * (RIGHT - LEFT));
}

static double down(struct axis axis, double y)
{
    return (double)BOTTOM -
           (((y / axis.step) + axis.steps_below_zero) / axis.steps * (BOTTOM - TOP));
}

/* A long text keeps its end, where names differ, and is whole in its tip. */
static void add_text(struct buffer *out, const char *attributes, double x, double y,
                     const char *text, size_t longest)
{
    const char *shown = text;
    while (markup_width(shown) > longest || (*shown & 0xc0) == 0x80)
        shown++;
    buffer_printf(out, "<text x=\"%.1f\" y=\"%.1f\"%s>%s", x, y, attributes,
                  shown > text ? "…" : "");
    markup_add_xml(out, shown);
    if (shown > text) {
        buffer_add_text(out, "<title>");
        markup_add_xml(out, text);
        buffer_add_text(out, "</title>");
    }
    buffer_add_text(out, "</text>\n");
}

static char *label_level(double value)
{
    if (value >= 1e6 && value < 1e12)
        return value >= 1e9 ? str_format("%gG", value / 1e9) : str_format("%gM", value / 1e6);
    return str_format("%g", value);
}

static void add_frame(const struct chart *chart, struct axis axis, struct buffer *out)
{
    add_text(out, " class=\"title\"", 12, 22, chart->title, LONGEST_LABEL - 8);
    if (chart->shaded > 0)
        buffer_printf(out,
                      "<rect class=\"shade\" x=\"%d\" y=\"%d\" width=\"%.1f\" height=\"%d\"/>\n",
                      LEFT, TOP, across(chart->shaded) - across(0), BOTTOM - TOP);
    for (unsigned i = 0; i <= axis.steps; i++) {
        double level = axis.step * ((double)i - axis.steps_below_zero);
        char *label = label_level(level);
        double y = down(axis, level);
        buffer_printf(out, "<path class=\"rule\" d=\"M%d %.1fH%d\"/>", LEFT, y, RIGHT);
        add_text(out, " text-anchor=\"end\"", LEFT - 7, y + 4, label, LONGEST_LABEL);
        free(label);
    }
    for (size_t i = 0; i < chart->tick_count; i++)
        add_text(out, " text-anchor=\"middle\"", across(chart->ticks[i].x), BOTTOM + 18,
                 chart->ticks[i].text, LONGEST_LABEL);
    add_text(out, " text-anchor=\"middle\"", across(0.5), BOTTOM + 37, chart->x_name,
             LONGEST_LABEL);
}

static void add_marker(const struct point *point, struct axis axis, struct buffer *out)
{
    double x = across(point->x);
    if (point->high > point->low)
        buffer_printf(out, "<path class=\"whisker\" d=\"M%.1f %.1fh8m-4 0V%.1fm-4 0h8\"/>", x - 4,
                      down(axis, point->high), down(axis, point->low));
    buffer_printf(out, "<circle class=\"mark\" cx=\"%.1f\" cy=\"%.1f\" r=\"3.5\"><title>", x,
                  down(axis, point->y));
    markup_add_xml(out, point->tip);
    buffer_add_text(out, "</title></circle>\n");
}

static void add_trace(const struct trace *trace, struct axis axis, unsigned legend_y,
                      struct buffer *out)
{
    const char *kind = trace->is_ideal ? "line ideal" : "line";
    buffer_printf(out, "<g style=\"color:var(--c%zu,#0b6bcb)\"><path class=\"%s\" d=\"",
                  trace->colour % COLOURS, kind);
    bool is_drawing = false;
    for (const struct point *point = trace->points; point < trace->points + trace->count; point++) {
        if (isfinite(point->y))
            buffer_printf(out, is_drawing ? "L%.1f %.1f" : "M%.1f %.1fh0", across(point->x),
                          down(axis, point->y));
        is_drawing = isfinite(point->y);
    }
    buffer_add_text(out, "\"/>\n");
    for (size_t i = 0; i < trace->count; i++)
        if (trace->points[i].tip)
            add_marker(&trace->points[i], axis, out);
    if (trace->name) {
        buffer_printf(out, "<path class=\"%s\" d=\"M14 %uh24\"/>", kind, legend_y - 4);
        add_text(out, "", 46, legend_y, trace->name, LONGEST_LABEL);
    }
    buffer_add_text(out, "</g>\n");
}

/* Where names would overlap, the first is shown. Each line has its tip. */
static void add_events(const struct chart *chart, struct buffer *out)
{
    const double name_width = 12;
    double free_from = 0;
    for (const struct chart_event *own = chart->events; own < chart->events + chart->event_count;
         own++) {
        double x = across(own->x);
        buffer_printf(out, "<g><path class=\"event\" d=\"M%.1f %dV%d\"/>", x, TOP, BOTTOM);
        if (x >= free_from) {
            buffer_printf(out, "<text class=\"flag\" transform=\"translate(%.1f %d)rotate(90)\">",
                          x + 3, TOP + 3);
            markup_add_xml(out, own->name);
            buffer_add_text(out, "</text>");
            free_from = x + name_width;
        }
        buffer_add_text(out, "<title>");
        markup_add_xml(out, own->tip);
        buffer_add_text(out, "</title></g>\n");
    }
}

static void chart_free(struct chart *chart)
{
    for (size_t i = 0; i < chart->event_count; i++) {
        free(chart->events[i].name);
        free(chart->events[i].tip);
    }
    free(chart->events);
    for (struct trace *trace = chart->traces; trace < chart->traces + chart->count; trace++) {
        for (size_t i = 0; i < trace->count; i++)
            free(trace->points[i].tip);
        free(trace->points);
        free(trace->name);
    }
    for (size_t i = 0; i < chart->tick_count; i++)
        free(chart->ticks[i].text);
    free(chart->ticks);
    free(chart->traces);
    free(chart->title);
    free(chart->x_name);
}

void chart_draw(struct chart *chart, unsigned x, unsigned y, struct buffer *out)
{
    struct axis axis = choose_axis(chart);
    unsigned height = chart_height(chart);
    buffer_printf(out,
                  "<svg class=\"chart\" x=\"%u\" y=\"%u\" width=\"%d\" height=\"%u\" viewBox=\"0 0 "
                  "%d %u\" role=\"img\" aria-label=\"",
                  x, y, CHART_WIDTH, height, CHART_WIDTH, height);
    markup_add_xml(out, chart->title);
    buffer_add_text(out, "\">\n");
    add_frame(chart, axis, out);
    add_events(chart, out);
    unsigned legend_y = LEGEND_TOP;
    for (size_t i = 0; i < chart->count; i++) {
        add_trace(&chart->traces[i], axis, legend_y, out);
        legend_y += chart->traces[i].name ? LEGEND_STEP : 0;
    }
    buffer_add_text(out, "</svg>\n");
    chart_free(chart);
}
