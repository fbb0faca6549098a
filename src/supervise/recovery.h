/* Decides whether a failed job is started again, when, and whether its hosts are checked first. */
#pragma once

#include "job/job.h"

#define LONGEST_BACK_OFF (5 * MINUTE)
#define LONGEST_RETRY (15 * SECOND)

/* How well the cause of a failure is known. */
enum explanation {
    EXPLAINED,
    EXPLAINED_WEAKLY, /* a rank is named, but it has shown no error */
    UNEXPLAINED,      /* as a bad device or link would leave it */
};

/* Set `job`, and zero the rest. */
struct recovery {
    const struct job *job;
    uint32_t restarts; /* that have been used up */
    unsigned quick_failures;
    unsigned weakly_explained; /* failures in a row */
    millis next_deep_check;    /* none is made before then */
    char *blamed_host;
    unsigned failed_restarts;
    bool is_waiting; /* for hosts */
    millis waiting_since;
};

struct attempt_failure {
    millis uptime;
    const char *host; /* that is to blame, or NULL */
    enum explanation explanation;
    bool is_resize;    /* a host has gone, and the job may go on without that host */
    bool has_advanced; /* to a step that no attempt before had reached */
};

struct next_step {
    bool goes_on;
    millis delay;
    bool suspects_host; /* the same host was blamed twice in a row */
    bool checks_hosts;  /* as 'check --deep' does */
};

/* After an attempt whose ranks had started. */
struct next_step recovery_after_failure(struct recovery *recovery, struct attempt_failure failure,
                                        millis now);
/* After a restart that started no rank. Such a restart does not count against --restarts. */
struct next_step recovery_after_failed_restart(struct recovery *recovery, bool has_new_hosts,
                                               millis now);
/* Ranks run, so the next wait for hosts has the whole of --host-wait. */
void recovery_note_start(struct recovery *recovery);
/* When --host-wait is over. The wait begins now, unless it has begun before. */
millis recovery_end_of_wait(struct recovery *recovery, millis now);
/* `first`, doubled so many times, and at most `longest`. */
millis recovery_double(millis first, unsigned times, millis longest);
void recovery_free(struct recovery *recovery);
