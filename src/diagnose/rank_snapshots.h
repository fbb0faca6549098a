/* Where each rank of a launch stands, and which is the odd one. */
#pragma once

#include "link/message.h"

/* In the order in which they are suspected. */
enum liveness { LIVENESS_UNHEARD, LIVENESS_STOPPED, LIVENESS_ALIVE, LIVENESS_ENDED };

struct rank_snapshot {
    enum liveness liveness;
    struct rank_view view;
    char *words; /* ranks with equal words are grouped; set by rank_snapshots_describe */
};

struct rank_snapshot_group {
    const struct rank_snapshot *first;
    struct numbers ranks;
};

/* "running", "sleeping" and so on. */
const char *rank_snapshots_name_state(const struct rank_snapshot *snapshot);
void rank_snapshots_describe(struct rank_snapshot *snapshots, size_t count);
void rank_snapshots_free(struct rank_snapshot *snapshots, size_t count);

/* Call rank_snapshots_describe before these two. The smallest group comes first. */
size_t rank_snapshots_group(const struct rank_snapshot *snapshots, size_t count,
                            struct rank_snapshot_group **groups);
void rank_snapshot_groups_free(struct rank_snapshot_group *groups, size_t count);
/* Returns the rank that stands out, or NOBODY. */
size_t rank_snapshots_find_suspect(const struct rank_snapshot *snapshots, size_t count);
/* Whether the rank's Flight Recorder shows a pending collective. */
bool rank_snapshots_waits_in_collective(const struct rank_snapshot *snapshot);
/* Whether some rank is seen to wait for others. */
bool rank_snapshots_show_waiting(const struct rank_snapshot *snapshots, size_t count);
