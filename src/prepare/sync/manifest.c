#include "prepare/sync/manifest.h"

#include "base/digest.h"
#include "base/file.h"
#include "prepare/sync/ignore.h"

#include <dirent.h>
#include <endian.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sodium.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

enum { PACKED_FIGURES = 6, FIGURES_SIZE = PACKED_FIGURES * sizeof(uint64_t) };

uint64_t entry_version(const struct entry *entry)
{
    /* An odd factor with its bits spread, lest a change of size and one of time cancel out. */
    if (S_ISREG(entry->mode))
        return ((entry->size + 1) * 0x9e3779b97f4a7c15U) ^ (uint64_t)entry->mtime;
    return S_ISLNK(entry->mode) ? entry->digest : entry->mode & S_IFMT;
}

bool entries_are_one_kind(const struct entry *a, const struct entry *b)
{
    return (a->mode & S_IFMT) == (b->mode & S_IFMT);
}

struct entry entry_read(int directory, const char *name)
{
    struct entry entry = {.name = name};
    struct stat info;
    if (fstatat(directory, name, &info, AT_SYMLINK_NOFOLLOW) < 0)
        return entry;
    entry.mode = info.st_mode;
    entry.size = (uint64_t)info.st_size;
    entry.mtime = nanoseconds_of(info.st_mtim);
    entry.ctime = nanoseconds_of(info.st_ctim);
    char target[PATH_MAX];
    ssize_t length = S_ISLNK(info.st_mode) ? readlinkat(directory, name, target, sizeof target) : 0;
    entry.digest = length > 0 ? digest_bytes(target, (size_t)length) : 0;
    return entry;
}

static bool digest_range(int fd, uint64_t from, uint64_t to, crypto_generichash_state *state)
{
    unsigned char bytes[QUICK_DIGEST_SIZE / 2];
    while (from < to) {
        ssize_t got = pread(fd, bytes, min_size(sizeof bytes, to - from), (off_t)from);
        if (got <= 0)
            return false;
        crypto_generichash_update(state, bytes, (size_t)got);
        from += (uint64_t)got;
    }
    return true;
}

void entry_digest(int directory, struct entry *entry, bool is_quick)
{
    if (!S_ISREG(entry->mode))
        return;
    uint64_t head = min_size(entry->size, QUICK_DIGEST_SIZE / 2);
    uint64_t tail = is_quick ? max_size(head, entry->size - head) : head;
    unsigned char hash[crypto_generichash_BYTES_MIN];
    crypto_generichash_state state;
    crypto_generichash_init(&state, NULL, 0, sizeof hash);
    int fd = openat(directory, entry->name, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOFOLLOW);
    bool was_read =
        fd >= 0 && digest_range(fd, 0, head, &state) && digest_range(fd, tail, entry->size, &state);
    fd_close(&fd);
    crypto_generichash_final(&state, hash, sizeof hash);
    memcpy(&entry->digest, hash, sizeof entry->digest);
    entry->digest = was_read ? entry->digest : 0;
}

void entry_pack(const struct entry *entry, struct buffer *packed)
{
    uint64_t figures[PACKED_FIGURES] = {htole64(entry->mode),
                                        htole64(entry->size),
                                        htole64((uint64_t)entry->mtime),
                                        htole64((uint64_t)entry->ctime),
                                        htole64(entry->digest),
                                        htole64(entry->origin)};
    buffer_add(packed, figures, sizeof figures);
    buffer_add(packed, entry->name, strlen(entry->name) + 1);
}

struct manifest manifest_unpack(const char *packed, size_t length)
{
    struct manifest manifest = {0};
    uint64_t figures[PACKED_FIGURES];
    for (size_t at = 0; length - at > FIGURES_SIZE;) {
        const char *name = packed + at + FIGURES_SIZE;
        const char *end = memchr(name, '\0', length - at - FIGURES_SIZE);
        if (!end)
            break;
        memcpy(figures, packed + at, sizeof figures);
        manifest.items = mem_grow(manifest.items, manifest.count, sizeof *manifest.items);
        manifest.items[manifest.count++] = (struct entry){name,
                                                          le64toh(figures[0]),
                                                          le64toh(figures[1]),
                                                          (int64_t)le64toh(figures[2]),
                                                          (int64_t)le64toh(figures[3]),
                                                          le64toh(figures[4]),
                                                          le64toh(figures[5])};
        at = (size_t)(end + 1 - packed);
    }
    return manifest;
}

struct walk {
    const char *top;
    char *const *filters;
    struct buffer name;
    struct buffer *packed;
    struct error *err;
    int result;
};

/* A file that has vanished meanwhile is no failure. */
static void note_failure(struct walk *walk)
{
    int reason = errno;
    if (reason != ENOENT && walk->result == 0)
        walk->result = fail(walk->err,
                            "cannot read %s/%s: %s; change the owner or mode, or leave it out "
                            "with --exclude-path",
                            walk->top, buffer_text(&walk->name), strerror(reason));
}

static int is_child(const struct dirent *child)
{
    return strcmp(child->d_name, ".") != 0 && strcmp(child->d_name, "..") != 0;
}

static int order_children(const struct dirent **a, const struct dirent **b)
{
    return strcmp((*a)->d_name, (*b)->d_name);
}

static void walk_directory(struct walk *walk, int parent, const char *last_name)
{
    struct dirent **children = NULL;
    int directory = openat(parent, last_name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    int count = directory < 0 ? -1 : scandirat(directory, ".", &children, is_child, order_children);
    if (count < 0)
        note_failure(walk);
    size_t length = walk->name.length;
    for (int i = 0; i < count; i++) {
        buffer_add_text(&walk->name, length ? "/" : "");
        buffer_add_text(&walk->name, children[i]->d_name);
        struct entry entry = entry_read(directory, children[i]->d_name);
        entry.name = buffer_text(&walk->name);
        bool is_taken = !ignore_matches(walk->filters, entry.name, S_ISDIR(entry.mode));
        if (is_taken && !entry.mode)
            note_failure(walk);
        if (is_taken && (S_ISREG(entry.mode) || S_ISLNK(entry.mode) || S_ISDIR(entry.mode)))
            entry_pack(&entry, walk->packed);
        if (is_taken && S_ISDIR(entry.mode))
            walk_directory(walk, directory, children[i]->d_name);
        walk->name.length = length;
        free(children[i]);
    }
    free(children);
    fd_close(&directory);
}

int manifest_list(const char *directory, char *const *filters, struct buffer *packed,
                  struct error *err)
{
    if (access(directory, R_OK | X_OK) < 0)
        return fail(err, "cannot enter %s: %s", directory, strerror(errno));
    struct walk walk = {.top = directory, .filters = filters, .packed = packed, .err = err};
    walk_directory(&walk, AT_FDCWD, directory);
    buffer_free(&walk.name);
    return walk.result;
}

/* A slash sorts before every other character. */
static int sort_key(char character)
{
    return character == '/' ? 1 : 2 * (unsigned char)character;
}

int manifest_order(const char *a, const char *b)
{
    if (strcmp(a, b) == 0)
        return 0;
    for (; *a == *b; a++)
        b++;
    return sort_key(*a) - sort_key(*b);
}

const struct entry *manifest_seek(const struct manifest *manifest, size_t *position,
                                  const char *name)
{
    for (; *position < manifest->count; ++*position) {
        int order = manifest_order(manifest->items[*position].name, name);
        if (order == 0)
            return &manifest->items[(*position)++];
        if (order > 0)
            break;
    }
    return NULL;
}

bool name_lies_below(const char *name, const char *above)
{
    const char *rest = above ? path_inside(name, above) : NULL;
    return rest && *rest;
}
