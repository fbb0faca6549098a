#include "base/changes.h"

#include "base/file.h"

#include <fcntl.h>
#include <fts.h>
#include <stdlib.h>
#include <sys/stat.h>

static struct changes read_tree(const char *path, size_t most, bool counts_directories,
                                bool (*is_left_out)(const char *path))
{
    /* Opening the path makes NFS ask its server, whereas stat may answer from a cache. */
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    fd_close(&fd);
    struct changes changes = {0};
    char *roots[] = {str_copy(path), NULL};
    FTS *walk = fts_open(roots, FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR, NULL);
    for (FTSENT *entry; walk && most && (entry = fts_read(walk)); most--) {
        const struct stat *info = entry->fts_statp;
        bool is_directory = entry->fts_info == FTS_D;
        if (entry->fts_level && (is_directory || entry->fts_info == FTS_F) && is_left_out &&
            is_left_out(entry->fts_path)) {
            fts_set(walk, entry, FTS_SKIP);
            continue;
        }
        if (entry->fts_info != FTS_F && !(is_directory && counts_directories))
            continue;
        changes.token += ((uint64_t)info->st_mtim.tv_sec * 1000000000U) +
                         (uint64_t)info->st_mtim.tv_nsec + (uint64_t)info->st_size + info->st_ino;
        changes.latest = info->st_mtime > changes.latest ? info->st_mtime : changes.latest;
    }

    if (walk)
        fts_close(walk);
    free(*roots);
    return changes;
}

struct changes changes_read(const char *path, size_t most)
{
    return read_tree(path, most, true, NULL);
}

struct changes changes_read_files(const char *path, size_t most,
                                  bool (*is_left_out)(const char *path))
{
    return read_tree(path, most, false, is_left_out);
}
