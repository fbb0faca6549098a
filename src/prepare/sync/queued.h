/* --sync for a job that waits in Slurm's queue. Its files must come from the submitter, whereas
 * its controller will run on the first node. */
#pragma once

#include "control/run_spec.h"
#include "prepare/sync/folder.h"

/* On the submitter. Syncs to the named hosts at once, unless they share the directories. Returns
 * the exit status, or -1 with the error set. */
int queued_sync_prepare(const struct job *job, struct error *err);
/* In the batch job. Keeps the folders that this node shares with the submitter, and drops those
 * that were synced at the submission. Fails if a folder is neither. */
int queued_sync_select(const struct run_spec *spec, struct folder *folders, size_t *count,
                       struct error *err);
