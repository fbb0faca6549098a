/* Recognises lines that hold JSON: a program's own, and MLPerf's. */
#pragma once

#include "metrics/formats.h"
#include "metrics/lines.h"

struct mlperf {
    uint64_t records;
    double start; /* in milliseconds; 0 until seen */
    double stop;
    char status[32]; /* of the stop; empty if it gives none */
};

/* Returns whether the line is one of MLPerf's. */
bool records_note_mlperf(const struct line *line, struct mlperf *mlperf);
bool records_recognise(const struct line *line, struct parsed_line *parsed);
