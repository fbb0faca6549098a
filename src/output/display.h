/* One place where the labelled lines of many ranks end up: stdout, stderr or the --log file.
 *
 * A reader that is merely slower than the ranks slows them, as a pipe would. A reader that keeps
 * them waiting for more than a moment gets its output from a spool on disk, until it has
 * caught up. */
#pragma once

#include "base/sink.h"
#include "base/spool.h"
#include "link/message.h"
#include "output/screen.h"
#include "plan/plan.h"

struct display {
    struct target target;
    struct sink *sink;
    struct screen screen;
    struct event *refresh_timer;
    struct event *stall_timer;
    struct spool backlog;
    bool is_spooling;
    void (*changed)(void *context);
    void *context;
    bool has_colour;
    bool is_log;             /* a log gets whole lines even from a lone rank */
    uint32_t prompting_rank; /* or NO_RANK */
    struct strv labels;      /* one per rank */
    struct source *sources;  /* STREAM_COUNT per rank */
};

/* A screen that suits what is behind the descriptor. */
struct screen display_choose_screen(int fd, bool has_timestamps);
/* `changed` is called when there may be room again, nothing left to write, or an error. */
struct display *display_create(int fd, bool has_timestamps, void (*changed)(void *context),
                               void *context);
void display_destroy(struct display *display);
void display_label_ranks(struct display *display, struct plan *const *plans, size_t count);

/* Labels some ranks of one host. display_write then takes an index into `ranks` as the rank. */
void display_label_numbers(struct display *display, const struct job *job, const char *host,
                           const struct numbers *ranks);
void display_write(struct display *display, const struct output *output);
void display_note(struct display *display, const char *text);
/* Whole lines of rankrun's own, which get the time as the ranks' lines do. */
void display_say(struct display *display, const char *text);
/* Shows a prompt of this rank without waiting for the line's end. `rank` may be NO_RANK. */
void display_allow_prompts(struct display *display, uint32_t rank);
void display_note_enter(struct display *display);
void display_flush(struct display *display);
bool display_has_room(struct display *display);
bool display_is_drained(struct display *display);
/* Returns how many bytes the reader will not get. */
uint64_t display_skip_backlog(struct display *display);
