#include "runs/log_reader.h"

#include "base/file.h"
#include "base/log_file.h"
#include "metrics/scan.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define CUTTING_TIME ((millis)80)
/* A cut truncates the file and then appends the gap's line, which a busy disk can delay. */
#define TIME_WITHOUT_GAP (2 * SECOND)
enum { READ_SIZE = 64 << 10, REMEMBERED = 4096, LONGEST_GAP_LINE = 4096 };

void log_reader_seek_tail(struct log_reader *reader, size_t lines)
{
    char bytes[READ_SIZE];
    int fd = open(reader->path, O_RDONLY | O_CLOEXEC);
    off_t end = fd < 0 ? 0 : lseek(fd, 0, SEEK_END) - 1; /* the final line break starts no line */
    while (end > 0 && lines) {
        size_t length = min_size((size_t)end, sizeof bytes);
        if (pread(fd, bytes, length, end - (off_t)length) != (ssize_t)length)
            break;
        for (; length && lines; length--, end--)
            lines -= bytes[length - 1] == '\n';
    }
    fd_close(&fd);
    reader->offset = lines ? 0 : end + 1;
}

/* Returns false if the bytes before the offset are no longer those that were read there. */
static bool read_on(struct log_reader *reader, int fd, const struct log_reading *reading)
{
    char bytes[READ_SIZE];
    off_t end = (off_t)min_size((size_t)lseek(fd, 0, SEEK_END), reading->end);
    for (bool goes_on = true; goes_on;) {
        size_t known = reader->last_read.length;
        size_t wanted = known + (end > reader->offset ? (size_t)(end - reader->offset) : 0);
        ssize_t got =
            pread(fd, bytes, min_size(wanted, sizeof bytes), reader->offset - (off_t)known);
        if (got < (ssize_t)known || (known && memcmp(bytes, reader->last_read.data, known) != 0))
            return false;
        size_t length = (size_t)got - known;
        reader->offset += (off_t)length;
        buffer_add_tail(&reader->last_read, bytes + known, length, REMEMBERED);
        goes_on = length && reading->take(reading->context, bytes + known, length) &&
                  reader->offset < end;
    }
    return true;
}

static const char *find_last_gap(const struct buffer *text)
{
    const char *end = text->data + text->length;
    const char *found = NULL;
    for (const char *at = text->data;
         (at = memmem(at, (size_t)(end - at), LOG_GAP_WORDS, strlen(LOG_GAP_WORDS))); at++)
        found = at;
    return found ? memrchr(text->data, *LOG_GAP_START, (size_t)(found - text->data)) : NULL;
}

/* After a cut, the bytes that were read last either follow the gap's line or have been left out. If
 * they are left out, the reader goes on from that line. A cut may still be under way, so the reader
 * concludes that only after a while. Returns whether the reader has an offset again. */
static bool find_place(struct log_reader *reader, int fd, const struct log_reading *reading)
{
    struct buffer *last = &reader->last_read;
    off_t size = lseek(fd, 0, SEEK_END);
    size_t length = min_size((size_t)size, LOG_LONGEST_END);
    off_t from = size - (off_t)length;
    struct buffer end = {0};
    ssize_t got = pread(fd, buffer_reserve(&end, length + 1), length, from);
    end.length = got > 0 ? (size_t)got : 0;
    const char *gap = find_last_gap(&end);
    const char *moved =
        gap ? memmem(gap, (size_t)(end.data + end.length - gap), last->data, last->length) : NULL;
    reader->lost_since = reader->lost_since ? reader->lost_since : clock_now();
    millis patience = gap || size == 0 ? CUTTING_TIME : TIME_WITHOUT_GAP;
    bool gives_up = !moved && (reading->is_last || clock_now() - reader->lost_since >= patience);
    if (moved) {
        reader->offset = from + (moved - end.data) + (off_t)last->length;
    } else if (gives_up) {
        if (last->data[last->length - 1] != '\n')
            reading->take(reading->context, "\n", 1);
        last->length = 0;
        reader->offset = gap ? from + (gap - end.data) : from; /* someone has emptied the file */
    }
    reader->lost_since = moved || gives_up ? 0 : reader->lost_since;
    buffer_free(&end);
    return !reader->lost_since;
}

void log_reader_read(struct log_reader *reader, struct log_reading reading)
{
    if (reading.end < (uint64_t)reader->offset)
        return;
    int fd = open(reader->path, O_RDONLY | O_CLOEXEC);
    if (fd >= 0 && !read_on(reader, fd, &reading) && reader->last_read.length &&
        find_place(reader, fd, &reading))
        read_on(reader, fd, &reading);
    fd_close(&fd);
}

struct log_gap *log_reader_list_gaps(const struct log_reader *reader, size_t *count)
{
    struct log_gap *gaps = NULL;
    FILE *file = fopen(reader->path, "re");
    char line[LONGEST_GAP_LINE];
    *count = 0;
    while (file && fgets(line, sizeof line, file)) {
        const char *at = line;
        uint64_t left_out = 0;
        if (!scan_text(&at, LOG_GAP_START) || !scan_whole(&at, &left_out) ||
            !scan_text(&at, LOG_GAP_WORDS))
            continue;
        gaps = mem_grow(gaps, *count, sizeof *gaps);
        gaps[(*count)++] =
            (struct log_gap){(uint64_t)ftello(file) - strlen(line), strlen(line), left_out};
    }
    if (file)
        fclose(file);
    return gaps;
}

void log_reader_free(struct log_reader *reader)
{
    free(reader->path);
    buffer_free(&reader->last_read);
}
