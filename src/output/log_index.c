#include "output/log_index.h"

#include <inttypes.h>
#include <stdlib.h>

/* Each further stretch of the file doubles the spacing. */
enum { STRETCH = 4 << 20, MOST_DOUBLINGS = 30, MOST_MARKS_IN_SECOND = 1000 };
#define FIRST_SPACING ((millis)125)
#define SAME_MOMENT ((millis)10)

PRINTF_LIKE(2) static void add_line(struct log_index *index, const char *format, ...)
{
    size_t before = index->out.length;
    va_list args;
    va_start(args, format);
    buffer_vprintf(&index->out, format, args);
    va_end(args);
    index->size += index->out.length - before;
}

void log_index_add_mark(struct log_index *index, struct log_mark mark)
{
    add_line(index, "%" PRId64 " %u %" PRIu64 "\n", mark.time, mark.rank, mark.offset);
}

static millis find_spacing(const struct log_index *index)
{
    if (index->size < STRETCH && index->marks_in_second < MOST_MARKS_IN_SECOND)
        return 0;
    return FIRST_SPACING << min_size(index->size / STRETCH, MOST_DOUBLINGS);
}

void log_index_note_output(struct log_index *index, struct log_mark mark, millis *rank_marked)
{
    mark.time = max_millis(mark.time, index->last.time); /* the wall clock may be set back */
    if (mark.rank == index->last.rank && mark.time - index->last.time < SAME_MOMENT)
        return;
    index->last = mark;
    index->marks_in_second = mark.time / SECOND == index->second ? index->marks_in_second + 1 : 0;
    index->second = mark.time / SECOND;
    if (mark.time - *rank_marked >= find_spacing(index)) {
        *rank_marked = mark.time;
        log_index_add_mark(index, mark);
        return;
    }
    if (!index->skipped)
        index->skipped = mem_array(LOG_INDEX_LATEST_MARKS, sizeof *index->skipped);
    index->skipped[index->skipped_count++ % LOG_INDEX_LATEST_MARKS] = mark;
}

void log_index_end_attempt(struct log_index *index)
{
    size_t end = index->skipped_count;
    for (size_t i = end - min_size(end, LOG_INDEX_LATEST_MARKS); i < end; i++)
        log_index_add_mark(index, index->skipped[i % LOG_INDEX_LATEST_MARKS]);
    index->skipped_count = 0;
}

void log_index_note_attempt(struct log_index *index, millis time, uint32_t attempt)
{
    log_index_end_attempt(index);
    index->last = (struct log_mark){0};
    add_line(index, "attempt %u %" PRId64 "\n", attempt, time);
}

void log_index_note_earlier_size(struct log_index *index, uint32_t rank, uint64_t size)
{
    add_line(index, "size %u %" PRIu64 "\n", rank, size);
}

void log_index_free(struct log_index *index)
{
    buffer_free(&index->out);
    free(index->skipped);
}
