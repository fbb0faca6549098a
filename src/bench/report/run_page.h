/* The HTML page of one run, which may still be going: its state, and its curves with its events. */
#pragma once

#include "bench/report/report_data.h"

/* `data` has that run as its one case. */
void run_page_add(const char *directory, const struct report_data *data, struct buffer *out);
