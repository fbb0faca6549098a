#include "runs/log_order.h"

#include "job/bounds.h"
#include "metrics/scan.h"

#include <stdlib.h>

enum { LONGEST_INDEX_LINE = 200 };

static bool scan_numbers(const char *at, uint64_t *numbers, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if ((i && !scan_text(&at, " ")) || !scan_whole(&at, &numbers[i]))
            return false;
    return !*at;
}

static void add_stretch(struct log_order *order, struct log_stretch stretch)
{
    stretch.attempt = order->attempt;
    stretch.line = (uint32_t)order->count;
    order->stretches = mem_grow(order->stretches, order->count, sizeof stretch);
    order->stretches[order->count++] = stretch;
}

/* A later release may add kinds of line, and a full disk may have cut one short. */
static void take_line(struct log_order *order, const char *at)
{
    uint64_t numbers[3];
    if (scan_text(&at, "attempt ")) {
        if (!scan_numbers(at, numbers, 2))
            return;
        order->attempt = (uint32_t)numbers[0];
        add_stretch(order, (struct log_stretch){.time = (millis)numbers[1], .rank = NO_RANK});
    } else if (scan_text(&at, "size ")) {
        if (scan_numbers(at, numbers, 2) && numbers[0] < order->rank_count)
            order->earlier_sizes[numbers[0]] = numbers[1];
    } else if (scan_numbers(at, numbers, 3) && numbers[1] < order->rank_count) {
        add_stretch(order, (struct log_stretch){.time = (millis)numbers[0],
                                                .start = numbers[2],
                                                .earlier_size = order->earlier_sizes[numbers[1]],
                                                .rank = (uint32_t)numbers[1]});
    }
}

void log_order_grow(struct log_order *order, size_t rank_count)
{
    for (; order->rank_count < rank_count; order->rank_count++)
        order->earlier_sizes =
            mem_grow(order->earlier_sizes, order->rank_count, sizeof *order->earlier_sizes);
}

void log_order_add(struct log_order *order, const char *bytes, size_t length)
{
    struct buffer *line = &order->unfinished_line;
    for (const char *end = bytes + length; bytes < end;) {
        const char *line_break = memchr(bytes, '\n', (size_t)(end - bytes));
        buffer_add_tail(line, bytes, (size_t)((line_break ? line_break : end) - bytes),
                        LONGEST_INDEX_LINE);
        if (!line_break)
            return;
        take_line(order, buffer_text(line));
        line->length = 0;
        bytes = line_break + 1;
    }
}

/* The attempt comes first, as the next allocation's clock may be behind. */
static int by_time(const void *left, const void *right)
{
    const struct log_stretch *a = left;
    const struct log_stretch *b = right;
    if (a->attempt != b->attempt)
        return a->attempt < b->attempt ? -1 : 1;
    if (a->time != b->time && a->rank != NO_RANK && b->rank != NO_RANK)
        return a->time < b->time ? -1 : 1;
    return a->line < b->line ? -1 : 1;
}

void log_order_arrange(struct log_order *order)
{
    if (order->count == 0)
        return;
    qsort(order->stretches, order->count, sizeof *order->stretches, by_time);
    const struct log_stretch **next = mem_array(order->rank_count, sizeof(struct log_stretch *));
    for (size_t i = order->count; i-- > 0;) {
        struct log_stretch *own = &order->stretches[i];
        if (own->rank == NO_RANK)
            continue;
        const struct log_stretch *later = next[own->rank];
        own->end = later ? later->start : LOG_TO_ITS_END;
        own->earlier_size = later ? later->earlier_size : own->earlier_size;
        next[own->rank] = own;
    }
    free((void *)next);
}

void log_order_forget_stretches(struct log_order *order)
{
    free(order->stretches);
    order->stretches = NULL;
    order->count = 0;
}

void log_order_free(struct log_order *order)
{
    log_order_forget_stretches(order);
    free(order->earlier_sizes);
    buffer_free(&order->unfinished_line);
}

uint64_t log_stretch_find_end(const struct log_stretch *stretch, const struct log_gap *gaps,
                              size_t gap_count)
{
    uint64_t end = stretch->end;
    for (const struct log_gap *gap = gaps; gap < gaps + gap_count && end != LOG_TO_ITS_END; gap++) {
        if (gap->position < stretch->earlier_size || end <= gap->position)
            continue;
        end = max_size(end - min_size(end, gap->left_out), gap->position) + gap->length;
    }
    return end;
}
