/* The steps of a sync that look at or change one directory, on the machine that has it.
 *
 * A step takes its name and the directory as words, and reads a message from its input. It answers
 * with a message. A message is a text that ends with a zero byte, and then a packed manifest. If a
 * step fails, its text is STEP_FAILED and the cause.
 *
 * list FILTER...
 *     Answers the time, and the directory's manifest.
 *
 * compare FLAGS TIME FILTER...
 *     Reads the source's manifest, which was made at TIME. FLAGS may hold "o" for --overwrite and
 *     "d" for --delete. Answers a directory_state, and then one decision for each entry. The
 *     manifest has the entries to be kept, and then the entries that only the destination has.
 *
 * inspect none|quick|whole
 *     Reads entries, and answers them as they are now, with that digest.
 *
 * remove trees|files
 *     Reads entries, removes them, and answers how many.
 *
 * record
 *     Reads the decisions and the source's manifest, and records the sync.
 *
 * runs below|around
 *     Answers the ids of the runs that work in the directory, or also above the directory. */
#pragma once

#include "prepare/remote_ops.h"

#define STEP_FAILED "!"

enum directory_state {
    DIRECTORY_MISSING = 'm',
    DIRECTORY_RECORDED = 'r',
    DIRECTORY_UNRECORDED = 'u'
};
/* What "compare" puts into the `origin` of an entry. */
enum found_state {
    FOUND_OTHER_VERSION,
    FOUND_RECORDED_VERSION, /* with other contents */
    FOUND_EXTRA_TO_KEEP,
    FOUND_EXTRA_TO_DELETE,
};

remote_op_fn step_remote_op;
