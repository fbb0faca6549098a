#include "base/changes.h"

#include "base/file.h"

#include <fcntl.h>
#include <fts.h>
#include <stdlib.h>
#include <sys/stat.h>

struct changes changes_read(const char *path, size_t most)
{
    /* Opening it makes NFS ask its server, where stat may answer from a cache. */
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    fd_close(&fd);
    struct changes changes = {0};
    char *roots[] = {str_copy(path), NULL};
    FTS *walk = fts_open(roots, FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR, NULL);
    for (FTSENT *entry; walk && most && (entry = fts_read(walk)); most--) {
        const struct stat *info = entry->fts_statp;
        if (entry->fts_info != FTS_F && entry->fts_info != FTS_D)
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
