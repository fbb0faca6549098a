/* A queue of bytes on this machine's own disk, for output whose reader is not reading.
 *
 * The file is unlinked, so it disappears with the process. It is never in $TMPDIR or the run
 * directory, which may be on a file server that would block the loop. All spools of a process share
 * one limit: 1 GiB, or a quarter of the disk's free space if that is less. Bytes beyond the limit
 * wait in memory, and the caller must add no more while the spool is full. */
#pragma once

#include "base/buffer.h"

#include <stdbool.h>
#include <stdint.h>

/* A zeroed spool is empty and ready. */
struct spool {
    int fd; /* 0 while there is no file */
    uint64_t read_at;
    uint64_t write_at;
    uint64_t freed; /* bytes whose blocks were given back to the disk */
    struct buffer overflow;
};

void spool_add(struct spool *spool, const char *bytes, size_t length);
/* Moves up to `most` of the oldest bytes to `out`. */
void spool_take(struct spool *spool, size_t most, struct buffer *out);
/* Drops all but the last `kept` bytes. Returns how many it has dropped. */
uint64_t spool_drop(struct spool *spool, size_t kept);
uint64_t spool_length(const struct spool *spool);
bool spool_is_full(const struct spool *spool);
