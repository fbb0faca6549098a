/* Works out each case's figures, and compares cases. */
#pragma once

#include "bench/report/report_data.h"

/* Also puts the cases of a family together, the smallest first. */
void scaling_work_out(struct report_data *data);
/* Call scaling_work_out on both first. `tolerance` is the share by which a case may be slower.
 * Fails if no case has a match in the baseline. */
int scaling_compare(struct report_data *data, const struct report_data *baseline, double tolerance,
                    struct error *err);
