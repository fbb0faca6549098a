#include "base/statistics.h"

#include "base/mem.h"

#include <math.h>

/* Leaves the value of that rank in its place, with no larger one before it. Sorting millions of
 * samples would take longer than reading them. */
static void select_rank(double *values, ptrdiff_t count, ptrdiff_t rank)
{
    for (ptrdiff_t low = 0, high = count - 1; low < high;) {
        double pivot = values[rank];
        ptrdiff_t left = low;
        ptrdiff_t right = high;
        while (left <= right) {
            while (values[left] < pivot)
                left++;
            while (values[right] > pivot)
                right--;
            if (left > right)
                break;
            double moved = values[left];
            values[left++] = values[right];
            values[right--] = moved;
        }
        low = right < rank ? left : low;
        high = rank < left ? right : high;
    }
}

double statistics_median(double *values, size_t count)
{
    if (count == 0)
        return NAN;
    size_t middle = count / 2;
    select_rank(values, (ptrdiff_t)count, (ptrdiff_t)middle);
    if (count % 2)
        return values[middle];
    double below = values[0];
    for (size_t i = 1; i < middle; i++)
        below = values[i] > below ? values[i] : below;
    return (below + values[middle]) / 2;
}

struct summary statistics_summarise(double *values, size_t count)
{
    if (count == 0)
        return (struct summary){0, NAN, NAN, NAN, NAN, NAN};
    struct summary summary = {count, values[0], NAN, values[0], 0, NAN};
    for (size_t i = 0; i < count; i++) {
        summary.least = values[i] < summary.least ? values[i] : summary.least;
        summary.most = values[i] > summary.most ? values[i] : summary.most;
        summary.mean += values[i];
    }
    summary.mean /= (double)count;
    double squares = 0;
    for (size_t i = 0; i < count; i++)
        squares += (values[i] - summary.mean) * (values[i] - summary.mean);
    if (count > 1)
        summary.spread = sqrt(squares / (double)(count - 1)) / summary.mean;
    summary.median = statistics_median(values, count);
    return summary;
}

/* Student's t for 95%, on both sides. Degrees of freedom are rounded down, which widens it. */
static double critical_value(double freedom)
{
    static const double table[] = {12.706, 4.303, 3.182, 2.776, 2.571,
                                   2.447,  2.365, 2.306, 2.262, 2.228};
    size_t whole = max_size((size_t)(freedom + 1e-9), 1);
    return whole <= COUNT_OF(table) ? table[whole - 1] : 1.96 + (2.4 / ((double)whole - 1));
}

/* Welch's interval for the ratio of the means, stretched to hold that of the medians. */
struct interval statistics_ratio_interval(const struct summary *top, const struct summary *bottom)
{
    if (top->count < 2 || bottom->count < 2)
        return (struct interval){NAN, NAN};
    double a = top->spread * top->spread / (double)top->count;
    double b = bottom->spread * bottom->spread / (double)bottom->count;
    double factor = 1;
    if (a + b > 1e-24) {
        double freedom =
            (a + b) * (a + b) /
            ((a * a / (double)(top->count - 1)) + (b * b / (double)(bottom->count - 1)));
        factor += critical_value(freedom) * sqrt(a + b);
    }
    double ratio = top->median / bottom->median;
    double low = top->mean / bottom->mean / factor;
    double high = top->mean / bottom->mean * factor;
    return (struct interval){low < ratio ? low : ratio, high > ratio ? high : ratio};
}
