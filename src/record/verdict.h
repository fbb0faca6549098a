/* Puts an outcome into words: the last screen, and the cause in run.json. */
#pragma once

#include "job/hosts.h"
#include "record/rank_logs.h"
#include "supervise/outcome.h"

/* All borrowed, and all about the outcome's launch. */
struct evidence {
    const struct launch_state *launch;
    const struct hosts *hosts;
    const char *const *host_problems; /* per host; NULL where there is none */
    const char *role;                 /* or NULL */
    bool has_other_roles;
    const char *plan_problem;     /* or NULL */
    const struct rank_logs *logs; /* NULL if no rank started */
    const char *engine_words;     /* what the launcher or scheduler said of the end, or NULL */
    millis grace;
    millis time_limit;
};

struct verdict {
    struct outcome outcome;
    char *host;       /* of the cause, or NULL */
    const char *role; /* likewise; borrowed */
    char *message;    /* the cause alone */
    struct strv last_lines;
    char *report; /* all that the user should read, or NULL after a plain success */
};

void verdict_create(struct verdict *verdict, struct outcome outcome,
                    const struct evidence *evidence);
void verdict_free(struct verdict *verdict);
