/* A run's step, loss and rate over time, in a fixed number of points. Neighbours are averaged as
 * the run grows longer. */
#pragma once

#include "base/json.h"
#include "metrics/progress.h"

enum { CURVE_MOST_POINTS = 400 };

struct curve_point {
    millis time; /* since 1970 */
    double step; /* NAN where unknown, like the next two */
    double loss;
    double rate;
    unsigned weight;
};

/* Zeroed at first. */
struct curve {
    struct curve_point points[CURVE_MOST_POINTS];
    size_t count;
    millis width; /* of a point */
    char unit[sizeof((struct progress *)0)->unit];
};

/* Rates in another unit than the latest are dropped. */
void curve_add(struct curve *curve, millis time, const struct progress *progress);
/* An object with `unit` and `points`, each of which is [time, step, loss, rate]. */
json_t *curve_to_json(const struct curve *curve);
/* Accepts NULL, and passes over what is no point. */
void curve_from_json(struct curve *curve, const json_t *object);
