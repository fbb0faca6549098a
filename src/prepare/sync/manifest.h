/* A list of the files, links and directories below a directory. A directory comes just before what
 * it holds. */
#pragma once

#include "base/buffer.h"
#include "base/duration.h"
#include "base/error.h"

#include <stdbool.h>
#include <stdint.h>

/* Of a larger file, a quick digest covers only the two ends. */
enum { QUICK_DIGEST_SIZE = 128 << 10 };

struct entry {
    const char *name; /* borrowed; relative to the directory */
    uint64_t mode;    /* 0 if there is no such file */
    uint64_t size;
    int64_t mtime; /* both in nanoseconds */
    int64_t ctime;
    uint64_t digest; /* always of a link's target; of a file's contents where asked for, else 0 */
    uint64_t origin; /* in the record of a sync, the version of the source's entry */
};

struct manifest {
    struct entry *items;
    size_t count;
};

/* Differs after a change of kind, size, time or a link's target. */
uint64_t entry_version(const struct entry *entry);
bool entries_are_one_kind(const struct entry *a, const struct entry *b);
/* Follows no final link. The mode is 0, with errno set, if the name cannot be looked up. */
struct entry entry_read(int directory, const char *name);
/* Sets a regular file's digest, to 0 if the file cannot be read. */
void entry_digest(int directory, struct entry *entry, bool is_quick);
/* Between processes and on disk, a manifest is its entries, packed one after the other. */
void entry_pack(const struct entry *entry, struct buffer *packed);

/* Packs all that the filters let through. It goes on after a failure, and reports the first. */
int manifest_list(const char *directory, char *const *filters, struct buffer *packed,
                  struct error *err);
/* The names point into `packed`. The caller frees the items. */
struct manifest manifest_unpack(const char *packed, size_t length);
/* Orders names as a manifest does. */
int manifest_order(const char *a, const char *b);
/* Returns the entry of that name, or NULL. Names must be asked for in order, and *position starts
 * at 0. */
const struct entry *manifest_seek(const struct manifest *manifest, size_t *position,
                                  const char *name);
/* Whether `name` is within the directory `above`, which may be NULL. */
bool name_lies_below(const char *name, const char *above);
