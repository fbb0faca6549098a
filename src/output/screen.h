/* Merges many streams of bytes into whole, labelled lines. No I/O: the result gathers in `out`.
 *
 * An unfinished line is held back until it ends. Progress bars and prompts never end, so
 * screen_refresh shows them: on a terminal in rows that are redrawn below the finished lines,
 * and elsewhere a bar as a line now and then, and a prompt as it is. */
#pragma once

#include "base/buffer.h"
#include "base/duration.h"

#include <stdbool.h>

enum {
    SCREEN_LONGEST_LINE = 16 << 20,
    SCREEN_MOST_HELD = 32 << 20, /* over all sources. Beyond either, a line is written in pieces */
};

/* Zeroed, but for the first two fields. */
struct source {
    const char *label; /* borrowed */
    bool may_prompt;   /* the rank reads the user's input */

    struct buffer held;
    size_t shown;            /* of `held`: a prompt, which is repeated whole if it is interrupted */
    size_t rows_up;          /* how many rows a nested bar has asked to go up */
    millis written_at;       /* when the bar was last written as a line; or 0 */
    bool is_drawing_written; /* that line has the bar as it is now */
    bool has_lost_first_text; /* the line has been drawn over */
    bool is_bar;              /* this line has redrawn itself */
    bool was_cut;             /* the screen has ended the line, to make way for other text */
    bool is_waiting;          /* is in the screen's `waiting` list */
};

/* Zeroed, but for the first four fields. */
struct screen {
    bool is_terminal;
    bool is_raw; /* one rank without labels: its bytes pass untouched */
    bool has_timestamps;
    millis bar_interval; /* off a terminal, between the lines that one bar gets */

    millis time; /* since 1970 */
    char timestamp[32];

    struct buffer out;
    struct source *open; /* the source of the unfinished line at the cursor, or NULL */
    bool after_return;
    struct source **waiting; /* those with unfinished lines, oldest first */
    size_t waiting_count;
    size_t held_bytes;
    size_t preview_rows;
};

/* For the timestamps and the bars of what is added next. */
void screen_set_time(struct screen *screen, millis time);
void screen_add(struct screen *screen, struct source *source, const char *bytes, size_t length);
/* Whole lines of rankrun's own. */
void screen_add_note(struct screen *screen, const char *text);
/* Shows bars and prompts. Call it a moment after screen_add has left `waiting_count` above 0.
 * Returns whether a bar is still waiting for its turn. */
bool screen_refresh(struct screen *screen);
/* The user pressed Enter, so the terminal has moved on from the prompt by itself. */
void screen_note_enter(struct screen *screen);
/* Writes out every unfinished line, as at the end of the run. */
void screen_flush(struct screen *screen);
void screen_free(struct screen *screen);
