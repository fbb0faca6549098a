/* Makes one run of a sweep, in an ordinary run directory. */
#pragma once

#include "bench/sweep/schedule.h"
#include "bench/sweep/session.h"

/* Whether the run has succeeded or failed. A run that started no rank is not done, so a resumed
 * sweep tries that run again. The sweep can still finish without it. */
bool repeat_is_done(const char *directory);
/* Returns 0 even if the run fails, or the exit status if the sweep is to stop, or -1. */
int repeat_run(struct sweep_session *session, struct turn turn, const char *directory,
               struct error *err);
/* The run's metric or its failure, in words. The caller frees it. */
char *repeat_describe(const struct sweep_session *session, const char *directory);
