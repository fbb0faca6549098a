#include "base/log_file.h"

#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

enum {
    USUAL_END = 4 << 20,
    MOST_WAITING = 64 << 10,
    LONGEST_GAP_LINE = 120,
    LINE_SEARCH = 4096,
};

struct gap {
    uint64_t offset; /* of the gap line */
    size_t length;   /* of the gap line */
    uint64_t left_out;
};

/* The log is `size` bytes of the file from `base` on, followed by `waiting`. All offsets are
 * relative to that sequence. */
struct log_file {
    struct log_budget *budget;
    struct log_share share;
    bool has_begun;
    bool has_other_writers;
    off_t base;
    uint64_t size;
    struct buffer waiting;
    struct gap *gaps;
    size_t gap_count;
    uint64_t left_out;
    atomic_bool stops_waiting;
    _Atomic uint64_t missing;
};

struct log_file *log_file_create(struct log_budget *budget)
{
    struct log_file *log = mem_array(1, sizeof *log);
    log->budget = log_budget_hold(budget);
    return log;
}

struct log_file *log_file_create_minor(struct log_budget *budget)
{
    struct log_file *log = log_file_create(budget);
    log->share.is_minor = true;
    return log;
}

void log_file_destroy(struct log_file *log)
{
    if (!log)
        return;
    log_budget_release(log->budget);
    buffer_free(&log->waiting);
    free(log->gaps);
    free(log);
}

void log_file_stop_waiting(struct log_file *log)
{
    log->stops_waiting = true;
}

uint64_t log_file_missing(const struct log_file *log)
{
    return log->missing;
}

const char *log_file_explain(int reason)
{
    if (reason == LOG_AT_LIMIT)
        return "--log-limit is reached";
    if (reason == LOG_AT_DISK_SHARE)
        return "No space left for logs; the rest is kept for the job";
    return strerror(reason);
}

void log_file_add_gap_line(struct buffer *out, uint64_t left_out, const char *why)
{
    buffer_printf(out, LOG_GAP_START "%" PRIu64 LOG_GAP_WORDS "%.55s]\n", left_out, why);
}

static int claim(struct log_file *log, int fd, uint64_t wanted)
{
    millis now = clock_now();
    if (log_budget_needs_measuring(log->budget, log->share.device, now)) {
        struct statvfs disk;
        /* A file system without a size, such as many under FUSE, reports no blocks. */
        bool has_size = fstatvfs(fd, &disk) == 0 && disk.f_blocks;
        log_budget_note_room(log->budget, log->share.device,
                             has_size ? (uint64_t)disk.f_bavail * disk.f_frsize : UINT64_MAX, now);
    }
    return log_budget_claim(log->budget, &log->share, wanted);
}

/* Returns how many bytes were written. If the budget or the disk has refused the rest, sets
 * *reason. */
static size_t append(struct log_file *log, int fd, const char *bytes, size_t length, int *reason)
{
    int refusal = claim(log, fd, log->size + length);
    size_t allowed = min_size(length, log->share.size - min_size(log->share.size, log->size));
    size_t written = fd_write_all(fd, bytes, allowed);
    log->size += written;
    if (written < length)
        *reason = written < allowed ? errno : refusal;
    if (written < allowed)
        log_budget_give_back(log->budget, &log->share, log->size);
    if (written < allowed && *reason == EDQUOT) {
        log_budget_note_quota(log->budget, log->share.device, clock_now());
        log_budget_claim(log->budget, &log->share, 0);
    }
    return written;
}

static void forget_waiting(struct log_file *log, size_t length)
{
    buffer_drop_front(&log->waiting, length);
    if (log->waiting.length == 0)
        buffer_free(&log->waiting);
}

static void append_waiting(struct log_file *log, int fd, int *reason)
{
    forget_waiting(log, append(log, fd, log->waiting.data, log->waiting.length, reason));
}

/* What is in the file now will never be cut, and stays charged to the budget. */
static void start_anew(struct log_file *log, off_t file_size)
{
    if (file_size >= log->base + (off_t)log->size) {
        log->share.size -= min_size(log->share.size, log->size);
        log->has_other_writers = true;
    }
    size_t count = 0;
    for (const struct gap *gap = log->gaps; gap < log->gaps + log->gap_count; gap++)
        if (gap->offset >= log->size)
            log->gaps[count++] = (struct gap){gap->offset - log->size, gap->length, gap->left_out};
    log->gap_count = count;
    log->base = file_size;
    log->size = 0;
}

struct cut {
    uint64_t start_size;
    uint64_t end_size;
};

/* Half of the room after the start is left free, so that cuts are rare. The next cut widens the
 * last gap, unless the log has since been allowed to grow far beyond it. */
static struct cut plan_cut(const struct log_file *log, uint64_t capacity, bool may_shorten_start)
{
    uint64_t start = capacity - min_size(capacity, max_size(min_size(capacity / 2, USUAL_END),
                                                            (size_t)2 * LONGEST_GAP_LINE));
    const struct gap *last = log->gap_count ? &log->gaps[log->gap_count - 1] : NULL;
    if (last && last->offset + LOG_LONGEST_END >= capacity &&
        (last->offset <= start || !may_shorten_start))
        start = last->offset;
    start = min_size(start, log->size);
    return (struct cut){start, (capacity - min_size(capacity, start + LONGEST_GAP_LINE)) / 2};
}

/* Appends the range of the log to `out`. If the part in the file cannot be read, only the waiting
 * part is appended. */
static void read_back(const struct log_file *log, int fd, uint64_t from, uint64_t to,
                      struct buffer *out)
{
    if (from < min_size(to, log->size)) {
        size_t length = min_size(to, log->size) - from;
        char *path = str_format("/proc/self/fd/%d", fd);
        int reader = open(path, O_RDONLY | O_CLOEXEC);
        if (pread(reader, buffer_reserve(out, length), length, log->base + (off_t)from) ==
            (ssize_t)length)
            out->length += length;
        fd_close(&reader);
        free(path);
    }
    from = max_size(from, log->size);
    if (from < to)
        buffer_add(out, log->waiting.data + (from - log->size), to - from);
}

/* Moves the offset back to the start of its line, if that start is near. Returns whether the offset
 * is now at the start of a line. */
static bool align_to_line(const struct log_file *log, int fd, uint64_t *offset)
{
    struct buffer before = {0};
    read_back(log, fd, *offset - min_size((*offset + 1) / 2, LINE_SEARCH), *offset, &before);
    const char *last = before.length ? memrchr(before.data, '\n', before.length) : NULL;
    if (last)
        *offset -= (uint64_t)(before.data + before.length - (last + 1));
    buffer_free(&before);
    return last || *offset == 0;
}

static void drop_part_of_line(struct buffer *end)
{
    const char *first =
        end->length ? memchr(end->data, '\n', min_size(end->length / 2, LINE_SEARCH)) : NULL;
    if (first)
        buffer_drop_front(end, (size_t)(first + 1 - end->data));
}

/* Leaves the start in the file, and the gap's line and the end waiting. Returns false, with nothing
 * changed, if the file cannot or must not be truncated. */
static bool make_cut(struct log_file *log, int fd, struct cut cut, int reason)
{
    uint64_t total = log->size + log->waiting.length;
    uint64_t start = cut.start_size;
    bool is_at_line = align_to_line(log, fd, &start);
    uint64_t end_from = total - min_size(total - start, cut.end_size);
    uint64_t left_out_before = 0;
    uint64_t gap_lines = 0;
    size_t count = log->gap_count;
    for (; count && log->gaps[count - 1].offset + log->gaps[count - 1].length > start; count--) {
        const struct gap *gap = &log->gaps[count - 1];
        is_at_line = is_at_line && gap->offset >= start;
        start = min_size(start, gap->offset);
        end_from = max_size(end_from, gap->offset + gap->length);
        left_out_before += gap->left_out;
        gap_lines += gap->length;
    }
    struct buffer end = {0};
    read_back(log, fd, end_from, total, &end);
    drop_part_of_line(&end);
    bool is_cut = start == log->size || (!log->has_other_writers &&
                                         lseek(fd, 0, SEEK_END) == log->base + (off_t)log->size &&
                                         ftruncate(fd, log->base + (off_t)start) == 0);
    if (is_cut) {
        uint64_t left_out = total - start - end.length - gap_lines;
        log->left_out += left_out;
        log->size = start;
        log->waiting.length = 0;
        buffer_add_text(&log->waiting, is_at_line ? "" : "\n");
        log_file_add_gap_line(&log->waiting, left_out_before + left_out, log_file_explain(reason));
        log->gaps = mem_resize(log->gaps, count + 1, sizeof *log->gaps);
        log->gaps[count] = (struct gap){start, log->waiting.length, left_out_before + left_out};
        log->gap_count = count + 1;
        buffer_add(&log->waiting, end.data, end.length);
    }
    buffer_free(&end);
    return is_cut;
}

/* If the file has no room for the log's end, that end waits in memory. */
static bool cut_to_fit(struct log_file *log, int fd, int reason)
{
    bool is_last = log->stops_waiting;
    bool is_too_large = log->size > log->share.size;
    struct cut cut = plan_cut(log, min_size(log->size, log->share.size), is_last || is_too_large);
    if (log->has_other_writers)
        cut.end_size = max_size(cut.end_size, log->share.guaranteed_size / 2);
    else if (reason > 0 && !is_last && !is_too_large)
        cut.end_size = max_size(cut.end_size, MOST_WAITING / 2);
    return make_cut(log, fd, cut, reason);
}

static void make_room(struct log_file *log, int fd, int *reason)
{
    struct stat info;
    if (fstat(fd, &info) == 0 && info.st_size != log->base + (off_t)log->size) {
        start_anew(log, info.st_size);
        append_waiting(log, fd, reason);
    }
    if (log->waiting.length == 0)
        return;
    if (!cut_to_fit(log, fd, *reason)) {
        start_anew(log, log->base + (off_t)log->size);
        cut_to_fit(log, fd, *reason);
    }
    if (!log->has_other_writers) {
        append_waiting(log, fd, reason);
    } else if (log->stops_waiting) { /* nothing may be cut, so the end exceeds the budget */
        size_t written = fd_write_all(fd, log->waiting.data, log->waiting.length);
        log->size += written;
        forget_waiting(log, written);
    }
}

static uint64_t count_missing(const struct log_file *log)
{
    uint64_t missing = log->left_out + log->waiting.length;
    const struct gap *last = log->gap_count ? &log->gaps[log->gap_count - 1] : NULL;
    if (last && last->offset + last->length > log->size)
        missing -= last->offset + last->length - max_size(log->size, last->offset);
    return missing;
}

int log_file_write(struct log_file *log, int fd, const char *bytes, size_t length)
{
    struct stat info;
    int reason = 0;
    if (length == 0 && log->waiting.length == 0)
        return 0;
    if (!log->has_begun && fstat(fd, &info) == 0) {
        log->base = info.st_size;
        log->share.device = info.st_dev;
    }
    log->has_begun = true;
    if (log->waiting.length) {
        buffer_add(&log->waiting, bytes, length);
        append_waiting(log, fd, &reason);
    } else {
        size_t written = append(log, fd, bytes, length, &reason);
        buffer_add(&log->waiting, bytes + written, length - written);
    }
    bool may_wait = reason > 0 && log->size <= log->share.size &&
                    log->waiting.length <= MOST_WAITING && !log->stops_waiting;
    if (log->waiting.length && !may_wait)
        make_room(log, fd, &reason);
    log->missing = count_missing(log);
    return reason;
}
