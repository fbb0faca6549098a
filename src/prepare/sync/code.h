/* Tells the files that make up a job's code from the job's data and results. */
#pragma once

#include "job/job.h"
#include "prepare/sync/manifest.h"

/* Settings count as code. `entry` names a file in `directory` on this machine. */
bool code_includes(const struct job *job, const char *directory, const struct entry *entry);
/* Whether the path leads through a directory that jobs commonly write to. */
bool code_lies_among_results(const char *name);
