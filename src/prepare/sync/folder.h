/* One directory of a sync, as this machine sees it. */
#pragma once

#include "base/error.h"
#include "job/command_flags.h"
#include "job/job.h"

struct folder {
    const struct sync_flags *flags;
    char *path;          /* absolute, and under the home as HOME spells it */
    char *into;          /* under --pull, where the hosts' folders go */
    struct strv filters; /* as ignore.h has them */
};

/* Makes a typed path absolute, and expands "~". Returns NULL with the error set. The caller frees
 * the path. */
char *folder_locate(const char *typed, struct error *err);
/* Reads and checks all of the job's folders. The caller frees the folders, also after a failure. */
int folders_read(const struct job *job, const struct sync_flags *flags, struct folder **folders,
                 size_t *count, struct error *err);
void folders_free(struct folder *folders, size_t count);
/* Where a host's copy is pulled to. The caller frees it. */
char *folder_of_host(const struct folder *folder, const char *label);
