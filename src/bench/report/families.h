/* Decides which of rankrun's own cases differ only in size, and so can be compared. */
#pragma once

#include "bench/report/report_data.h"
#include "store/stored_run.h"

/* Sets each case's `family` and `family_name`. Both hold `prefix`. */
void families_of_sweep(struct report_data_case *cases, size_t count, const char *prefix);
/* The caller frees these. */
char *families_of_run(const struct stored_run *record);
char *families_name_run(const json_t *plan);
/* Whether they have the same parameters, in any order. */
bool families_match_params(const struct report_data_case *a, const struct report_data_case *b);
