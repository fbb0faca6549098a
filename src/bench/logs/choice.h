/* Chooses the samples that are the training's speed, or says why none surely are. */
#pragma once

#include "bench/logs/log_samples.h"

struct lines_choice {
    enum format_id format; /* FORMAT_COUNT if there is none */
    struct series *series; /* NULL for MLPerf's records */
    char *doubt;           /* why lines were passed over, or NULL. The caller frees it */
};

/* `reader` is the value of --reader, or NULL. The lines of a named reader count as training without
 * further evidence. */
struct lines_choice choice_of_lines(const struct log_samples *log_samples, const char *reader);
