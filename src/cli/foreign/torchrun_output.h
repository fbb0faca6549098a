/* torchrun's flags for output. The logs always have everything, so the flags only say what the
 * console shows. */
#pragma once

#include "cli/foreign/dialect.h"

/* `ranks` are those of a node, or 0 if their number is not known yet. */
int torchrun_output_add(struct translation *translation, uint32_t ranks);
