/* Puts the ranks' postures into words: for a hang, and for ps. */
#pragma once

#include "base/buffer.h"
#include "supervise/postures.h"

/* Appends a line for each group but the suspect's own place in it, and for why stacks are missing.
 * `suspect` may be SIZE_MAX. */
void standstill_add_groups(struct buffer *out, const struct posture *postures, size_t count,
                           size_t suspect);
/* Adds the innermost frames, outermost first, as a traceback has them. */
void standstill_list_frames(const struct posture *posture, struct strv *lines);
/* Appends each distinct stack in full, with its ranks. */
void standstill_add_stacks(struct buffer *out, const struct posture *postures, size_t count);
