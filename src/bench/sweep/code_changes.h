/* Tells a change of the code from what the runs themselves have written. It does no I/O. */
#pragma once

#include "base/strv.h"

#include <jansson.h>
#include <stdint.h>

enum code_moment {
    CODE_BEFORE_ANY_RUN,     /* nothing can be mixed yet */
    CODE_BETWEEN_RUNS,       /* no run has been going on since the last listing */
    CODE_AFTER_RUN,          /* a run has just ended */
    CODE_AFTER_STOPPED_RUN,  /* a run has just been stopped */
    CODE_AFTER_INTERRUPTION, /* a run ended some time ago, with no listing after it */
    CODE_UNRECORDED,         /* there are runs, but no listing: only the files' times tell */
};

struct code_comparison {
    json_t *roles; /* for each path, "read" or "written"; code_changes_find adds to this */
    enum code_moment moment;
    bool has_runs;      /* before the one that has just ended */
    bool is_case_known; /* otherwise `known` is of the other cases, which may need other files */
    int64_t begun;      /* when the sweep began, in nanoseconds */
};

/* `known` maps a host's paths to their entries. Adds a phrase for each change that would mix
 * figures, and returns the host's answer as such a map. */
json_t *code_changes_find(const struct code_comparison *comparison, json_t *known,
                          const struct strv *answer, struct strv *changes);
