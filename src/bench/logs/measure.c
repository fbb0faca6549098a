#include "bench/logs/measure.h"

#include "base/file.h"
#include "base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

enum { CHUNK_SIZE = 64 << 10 };

static bool is_compressed(const char *start)
{
    return text_starts_with(start, "\x1f\x8b") || text_starts_with(start, "\x28\xb5\x2f\xfd") ||
           text_starts_with(start, "\xfd"
                                   "7zXZ") ||
           text_starts_with(start, "PK\3\4");
}

/* Returns why the log could not be read, or NULL. */
static char *read_log(const char *path, struct reading *reading)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    struct splitter *splitter = mem_array(1, sizeof *splitter);
    char *chunk = mem_array(CHUNK_SIZE + 1, 1);
    splitter->take = reading_take;
    splitter->context = reading;
    splitter->may_have_labels = reading->rank == NO_RANK;
    char *problem = NULL;
    ssize_t got = -1;
    uint64_t lines_before = reading->line_count;
    while (fd >= 0 && !problem && !reading->has_failed && (got = read(fd, chunk, CHUNK_SIZE)) > 0) {
        chunk[got] = '\0';
        if (!splitter->has_begun && is_compressed(chunk))
            problem = str_copy("it is compressed; unpack it, or give it as <(zcat FILE)");
        splitter_feed(splitter, chunk, (size_t)got);
    }
    if (got < 0)
        problem = str_format("cannot read %s: %s", path_last_name(path), strerror(errno));
    splitter_finish(splitter);
    if (reading->has_failed)
        error_set(reading->err, "%s:%llu: %s", path,
                  (unsigned long long)(reading->line_count - lines_before), reading->err->text);
    fd_close(&fd);
    free(chunk);
    free(splitter);
    return problem;
}

static int begin(struct reading *reading, const struct measuring *measuring, struct error *err)
{
    *reading = (struct reading){
        .wants_times = text_equal(measuring->method, "clock"), .rank = NO_RANK, .err = err};
    return measuring->metric && !(reading->pattern = pattern_create(measuring->metric, err)) ? -1
                                                                                             : 0;
}

static int conclude(struct reading *reading, char *problem, const struct measuring *measuring,
                    struct circumstances run, struct figure *figure)
{
    *figure = problem || reading->has_failed ? figure_lacking(problem)
                                             : figure_make(reading, measuring, run);
    pattern_destroy(reading->pattern);
    reading_free(reading);
    return reading->has_failed ? -1 : 0;
}

int measure_check(const struct measuring *measuring, struct error *err)
{
    if (measuring->metric && measuring->reader)
        return fail(err, "--metric and --reader both say which lines to read; keep one");
    struct reading reading;
    int result = begin(&reading, measuring, err);
    pattern_destroy(reading.pattern);
    return result;
}

int measure_log(const char *path, const struct measuring *measuring, struct circumstances run,
                struct figure *figure, struct error *err)
{
    struct reading reading;
    reading.has_failed = begin(&reading, measuring, err) < 0;
    return conclude(&reading, read_log(path, &reading), measuring, run, figure);
}

int measure_ranks(const char *directory, const struct measuring *measuring,
                  struct circumstances run, struct figure *figure, struct error *err)
{
    struct reading reading;
    reading.has_failed = begin(&reading, measuring, err) < 0;
    reading.is_whole = true;
    char *problem = NULL;
    for (reading.rank = 0; reading.rank < run.ranks && !problem && !reading.has_failed;
         reading.rank++) {
        char *path = str_format("%s/rank-%u.log", directory, reading.rank);
        problem = read_log(path, &reading);
        free(path);
    }
    return conclude(&reading, problem, measuring, run, figure);
}
