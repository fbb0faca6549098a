/* Builds rsync's command line, and reads rsync's output. */
#pragma once

#include "prepare/remote_ops.h"

#define RSYNC_PARTIAL_DIRECTORY ".rankrun-partial"

struct rsync_figures {
    uint64_t files;
    uint64_t bytes;
    uint64_t deleted;
    unsigned percent;
    bool has_changed;    /* anything at all, as a link or a directory */
    struct strv changes; /* only in a dry run */
};

/* `local` is an absolute directory. The other side is wherever rsync_remote_op runs. Without
 * filters, the command reads the names to copy from its input, each ending with a zero byte. */
void rsync_add_command(bool pulls, const char *local, const struct strv *filters,
                       bool shows_progress, struct strv *argv);
void rsync_read_line(const char *line, struct rsync_figures *figures);
bool rsync_has_succeeded(int wait_status);
/* From what both sides printed on stderr. The caller frees it. */
char *rsync_explain(struct buffer *stderr_tail, int wait_status);

/* Takes the directory, "make" or "read", and then rsync's own words. Executes rsync in that
 * directory, so that no path is subject to rsync's quoting. */
remote_op_fn rsync_remote_op;
