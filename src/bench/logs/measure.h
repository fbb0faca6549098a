/* Reads log files as streams, and gives their figure. */
#pragma once

#include "bench/logs/metric.h"

/* Each returns -1 only for a fault in the options. For a log that cannot be read, they set the
 * metric's `problem`. */
int measure_check(const struct measuring *measuring, struct error *err);
/* Of a log that rankrun did not write. */
int measure_log(const char *path, const struct measuring *measuring, struct run_info run,
                struct metric *metric, struct error *err);
/* Of the rank-N.log files that a successful run has left in a directory. */
int measure_ranks(const char *directory, const struct measuring *measuring, struct run_info run,
                  struct metric *metric, struct error *err);
