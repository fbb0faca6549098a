#include "metrics/curve.h"

#include "base/text.h"

#include <math.h>
#include <stdio.h>

static double blend(double old, unsigned old_weight, double new, unsigned new_weight)
{
    if (isnan(old) || isnan(new))
        return isnan(old) ? new : old;
    return old + ((new - old) * new_weight / (old_weight + new_weight));
}

static void place(struct curve *curve, struct curve_point point)
{
    struct curve_point *last = curve->points + curve->count - (curve->count > 0);
    if (curve->count == 0 || point.time - last->time >= curve->width) {
        curve->points[curve->count++] = point;
        return;
    }
    last->step = isnan(point.step) ? last->step : point.step;
    last->loss = blend(last->loss, last->weight, point.loss, point.weight);
    last->rate = blend(last->rate, last->weight, point.rate, point.weight);
    last->weight += point.weight;
}

/* The wall clock may be set back, and the points must stay in order. */
static void add_point(struct curve *curve, struct curve_point point)
{
    size_t count = curve->count;
    if (count == CURVE_MOST_POINTS) {
        millis span = curve->points[count - 1].time - curve->points->time;
        curve->width = (span / (CURVE_MOST_POINTS / 2)) + 1;
        curve->count = 0;
        for (size_t i = 0; i < count; i++)
            place(curve, curve->points[i]);
    }
    if (curve->count)
        point.time = max_millis(point.time, curve->points[curve->count - 1].time);
    place(curve, point);
}

void curve_add(struct curve *curve, millis time, const struct progress *progress)
{
    if (progress->rate > 0 && !text_equal(curve->unit, progress->unit)) {
        for (size_t i = 0; i < curve->count; i++)
            curve->points[i].rate = NAN;
        memcpy(curve->unit, progress->unit, sizeof curve->unit);
    }
    add_point(curve, (struct curve_point){
                         time, progress->has_step ? (double)progress->step : NAN,
                         progress->has_loss && isfinite(progress->loss) ? progress->loss : NAN,
                         progress->rate > 0 ? progress->rate : NAN, 1});
}

json_t *curve_to_json(const struct curve *curve)
{
    json_t *points = json_array();
    for (const struct curve_point *own = curve->points; own < curve->points + curve->count; own++)
        json_array_append_new(points, json_pack("[I, o, o, o]", (json_int_t)own->time,
                                                json_figure(own->step), json_figure(own->loss),
                                                json_figure(own->rate)));
    return json_pack("{s:o, s:o}", "unit", json_text(curve->unit), "points", points);
}

void curve_from_json(struct curve *curve, const json_t *object)
{
    const json_t *points = json_object_get(object, "points");
    *curve = (struct curve){0};
    snprintf(curve->unit, sizeof curve->unit, "%s", json_text_at(object, "unit"));
    for (size_t i = 0; i < json_array_size(points); i++) {
        const json_t *point = json_array_get(points, i);
        millis time = json_integer_value(json_array_get(point, 0));
        if (time > 0)
            add_point(curve, (struct curve_point){time, json_figure_value(json_array_get(point, 1)),
                                                  json_figure_value(json_array_get(point, 2)),
                                                  json_figure_value(json_array_get(point, 3)), 1});
    }
}
