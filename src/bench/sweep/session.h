/* What a sweep's planning and runs share, during one bench command. */
#pragma once

#include "bench/sweep/cases.h"
#include "bench/sweep/code_watch.h"
#include "bench/sweep/sweep_file.h"
#include "control/run.h"
#include "job/command_flags.h"
#include "job/config/variant.h"

struct sweep_session {
    const struct job *sweep;
    const struct command_flags *flags;
    struct cases cases;
    struct variant *variants; /* one for each case, under a run id that never changes */
    size_t variant_count;
    struct job widest;
    struct strv secrets; /* of all cases */
    struct sweep_file sweep_file;
    struct code_watch code;
    struct run_spec reservation; /* has only the allocation */
    millis deadline;
};

/* Makes every case's job, and opens the sweep file, but contacts no host. The session must not
 * move. Close it even after a failure. */
int sweep_session_open(struct sweep_session *session, const struct job *sweep,
                       const struct command_flags *flags, const struct strv *words,
                       struct error *err);
void sweep_session_close(struct sweep_session *session);

/* The fingerprint of the job that a stored case gives now. NULL if the case no longer gives a valid
 * job. */
json_t *sweep_session_fingerprint(const struct sweep_session *session, const json_t *entry);
/* Fails if a stored case now gives another job than at the sweep's start. */
int sweep_session_check_unchanged(const struct sweep_session *session, json_t *entry,
                                  struct error *err);

/* What the code of the case with that index is stored under. The caller frees it. */
char *sweep_session_code_key(struct sweep_session *session, size_t case_index);

int sweep_session_reserve(struct sweep_session *session, struct error *err);
/* Prepares a run within the reservation. Clears the job's options for Slurm, which the reservation
 * has used. */
int sweep_session_prepare(const struct sweep_session *session, struct job *job,
                          struct run_spec *spec, struct error *err);

struct run_result {
    struct buffer plan; /* as JSON, if the goal is a plan */
    bool has_succeeded;
    int stop_status; /* unless 0, the sweep is to stop too */
};

/* Returns as run_perform does. */
int sweep_session_launch(const struct sweep_session *session, const struct run_spec *spec,
                         enum run_goal goal, struct run_result *result, struct error *err);

PRINTF_LIKE(2) void sweep_session_say(const struct sweep_session *session, const char *format, ...);
