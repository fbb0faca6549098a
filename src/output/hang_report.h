/* Puts the ranks' snapshots into words: for a hang, and for ps. */
#pragma once

#include "base/buffer.h"
#include "diagnose/rank_snapshots.h"

/* Appends a line for each group of ranks, except a group that has only the suspect. Also says why
 * stacks are missing. `suspect` may be SIZE_MAX. */
void hang_report_add_groups(struct buffer *out, const struct rank_snapshot *snapshots, size_t count,
                            size_t suspect);
/* Adds the innermost frames, outermost first, as a traceback has them. */
void hang_report_list_frames(const struct rank_snapshot *snapshot, struct strv *lines);
/* Appends each distinct stack in full, with its ranks. */
void hang_report_add_stacks(struct buffer *out, const struct rank_snapshot *snapshots,
                            size_t count);
