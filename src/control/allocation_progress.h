/* Tells whether a run has made progress in an allocation. Everything is read from files, so a later
 * job can judge an allocation whose node has crashed.
 *
 * With --progress-file, only a change of that file is progress. Otherwise progress is output that
 * differs from the previous allocation's, or a changed file. The files are those in the working
 * directory, and in paths among the program's arguments. */
#pragma once

#include "job/job.h"

#include <jansson.h>

/* Notes the state of the files and of rank 0's log, in the record's "slurm" object. `attempts`
 * counts those of all allocations so far. */
void allocation_progress_begin(json_t *slurm, const struct job *job, const char *run_directory,
                               uint32_t attempts);
/* Updates "idle_allocations" there, unless the allocation has been judged. Returns that number. */
unsigned allocation_progress_judge(json_t *slurm, const struct job *job, const char *run_directory,
                                   uint32_t attempts);
