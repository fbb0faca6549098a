/* What a machine remembers of past syncs. It is kept under the home and not in the synced
 * directory, where a program that lists its data would stumble over it. */
#pragma once

#include "prepare/sync/manifest.h"

/* XDG_STATE_HOME is ignored, since only some engines give an agent that variable. */
#define HISTORY_DIRECTORY ".local/state/rankrun-sync"

/* At a destination: the manifest of what syncs have left in the directory. Returns false if there
 * has been no sync. */
bool history_read_received(const char *directory, struct buffer *packed);
/* After a failure the earlier record stays. The next sync may then keep more files, but
 * loses none. */
void history_write_received(const char *directory, const struct buffer *packed);

/* Where the sync is started: the latest version of each file that a sync has set out to copy, under
 * the path of its source. A destination's record lacks that version after an interrupted sync, a
 * sync of a directory above or below, or a sync through another host that shares the directory. */
void history_add_sent(const char *source, const struct entry *entry, struct buffer *additions);
void history_write_sent(const struct buffer *additions);

struct sent_versions {
    struct buffer packed;
    struct manifest manifest;
    bool was_read;
};

/* `sent` starts zeroed, and is read at the first call. */
bool history_was_sent(struct sent_versions *sent, const char *source, const struct entry *present);
void sent_versions_free(struct sent_versions *sent);
