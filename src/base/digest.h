/* Short fingerprints, to tell whether two things are alike. */
#pragma once

#include <stddef.h>
#include <stdint.h>

uint64_t digest_bytes(const void *bytes, size_t length);
/* Of all of a file up to `most` bytes, else of its two ends. Returns NULL with errno set, or its
 * size and fingerprint as a text that the caller frees. */
char *digest_file(const char *path, size_t most);
