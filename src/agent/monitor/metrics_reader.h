/* Reads the step, loss and rate from the end of what a host's ranks have printed.
 *
 * It reads at intervals and at a bounded pace, so a flood of output costs no more than a trickle.
 * In a flood it sees only each rank's latest lines. */
#pragma once

#include "diagnose/output_tails.h"
#include "link/channel.h"

#include <sys/queue.h>

struct metrics_reader;

/* The caller fills in the first two fields, and zeroes the others. */
struct rank_metrics {
    uint32_t rank;
    const struct output_tails *tails;
    struct progress_reader progress_reader;
    size_t unread[STREAM_COUNT]; /* at the end of each tail */
    bool has_bad_loss;           /* the controller hears of each change to this, from any rank */
    bool is_due;
    TAILQ_ENTRY(rank_metrics) others;
};

struct metrics_reader *metrics_reader_create(struct channel *channel);
/* The ranks' metrics must outlive the reader. */
void metrics_reader_destroy(struct metrics_reader *reader);
/* So many bytes have been added to that tail. */
void metrics_reader_note_output(struct metrics_reader *reader, struct rank_metrics *rank,
                                enum stream stream, size_t length);
/* For a line that is not in the rank's output. */
void metrics_reader_take_line(struct metrics_reader *reader, struct rank_metrics *rank,
                              const char *line);
/* For a rank that has ended, whose last figures must precede the news of its end. */
void metrics_reader_finish(struct metrics_reader *reader, struct rank_metrics *rank);
/* When a rank last showed a figure, or 0. */
millis metrics_reader_last_progress(const struct metrics_reader *reader);
