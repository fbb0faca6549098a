#include "prepare/sync/history.h"

#include "base/digest.h"
#include "base/file.h"
#include "base/text.h"
#include "prepare/sync/decision.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/stat.h>

/* Beyond this size, the older half is forgotten. */
enum { MOST_SENT_BYTES = 16 << 20 };

/* NULL without a home. The caller frees it. */
static char *locate(const char *name)
{
    const char *home = getenv("HOME");
    return home && *home == '/' ? str_format("%s/" HISTORY_DIRECTORY "/%s", home, name) : NULL;
}

/* The record's name includes the directory's inode and time of birth. So hosts with one home share
 * the record of a shared directory, but not that of a local one. A directory that was made anew has
 * no record. */
static char *locate_received(const char *directory)
{
    struct statx info;
    if (statx(AT_FDCWD, directory, 0, STATX_INO | STATX_BTIME, &info) < 0)
        return NULL;
    struct statx_timestamp birth =
        info.stx_mask & STATX_BTIME ? info.stx_btime : (struct statx_timestamp){0};
    char *text = realpath(directory, NULL);
    str_replace(&text, str_format("%s %llu %lld.%u", text ? text : directory, info.stx_ino,
                                  birth.tv_sec, birth.tv_nsec));
    str_replace(&text, str_format("%016" PRIx64, digest_bytes(text, strlen(text))));
    str_replace(&text, locate(text));
    return text;
}

bool history_read_received(const char *directory, struct buffer *packed)
{
    char *path = locate_received(directory);
    bool was_read = path && file_read(path, SIZE_MAX / 2, packed) == 0;
    free(path);
    return was_read;
}

static void store(const char *path, const struct buffer *packed)
{
    if (path_make_parent(path, PRIVATE_DIRECTORY) == 0)
        file_replace(path, packed->data, packed->length);
}

void history_write_received(const char *directory, const struct buffer *packed)
{
    char *path = locate_received(directory);
    if (path)
        store(path, packed);
    free(path);
}

static uint64_t digest_path(const char *source, const char *name)
{
    char *path = path_join(source, name);
    uint64_t digest = digest_bytes(path, strlen(path));
    free(path);
    return digest;
}

/* These entries have no name, and so are of one size. The path's digest stands in `origin`. */
void history_add_sent(const char *source, const struct entry *entry, struct buffer *additions)
{
    struct entry nameless = *entry;
    nameless.origin = digest_path(source, entry->name);
    nameless.name = "";
    entry_pack(&nameless, additions);
}

void history_write_sent(const struct buffer *additions)
{
    char *path = additions->length ? locate("sent") : NULL;
    if (!path)
        return;
    struct buffer packed = {0};
    entry_pack(&(struct entry){.name = ""}, &packed);
    size_t entry_size = packed.length;
    packed.length = 0;
    file_read(path, SIZE_MAX / 2, &packed);
    packed.length -= packed.length % entry_size;
    if (packed.length > MOST_SENT_BYTES)
        buffer_drop_front(&packed,
                          (packed.length - (MOST_SENT_BYTES / 2)) / entry_size * entry_size);
    buffer_add(&packed, additions->data, additions->length);
    store(path, &packed);
    buffer_free(&packed);
    free(path);
}

static int order_by_path(const void *a, const void *b)
{
    uint64_t first = ((const struct entry *)a)->origin;
    uint64_t second = ((const struct entry *)b)->origin;
    return (first > second) - (first < second);
}

/* The empty names point into the file, and so tell which entry was added later. */
static int order_latest_first(const void *a, const void *b)
{
    int order = order_by_path(a, b);
    bool is_later = ((const struct entry *)a)->name > ((const struct entry *)b)->name;
    return order ? order : 1 - (2 * is_later);
}

static void read_sent(struct sent_versions *sent)
{
    char *path = locate("sent");
    if (path)
        file_read(path, SIZE_MAX / 2, &sent->packed);
    free(path);
    sent->was_read = true;
    struct manifest all = manifest_unpack(sent->packed.data, sent->packed.length);
    if (all.count)
        qsort(all.items, all.count, sizeof *all.items, order_latest_first);
    sent->manifest.items = all.items;
    for (size_t i = 0; i < all.count; i++)
        if (i == 0 || all.items[i].origin != all.items[sent->manifest.count - 1].origin)
            all.items[sent->manifest.count++] = all.items[i];
}

bool history_was_sent(struct sent_versions *sent, const char *source, const struct entry *present)
{
    if (!sent->was_read)
        read_sent(sent);
    struct entry key = {.origin = digest_path(source, present->name)};
    const struct entry *latest =
        sent->manifest.count
            ? bsearch(&key, sent->manifest.items, sent->manifest.count, sizeof key, order_by_path)
            : NULL;
    return latest && entry_is_copy_of(present, latest);
}

void sent_versions_free(struct sent_versions *sent)
{
    buffer_free(&sent->packed);
    free(sent->manifest.items);
}
