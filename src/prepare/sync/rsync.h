/* What is said to rsync, and what is made of its answers. */
#pragma once

#include "prepare/chores.h"

/* A dry run can compare with a directory that is missing, but only where its parent is not. */
#define RSYNC_MISSING_DIRECTORY "/proc/missing"

struct rsync_figures {
    uint64_t files;
    uint64_t bytes;
    uint64_t deleted;
    unsigned percent;
    bool has_changed;    /* anything at all, as a link or a directory */
    struct strv changes; /* only in a dry run */
};

struct rsync_manner {
    bool shows_progress;
    bool has_coarse_times; /* a file system keeps only whole seconds */
};

/* `local` is an absolute directory. The other side is wherever rsync_chore runs. */
void rsync_add_command(const struct job *job, const struct strv *filters, const char *local,
                       struct rsync_manner manner, struct strv *argv);
/* Prints the names that would be copied, on a line each. */
void rsync_add_listing(const struct strv *filters, const char *source, struct strv *argv);
void rsync_read_line(const char *line, bool keeps_changes, struct rsync_figures *figures);
bool rsync_has_succeeded(int wait_status);
/* From what both sides printed on stderr. The caller frees it. */
char *rsync_explain(struct buffer *complaints, int wait_status);

/* Takes the directory, one of "make", "try" and "read", and then rsync's own words. It becomes
 * rsync, in that directory, so that no path passes through rsync's idea of a shell. */
chore_fn rsync_chore;
