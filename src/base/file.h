/* Files and paths. Functions that return -1 leave the reason in errno. */
#pragma once

#include "base/buffer.h"

#include <stdbool.h>
#include <sys/types.h>

/* Appends all that is left to read. Fails with EFBIG beyond `limit`. */
int fd_read_all(int fd, size_t limit, struct buffer *out);
int file_read(const char *path, size_t limit, struct buffer *out);
/* Returns how much was written: less than `length` only on an error. Waits where it must. */
size_t fd_write_all(int fd, const char *bytes, size_t length);
/* Readers see the old contents or the new, never a part. */
int file_replace(const char *path, const char *bytes, size_t length);
void fd_set_nonblocking(int fd);
/* Closes *fd if it is open, and marks it closed with -1. */
void fd_close(int *fd);

bool path_exists(const char *path);
bool path_is_file(const char *path);
int path_make_directories(const char *path, mode_t mode);
/* Makes the directory if needed; false unless it is ours and closed to everyone else. */
bool path_make_private(const char *path);
/* `path` itself when it is absolute. */
NEVER_NULL char *path_join(const char *directory, const char *path);
/* What follows `directory` in `path` ("" or "/..."), or NULL if it is not inside. */
const char *path_inside(const char *path, const char *directory);
/* The first executable file of one of `names` (NULL-terminated) in the directories of a PATH
 * value, or NULL. */
char *path_search(const char *search_path, const char *const *names);
