/* Finds the sweeps, runs and logs under some paths. */
#pragma once

#include "bench/report/study.h"

/* The study is to be freed even after a failure. */
int gather_study(const struct strv *paths, const struct measuring *measuring, struct study *study,
                 struct error *err);
