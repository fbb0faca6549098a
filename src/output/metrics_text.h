/* Words for a run's figures, and for where its time has gone. The caller frees each text. */
#pragma once

#include "base/json.h"
#include "supervise/time_account.h"

/* As in "productive for 97.2% of 31h00m; 2 restarts cost 4m". */
char *metrics_text_of_time(struct time_shares shares, uint32_t attempts);
/* Of `metrics` in run.json, as in "step 12 of 500, loss 2.31, 6405 tokens/s, 1h20m left". It is ""
 * if nothing is known. */
char *metrics_text_of_progress(const json_t *metrics);
/* Of `peak_memory` there, as in "1.5 GB, in rank 3 on node2"; or "". */
char *metrics_text_of_memory(const json_t *peak);

struct figure_text {
    char text[16];
};

/* In four digits, as in 0.6931, 6405 and 1.497M. */
struct figure_text metrics_text_of_figure(double value);
