/* --detach: the run goes on in a session of its own, and the caller waits only for its ranks to
 * start. */
#pragma once

#include "base/buffer.h"
#include "job/job.h"

/* Forks. Returns true in the child, which is to make the run. The parent copies the child's
 * messages until the ranks have started. The parent then sets *status to 0, to the status of a
 * child that has exited, or to -1 with the error set. */
bool detach_begin(int *status, struct error *err);
bool detach_is_pending(void);
/* Tells the caller which run it is. From here on, rankrun's messages go to the run directory. */
void detach_finish(const struct job *job, const char *directory);
/* What the caller of a detached run is told. */
void detach_add_news(struct buffer *out, const struct job *job, const char *directory);
