#include "output/display.h"

#include "base/text.h"
#include "output/notes.h"

#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#define REFRESH_DELAY ((millis)100)
/* A pipe may lead to a person, as through tee. */
#define BAR_INTERVAL_IN_PIPE (2 * SECOND)
#define BAR_INTERVAL_IN_FILE (30 * SECOND)
#define LONGEST_STALL ((millis)250)
enum { KEPT_CAPACITY = 1 << 20, BACKLOG_PIECE = 128 << 10 };

static void send_backlog(struct display *display)
{
    struct buffer piece = {0};
    while (display->is_spooling && !sink_is_congested(display->sink)) {
        piece.length = 0;
        spool_take(&display->backlog, BACKLOG_PIECE, &piece);
        if (piece.length)
            sink_write(display->sink, &display->target, piece.data, piece.length);
        display->is_spooling = spool_length(&display->backlog) > 0;
    }
    buffer_free(&piece);
}

static void on_sink_changed(void *context)
{
    struct display *display = context;
    event_del(display->stall_timer);
    send_backlog(display);
    display->changed(display->context);
}

static void on_stalled(EVENT_ARGS)
{
    struct display *display = context;
    display->is_spooling = true;
    on_sink_changed(display);
}

static void send_screen(struct display *display)
{
    struct buffer *out = &display->screen.out;
    if (display->is_spooling)
        spool_add(&display->backlog, out->data, out->length);
    else if (out->length)
        sink_write(display->sink, &display->target, out->data, out->length);
    out->length = 0;
    if (out->capacity > KEPT_CAPACITY)
        buffer_free(out);
}

static void on_refresh(EVENT_ARGS)
{
    struct display *display = context;
    screen_set_time(&display->screen, clock_wall());
    if (screen_refresh(&display->screen))
        timer_start(display->refresh_timer, REFRESH_DELAY);
    send_screen(display);
}

struct screen display_choose_screen(int fd, bool has_timestamps)
{
    struct stat info;
    bool is_file = fstat(fd, &info) == 0 && S_ISREG(info.st_mode);
    return (struct screen){.is_terminal = fd_is_capable_terminal(fd),
                           .has_timestamps = has_timestamps,
                           .bar_interval = is_file ? BAR_INTERVAL_IN_FILE : BAR_INTERVAL_IN_PIPE};
}

struct display *display_create(int fd, bool has_timestamps, void (*changed)(void *context),
                               void *context)
{
    struct display *display = mem_array(1, sizeof *display);
    display->target.fd = fd;
    display->changed = changed;
    display->context = context;
    display->sink = sink_create(on_sink_changed, display);
    display->stall_timer = loop_timer(on_stalled, display);
    display->refresh_timer = loop_timer(on_refresh, display);
    display->screen = display_choose_screen(fd, has_timestamps);
    display->prompting_rank = NO_RANK;
    display->has_colour = fd_wants_colour(fd);
    return display;
}

static void forget_ranks(struct display *display)
{
    screen_free(&display->screen);
    display->screen = display_choose_screen(display->target.fd, display->screen.has_timestamps);
    display->prompting_rank = NO_RANK;
    for (size_t i = 0; i < display->labels.count * STREAM_COUNT; i++)
        buffer_free(&display->sources[i].held);
    free(display->sources);
    strv_free(&display->labels);
}

void display_destroy(struct display *display)
{
    if (!display)
        return;
    event_release(&display->refresh_timer);
    event_release(&display->stall_timer);
    spool_drop(&display->backlog, 0);
    forget_ranks(display);
    if (!sink_destroy(display->sink))
        return;
    log_file_destroy(display->target.log);
    if (display->target.fd > STDERR_FILENO)
        close(display->target.fd);
    free(display);
}

struct naming {
    enum label style;
    const char *role; /* may be NULL */
    const char *host;
    uint32_t rank;
    uint32_t ranks_before;
    const char *format; /* may be NULL; overrides the style */
    uint32_t local_rank;
};

static char *format_label(struct naming naming)
{
    struct buffer label = {0};
    for (const char *at = naming.format; *at; at++) {
        bool is_code = *at == '%' && at[1] && strchr("rlh%", at[1]);
        at += is_code;
        if (!is_code || *at == '%')
            buffer_add(&label, at, 1);
        else if (*at == 'h')
            buffer_add_text(&label, naming.host);
        else
            buffer_add_number(&label, *at == 'r' ? naming.rank : naming.local_rank);
    }
    return buffer_take(&label);
}

static void add_label(struct display *display, struct naming naming)
{
    static const int colours[] = {36, 35, 32, 34, 33}; /* red is kept for errors */
    if (naming.format || naming.style == LABEL_NONE) {
        strv_add_owned(&display->labels, naming.format ? format_label(naming) : str_copy(""));
        return;
    }
    const char *role = naming.role;
    const char *host = naming.style == LABEL_HOST ? naming.host : NULL;
    char *label = str_format("[%s%s%s%s%u]", role ? role : "", role ? ":" : "", host ? host : "",
                             host ? ":" : "", naming.rank);
    if (display->has_colour)
        strv_printf(&display->labels, "\033[%dm%s\033[0m ",
                    colours[(naming.ranks_before + naming.rank) % COUNT_OF(colours)], label);
    else
        strv_printf(&display->labels, "%s ", label);
    free(label);
}

static void begin_labels(struct display *display)
{
    if (display->labels.count) {
        display_flush(display);
        forget_ranks(display);
    }
}

static void end_labels(struct display *display)
{
    display->sources = mem_array(display->labels.count * STREAM_COUNT, sizeof *display->sources);
    for (size_t i = 0; i < display->labels.count * STREAM_COUNT; i++)
        display->sources[i].label = display->labels.items[i / STREAM_COUNT];
    display->screen.is_raw = display->labels.count == 1 && !*display->labels.items[0] &&
                             !display->is_log && !display->screen.has_timestamps;
}

void display_label_ranks(struct display *display, struct plan *const *plans, size_t count)
{
    begin_labels(display);
    for (size_t i = 0; i < count; i++) {
        const struct job *job = plans[i]->input.job;
        enum label style = job->label == LABEL_UNSET && count == 1 && plans[i]->world_size == 1
                               ? LABEL_NONE
                               : job->label;
        for (uint32_t rank = 0; rank < plans[i]->world_size; rank++)
            add_label(display, (struct naming){style, job->role, plan_host_of(plans[i], rank), rank,
                                               plans[i]->ranks_before, job->label_format,
                                               plans[i]->ranks[rank].local_rank});
    }
    end_labels(display);
}

void display_label_numbers(struct display *display, const struct job *job, const char *host,
                           const struct numbers *ranks)
{
    begin_labels(display);
    for (size_t i = 0; i < ranks->count; i++)
        add_label(display, (struct naming){job->label, NULL, host, ranks->items[i], 0,
                                           job->label_format, (uint32_t)i});
    end_labels(display);
}

void display_write(struct display *display, const struct output *output)
{
    struct source *source =
        &display->sources[((size_t)output->rank * STREAM_COUNT) + output->stream];
    if (display->screen.has_timestamps)
        screen_set_time(&display->screen, clock_wall());
    screen_add(&display->screen, source, output->bytes.data, output->bytes.length);
    send_screen(display);
    if (display->screen.waiting_count && !timer_is_running(display->refresh_timer))
        timer_start(display->refresh_timer, REFRESH_DELAY);
}

void display_note(struct display *display, const char *text)
{
    screen_add_note(&display->screen, text);
    send_screen(display);
    if (display->screen.waiting_count)
        timer_start(display->refresh_timer, REFRESH_DELAY);
}

void display_say(struct display *display, const char *text)
{
    screen_set_time(&display->screen, clock_wall());
    char *line = str_format("%s%s", display->screen.timestamp, text);
    display_note(display, line);
    free(line);
}

static void allow_prompts_of(struct display *display, uint32_t rank, bool allowed)
{
    for (size_t stream = 0; rank < display->labels.count && stream < STREAM_COUNT; stream++)
        display->sources[((size_t)rank * STREAM_COUNT) + stream].may_prompt = allowed;
}

void display_allow_prompts(struct display *display, uint32_t rank)
{
    allow_prompts_of(display, display->prompting_rank, false);
    allow_prompts_of(display, rank, true);
    if (rank != display->prompting_rank && display->screen.waiting_count)
        timer_start(display->refresh_timer, REFRESH_DELAY);
    display->prompting_rank = rank;
}

void display_note_enter(struct display *display)
{
    screen_note_enter(&display->screen);
}

void display_flush(struct display *display)
{
    screen_flush(&display->screen);
    send_screen(display);
}

bool display_has_room(struct display *display)
{
    if (display->is_spooling)
        return !spool_is_full(&display->backlog);
    bool is_congested = sink_is_congested(display->sink);
    if (is_congested && !timer_is_running(display->stall_timer))
        timer_start(display->stall_timer, LONGEST_STALL);
    return !is_congested;
}

bool display_is_drained(struct display *display)
{
    return sink_is_empty(display->sink) && spool_length(&display->backlog) == 0;
}

uint64_t display_skip_backlog(struct display *display)
{
    uint64_t skipped = spool_drop(&display->backlog, 0);
    if (skipped)
        sink_write(display->sink, &display->target, "\n", 1); /* a line may have been cut */
    return skipped;
}
