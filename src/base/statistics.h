/* The little statistics that a report needs. */
#pragma once

#include <math.h>
#include <stdbool.h>
#include <stddef.h>

struct summary {
    size_t count;
    double least;
    double median;
    double most;
    double mean;
    double spread; /* the sample's standard deviation over its mean; NAN for a single value */
};

struct interval {
    double low; /* NAN if there is none */
    double high;
};

/* Both ignore a NAN, as fmin and fmax do. Calling fmin or fmax would load libm at every start. */
static inline double min_real(double a, double b)
{
    return a < b || isnan(b) ? a : b;
}

static inline double max_real(double a, double b)
{
    return a > b || isnan(b) ? a : b;
}

/* Both reorder the values, which are finite. Without any, they give NAN. */
double statistics_median(double *values, size_t count);
struct summary statistics_summarise(double *values, size_t count);

/* Where the ratio of two figures lies, with 95% confidence. Each summary needs at least two
 * values. */
struct interval statistics_ratio_interval(const struct summary *top, const struct summary *bottom);
