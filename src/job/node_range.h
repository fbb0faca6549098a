/* The sizes that --nodes MIN:MAX and --node-step allow. MAX is the job's `nodes`. */
#pragma once

#include "base/error.h"

#include <stdint.h>

struct node_range {
    uint32_t fewest; /* 0 if the job has one size */
    uint32_t step;   /* 0 counts as 1 */
};

/* Reads N or MIN:MAX. Sets *fewest to 0 unless the two differ. */
int node_range_read(const char *text, uint32_t *fewest, uint32_t *most, struct error *err);
/* The largest size that so many hosts allow, or 0. */
size_t node_range_fit(struct node_range range, size_t hosts);
size_t node_range_smallest(struct node_range range);
