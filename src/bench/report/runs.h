/* Reads rankrun's own runs and sweeps into a study. */
#pragma once

#include "bench/report/study.h"

/* The record is that directory's run.json. */
int runs_measure(const char *directory, const json_t *record, const struct measuring *measuring,
                 struct study_case *owner, struct error *err);
/* Runs of one job and size among the cases from `first` on are repeats of one case. */
int runs_add_run(struct study *study, size_t first, const char *directory, const char *name,
                 const struct measuring *measuring, struct error *err);
/* `prefix` goes before the names of its cases. */
int runs_add_sweep(struct study *study, const char *directory, const char *prefix,
                   const struct measuring *measuring, struct error *err);
