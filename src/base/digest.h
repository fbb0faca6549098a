/* Short fingerprints, to tell whether two things are alike. */
#pragma once

#include <stddef.h>
#include <stdint.h>

uint64_t digest_bytes(const void *bytes, size_t length);
/* Returns a file's size and fingerprint as a text that the caller frees, or NULL with errno set. Of
 * a file larger than `most` bytes, only the start and the end are read. */
char *digest_file(const char *path, size_t most);
