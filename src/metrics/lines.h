/* Cuts a log into plain lines, however it arrives. Each redrawing of a progress bar is a line. */
#pragma once

#include "base/buffer.h"
#include "base/text_decode.h"
#include "job/bounds.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { LONGEST_LINE = 64 << 10, MOST_LABELLED_RANKS = 1 << 20 };

struct line {
    const char *text; /* without colour codes and the launcher's label */
    size_t length;
    uint32_t rank;
    bool has_weak_label; /* as in "[3] " or "3: ", which a program may print of its own accord */
    bool may_be_cut;     /* the log ends here, without a line break */
};

/* The caller fills in the first three fields, and zeroes the others. */
struct splitter {
    void (*take)(void *context, const struct line *line);
    void *context;
    bool may_have_labels;
    struct line line;
    size_t length;
    struct text_decoding decoding;
    bool is_redrawn;
    char text[LONGEST_LINE + 1];
};

/* For a rank's own stream, which has no labels and no byte order mark. The caller frees the
 * splitter. */
struct splitter *splitter_create_for_stream(void (*take)(void *context, const struct line *line),
                                            void *context);
/* A NUL must follow the bytes. A line over LONGEST_LINE is skipped. */
void splitter_feed(struct splitter *splitter, const char *bytes, size_t length);
void splitter_finish(struct splitter *splitter);
/* Whether the unfinished line is a complete drawing of a tqdm bar. tqdm ends a drawing only when it
 * begins the next. */
bool splitter_holds_whole_bar(const struct splitter *splitter);
