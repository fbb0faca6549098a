/* The charts of a study. */
#pragma once

#include "base/buffer.h"
#include "bench/report/study.h"

/* The figure, and efficiency where cases differ in size, for each unit. Returns their height. */
unsigned plots_add_scaling(const struct study *study, struct buffer *out, unsigned *width);
/* Those as a document. */
void plots_add_svg(const struct study *study, struct buffer *out);
/* Its runs, step by step. Returns false if none has steps. */
bool plots_add_curves(const struct study_case *own, struct buffer *out);
