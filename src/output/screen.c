#include "output/screen.h"

#include <stdio.h>
#include <stdlib.h>

enum { MOST_PREVIEW_ROWS = 8, LONGEST_PREVIEW = 1024, LONGEST_PROMPT = 256, KEPT_CAPACITY = 4096 };

#define ERASE_ROW "\r\033[K"
#define ROW_UP "\033[A"
#define WRAP_OFF "\033[?7l"
#define WRAP_ON "\033[?7h"

static void erase_preview(struct screen *screen)
{
    for (size_t row = 0; row < screen->preview_rows; row++)
        buffer_add_text(&screen->out, row ? ROW_UP ERASE_ROW : ERASE_ROW);
    screen->preview_rows = 0;
}

/* Moves to where `source` may write; NULL asks for the start of a line. */
static void make_way(struct screen *screen, const struct source *source)
{
    erase_preview(screen);
    if (!screen->open || screen->open == source)
        return;
    buffer_add_text(&screen->out, "\n");
    screen->open->was_cut = screen->open->shown == 0;
    screen->open->shown = 0;
    screen->open = NULL;
}

/* Where the line ends that starts at `at`, with its break. */
static size_t find_line_end(const char *bytes, size_t at, size_t length)
{
    const char *end = memchr(bytes + at, '\n', length - at);
    return end ? (size_t)(end - bytes) + 1 : length;
}

/* The length of the rest of a line, or up to its next return that is not part of the break. */
static size_t segment_length(const char *rest, size_t length)
{
    const char *back = memchr(rest, '\r', length);
    size_t through = back ? (size_t)(back - rest) + 1 : length;
    return through < length && rest[through] != '\n' ? through : length;
}

/* A return takes the cursor back over the label, so the label is written again after it. */
static void write_labelled(struct screen *screen, struct source *source, const char *bytes,
                           size_t length)
{
    if (length && source->was_cut) {
        size_t ending = (size_t)(*bytes == '\r');
        ending += (size_t)(ending < length && bytes[ending] == '\n');
        bytes += ending;
        length -= ending;
        source->was_cut = false;
    }
    if (length == 0)
        return;
    make_way(screen, source);
    size_t label_length = strlen(source->label);
    bool has_returns = memchr(bytes, '\r', length) != NULL;
    bool needs_label = !screen->open || (screen->after_return && *bytes != '\n');
    for (size_t at = 0, size = 0, end = 0; at < length; at += size, needs_label = true) {
        end = at < end ? end : find_line_end(bytes, at, length);
        size = has_returns ? segment_length(bytes + at, end - at) : end - at;
        if (needs_label && screen->has_timestamps)
            buffer_add_text(&screen->out, screen->timestamp);
        if (needs_label)
            buffer_add(&screen->out, source->label, label_length);
        buffer_add(&screen->out, bytes + at, size);
    }
    screen->open = bytes[length - 1] == '\n' ? NULL : source;
    screen->after_return = bytes[length - 1] == '\r';
}

static void drop_held(struct screen *screen, struct source *source, size_t length)
{
    screen->held_bytes -= length;
    buffer_drop_front(&source->held, length);
    source->shown = 0;
    if (source->held.length == 0 && source->held.capacity > KEPT_CAPACITY)
        buffer_free(&source->held);
}

static void show_held(struct screen *screen, struct source *source)
{
    if (source->held.length > source->shown)
        write_labelled(screen, source, source->held.data + source->shown,
                       source->held.length - source->shown);
    source->shown = source->held.length;
}

static void release_held(struct screen *screen, struct source *source)
{
    show_held(screen, source);
    drop_held(screen, source, source->held.length);
}

static void hold(struct screen *screen, struct source *source, const char *bytes, size_t length)
{
    buffer_add(&source->held, bytes, length);
    screen->held_bytes += length;
    source->is_bar = source->is_bar || memchr(bytes, '\r', length);
    if (source->held.length > SCREEN_LONGEST_LINE || screen->held_bytes > SCREEN_MOST_HELD)
        release_held(screen, source);
    if (source->is_waiting)
        return;
    source->is_waiting = true;
    screen->waiting = mem_grow(screen->waiting, screen->waiting_count, sizeof(struct source *));
    screen->waiting[screen->waiting_count++] = source;
}

/* Forgets what a bar has drawn over, and returns the length of what it shows now. */
static size_t keep_last_drawing(struct screen *screen, struct source *source)
{
    size_t end = source->held.length;
    while (end && source->held.data[end - 1] == '\r')
        end--;
    const char *back = source->is_bar && end ? memrchr(source->held.data, '\r', end) : NULL;
    size_t start = back ? (size_t)(back - source->held.data) + 1 : 0;
    drop_held(screen, source, start);
    return end - start;
}

/* Wrapping is off, so that a row is a row whatever the terminal's width. */
static void draw_row(struct screen *screen, struct source *source)
{
    size_t length = keep_last_drawing(screen, source);
    if (length == 0)
        return;
    buffer_printf(&screen->out, "%s" WRAP_OFF "%s%s", screen->preview_rows++ ? "\n" : "",
                  screen->timestamp, source->label);
    buffer_add(&screen->out, source->held.data, min_size(length, LONGEST_PREVIEW));
    buffer_add_text(&screen->out, WRAP_ON);
}

static void draw_preview(struct screen *screen)
{
    erase_preview(screen);
    if (screen->open) /* an overlong line is passing through */
        return;
    /* A prompt comes last, so that the cursor stands behind it. */
    for (int prompts = 0; prompts <= 1; prompts++) {
        for (size_t i = 0; i < screen->waiting_count; i++) {
            struct source *source = screen->waiting[i];
            if (source->may_prompt != prompts)
                continue;
            if (prompts || screen->preview_rows < MOST_PREVIEW_ROWS)
                draw_row(screen, source);
            else
                keep_last_drawing(screen, source);
        }
    }
}

static void add_plain_lines(struct screen *screen, struct source *source, const char *bytes,
                            size_t length)
{
    const char *last_break = memrchr(bytes, '\n', length);
    size_t whole = last_break ? (size_t)(last_break - bytes) + 1 : 0;
    bool had_preview = screen->preview_rows > 0;
    if (whole) {
        release_held(screen, source);
        write_labelled(screen, source, bytes, whole);
        source->is_bar = false;
    }
    if (whole < length)
        hold(screen, source, bytes + whole, length - whole);
    if (whole && had_preview)
        draw_preview(screen);
}

/* The drawing stays held, as the program may add to it. */
static void write_drawing(struct screen *screen, struct source *source, bool ends_line)
{
    size_t length = keep_last_drawing(screen, source);
    bool is_blank = strspn(buffer_text(&source->held), " ") >= length;
    if (!source->is_drawing_written && (ends_line || !is_blank)) {
        write_labelled(screen, source, source->held.data, source->held.length);
        write_labelled(screen, source, "\n", 1);
        source->written_at = ends_line ? source->written_at : screen->time;
    }
    source->is_drawing_written = true;
}

static void end_bar(struct screen *screen, struct source *source, bool has_line_break)
{
    write_drawing(screen, source, has_line_break);
    drop_held(screen, source, source->held.length);
    source->is_bar = source->is_drawing_written = source->has_lost_first_text = false;
}

/* What stood on the line before a bar took it over may be a message, so that is never left out. */
static void write_first_drawing(struct screen *screen, struct source *source, bool was_written)
{
    const char *text = buffer_text(&source->held);
    const char *back = source->has_lost_first_text ? NULL : memchr(text, '\r', source->held.length);
    if (!back || back + strspn(back, "\r") >= text + source->held.length)
        return;
    source->has_lost_first_text = true;
    if (!was_written && text + strspn(text, " ") < back) {
        write_labelled(screen, source, text, (size_t)(back - text));
        write_labelled(screen, source, "\n", 1);
    }
}

/* Off a terminal, a line that is drawn over comes out as it was first and last drawn. */
static void add_lines(struct screen *screen, struct source *source, const char *bytes,
                      size_t length)
{
    while (!screen->is_terminal && length && (source->is_bar || memchr(bytes, '\r', length))) {
        size_t end = find_line_end(bytes, 0, length);
        size_t text = end - (bytes[end - 1] == '\n');
        if (source->is_bar || memchr(bytes, '\r', text)) {
            bool was_written = source->is_drawing_written;
            source->is_drawing_written =
                was_written && (text == 0 || (text == 1 && *bytes == '\r'));
            hold(screen, source, bytes, text);
            write_first_drawing(screen, source, was_written);
            keep_last_drawing(screen, source);
            if (text < end)
                end_bar(screen, source, true);
        } else {
            add_plain_lines(screen, source, bytes, end);
        }
        bytes += end;
        length -= end;
    }
    add_plain_lines(screen, source, bytes, length);
}

/* Nested bars go down a line, draw, and go back up, over what other ranks have written since.
 * Here they take turns on one row instead: up becomes a return, and down again is dropped. */
static void add_without_cursor_up(struct screen *screen, struct source *source, const char *bytes,
                                  size_t length)
{
    const char *end = bytes + length;
    while (bytes < end) {
        for (; source->rows_up && bytes < end && *bytes == '\n'; bytes++)
            source->rows_up--;
        const char *up = memmem(bytes, (size_t)(end - bytes), ROW_UP, strlen(ROW_UP));
        size_t before = (size_t)((up ? up : end) - bytes);
        if (before)
            source->rows_up = 0;
        add_lines(screen, source, bytes, before);
        if (!up)
            return;
        const char *instead = source->is_bar ? "\r" : ROW_UP;
        source->rows_up += source->is_bar;
        add_lines(screen, source, instead, strlen(instead));
        bytes = up + strlen(ROW_UP);
    }
}

void screen_set_time(struct screen *screen, millis time)
{
    struct tm local;
    screen->time = time;
    if (!screen->has_timestamps || !localtime_r(&(time_t){time / SECOND}, &local))
        return;
    size_t length = strftime(screen->timestamp, sizeof screen->timestamp, "%F %T", &local);
    snprintf(screen->timestamp + length, sizeof screen->timestamp - length, ".%03d ",
             (int)(time % SECOND));
}

void screen_add(struct screen *screen, struct source *source, const char *bytes, size_t length)
{
    if (screen->is_raw && length) {
        buffer_add(&screen->out, bytes, length);
        screen->open = bytes[length - 1] == '\n' ? NULL : source;
    } else if (source->rows_up || memchr(bytes, '\033', length)) {
        add_without_cursor_up(screen, source, bytes, length);
    } else {
        add_lines(screen, source, bytes, length);
    }
}

void screen_add_note(struct screen *screen, const char *text)
{
    make_way(screen, NULL);
    buffer_add_text(&screen->out, text);
}

/* As in "(Pdb) ", ">>> " and "Continue? ". A half-written line seldom pauses at such a place. */
static bool looks_like_prompt(const struct source *source)
{
    const char *end = source->held.data + source->held.length;
    return source->may_prompt && source->held.length >= 2 &&
           source->held.length <= LONGEST_PROMPT && end[-1] == ' ' && end[-2] &&
           strchr(")>?:$#", end[-2]);
}

static void forget_finished(struct screen *screen)
{
    size_t kept = 0;
    for (size_t i = 0; i < screen->waiting_count; i++) {
        struct source *source = screen->waiting[i];
        source->is_waiting = source->held.length > 0;
        if (source->is_waiting)
            screen->waiting[kept++] = source;
    }
    screen->waiting_count = kept;
}

bool screen_refresh(struct screen *screen)
{
    bool has_waiting_bar = false;
    for (size_t i = 0; !screen->is_terminal && i < screen->waiting_count; i++) {
        struct source *source = screen->waiting[i];
        if (source->is_bar && screen->time - source->written_at >= screen->bar_interval)
            write_drawing(screen, source, false);
        else if (!source->is_bar && source->held.length && looks_like_prompt(source))
            show_held(screen, source);
        has_waiting_bar = has_waiting_bar || (source->is_bar && !source->is_drawing_written);
    }
    forget_finished(screen);
    if (screen->is_terminal)
        draw_preview(screen);
    return has_waiting_bar;
}

void screen_note_enter(struct screen *screen)
{
    for (size_t i = 0; screen->preview_rows && i < screen->waiting_count; i++) {
        struct source *source = screen->waiting[i];
        if (source->may_prompt && !source->is_bar)
            drop_held(screen, source, source->held.length);
    }
    screen->preview_rows = 0;
    if (screen->is_terminal)
        screen->open = NULL;
}

void screen_flush(struct screen *screen)
{
    for (size_t i = 0; i < screen->waiting_count; i++) {
        if (screen->waiting[i]->is_bar && !screen->is_terminal)
            end_bar(screen, screen->waiting[i], false);
        release_held(screen, screen->waiting[i]);
    }
    forget_finished(screen);
    if (!screen->is_raw)
        make_way(screen, NULL);
}

void screen_free(struct screen *screen)
{
    for (size_t i = 0; i < screen->waiting_count; i++)
        buffer_free(&screen->waiting[i]->held);
    free(screen->waiting);
    buffer_free(&screen->out);
}
