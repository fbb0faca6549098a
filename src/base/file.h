/* Files and paths. Functions that return -1 leave the reason in errno. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

enum { PRIVATE_FILE = 0600, PRIVATE_DIRECTORY = 0700 };

/* Appends all that is left to read. Fails with EFBIG beyond `limit`. */
int fd_read_all(int fd, size_t limit, struct buffer *out);
int file_read(const char *path, size_t limit, struct buffer *out);
/* Reads the number after `key` in one of the kernel's small files. With a key of "", the number is
 * at the start of the file. */
bool file_read_number(const char *directory, const char *name, const char *key, uint64_t *number);
/* Fills `start` with the first bytes of a file and a zero byte. Does not block on a FIFO. */
int file_read_start(const char *path, char *start, size_t size);
/* Reads a file that the user has named, and decodes it to UTF-8. `kind` describes the file in
 * messages, as in "the hostfile". `limit` is a multiple of 1 MiB. Returns -1 with the error set. */
int file_read_named(const char *kind, const char *path, size_t limit, struct buffer *out,
                    struct error *err);
/* Appends the last `most` bytes of a file, and leaves its offset alone. */
void fd_read_end(int fd, size_t most, struct buffer *out);
/* A file in memory, for a child's output: unlike a pipe it never fills, and outlives its reader. */
int fd_create_memory_file(const char *name);
/* Returns how much was written: less than `length` only on an error. Waits where it must. */
size_t fd_write_all(int fd, const char *bytes, size_t length);
/* Writes the words in the form that strv_add_packed reads. `words` may be NULL. Returns whether all
 * were written. */
bool fd_write_packed(int fd, char *const *words);
/* Replaces a file atomically: readers see the old contents or the new. Only the owner can read the
 * new file. */
int file_replace(const char *path, const char *bytes, size_t length);
/* The same, but writes to the temporary file `draft`. If that file exists, its blocks are reused,
 * so the call can succeed on a full disk. */
int file_replace_by(const char *draft, const char *path, const char *bytes, size_t length);
/* Like file_replace, for a file that exists. The file's mode and symbolic links to it are kept. */
int file_rewrite(const char *path, const char *bytes, size_t length);
void fd_set_nonblocking(int fd);
bool fds_lead_to_one_place(int a, int b);
/* Closes *fd if it is open, and marks it closed with -1. */
void fd_close(int *fd);
/* Opens `path` as the descriptor `onto`. On failure, returns false and leaves `onto` as it is. A
 * new file is private. */
bool fd_reopen(int onto, const char *path, int flags);

bool path_exists(const char *path);
bool path_exists_in(const char *directory, const char *name);
bool path_is_file(const char *path);
bool path_is_directory(const char *path);
int path_make_directories(const char *path, mode_t mode);
/* The same for the directory that is to hold a file. */
int path_make_parent(const char *path, mode_t mode);
/* Unlinks the directory's files whose names start with `prefix`. */
void path_remove_starting(const char *directory, const char *prefix);
/* Makes the directory if needed; false unless it is ours and closed to everyone else. */
bool path_make_private(const char *path);
/* Returns a copy of `path` if that is absolute. */
NEVER_NULL char *path_join(const char *directory, const char *path);
/* What follows `directory` in `path` ("" or "/..."), or NULL if the path is not inside. No path
 * counts as inside "/". */
const char *path_inside(const char *path, const char *directory);
/* An absolute path without ".", ".." and repeated or final slashes. It consults no disk. */
NEVER_NULL char *path_tidy(const char *path);
/* What follows the last slash. */
const char *path_last_name(const char *path);
/* What comes before the last name, with the final slash; "" if there is no slash. */
NEVER_NULL char *path_directory(const char *path);
/* The first executable file of one of `names` (NULL-terminated) in the directories of a PATH
 * value, or NULL. */
char *path_search(const char *search_path, const char *const *names);
