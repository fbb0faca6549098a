/* What became of the ranks that an exit report does not name. */
#pragma once

#include "output/exit_report.h"

/* Appends a line for each result. */
void rank_results_add_others(struct buffer *out, size_t named, const struct exit_report *report,
                             const struct exit_report_input *input);
/* In a stopped run, a rank that did not end by the signal may have failed to save its work. Appends
 * a line about the first such rank. Returns that rank, or NOBODY. */
size_t rank_results_name_failed_saver(struct buffer *out, const struct exit_report *report,
                                      const struct exit_report_input *input);
