/* The charts of a report. */
#pragma once

#include "base/buffer.h"
#include "bench/report/report_data.h"

/* The figure, and efficiency where cases differ in size, for each unit. Returns their height. */
unsigned plots_add_scaling(const struct report_data *data, struct buffer *out, unsigned *width);
/* The same charts as an SVG document. */
void plots_add_svg(const struct report_data *data, struct buffer *out);
/* Plots the case's runs, step by step. Returns false if none has steps. */
bool plots_add_curves(const struct report_data_case *own, struct buffer *out);
