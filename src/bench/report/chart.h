/* Draws a line chart in SVG. It knows nothing of runs or cases. */
#pragma once

#include "base/buffer.h"
#include "base/strv.h"

enum { CHART_WIDTH = 480 };

struct point {
    double x;   /* from 0 at the left to 1 at the right */
    double y;   /* NAN leaves a gap */
    double low; /* of a whisker; NAN for none */
    double high;
    char *tip; /* or NULL, and then it has no marker */
};

struct trace {
    char *name; /* NULL keeps it out of the legend */
    size_t colour;
    bool is_ideal;
    struct point *points;
    size_t count;
};

struct tick {
    double x;
    char *text;
};

/* A vertical line. */
struct chart_event {
    double x;
    char *name;
    char *tip;
};

/* A chart owns all its texts. */
struct chart {
    char *title;
    char *x_name;
    struct tick *ticks;
    size_t tick_count;
    struct trace *traces;
    size_t count;
    struct chart_event *events; /* from left to right */
    size_t event_count;
    double shaded; /* from the left up to here */
};

/* Rules for light and dark, which a document needs once. */
extern const char chart_style[];

/* The trace moves when another is added. */
struct trace *chart_add_trace(struct chart *chart, char *name, size_t colour, bool is_ideal);
void chart_add_point(struct trace *trace, struct point point);
void chart_add_tick(struct chart *chart, double x, char *text);
void chart_add_event(struct chart *chart, struct chart_event event);

unsigned chart_height(const struct chart *chart);
/* Appends the chart at that place, and frees the chart. */
void chart_draw(struct chart *chart, unsigned x, unsigned y, struct buffer *out);
