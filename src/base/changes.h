/* Tells whether anything has changed in a file, or anywhere below a directory. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <time.h>

struct changes {
    uint64_t token; /* differs after a change */
    time_t latest;  /* the newest time of change; 0 if there is no file */
};

/* Looks at no more than `most` files. */
struct changes changes_read(const char *path, size_t most);
/* The same, but ignores the times of directories, and the paths for which `is_left_out` returns
 * true. `is_left_out` may be NULL. */
struct changes changes_read_files(const char *path, size_t most,
                                  bool (*is_left_out)(const char *path));
