/* Puts an outcome into words: the last screen, and the cause in run.json. */
#pragma once

#include "base/error.h"
#include "diagnose/rank_snapshots.h"
#include "job/hosts.h"
#include "output/rank_logs.h"
#include "plan/plan.h"
#include "supervise/blame.h"

/* All borrowed, and all about the outcome's launch. */
struct exit_report_input {
    const struct launch_state *launch;
    const struct hosts *hosts;
    const char *const *host_problems; /* per host; NULL where there is none */
    const char *host_remedy;          /* or NULL */
    const char *role;                 /* or NULL */
    bool has_other_roles;
    const struct error *plan_problem; /* or NULL */
    const struct rank_logs *logs;     /* NULL if no rank started */
    const char *engine_words;         /* what the launcher or scheduler said of the end, or NULL */
    const struct plan *plan;          /* or NULL */
    char *const *memory_kills; /* per host, the kernel's report of a kill for memory, or NULL */
    const struct last_error *last_errors;  /* per rank; zeroed for one whose end was not heard of */
    const struct rank_snapshot *snapshots; /* per rank; NULL if the ranks were never inspected */
    const struct stall *stall;
    const char *matched_pattern; /* of --fail-on; both are NULL unless a line has matched */
    const char *matched_line;
    const struct strv *secrets; /* or NULL */
    millis hang_timeout;
    const char *idle_progress_file; /* or NULL */
    millis grace;
    millis time_limit;
};

struct exit_report {
    struct outcome outcome;
    char *host;         /* of the cause, or NULL */
    const char *role;   /* likewise; borrowed */
    char *message;      /* the cause alone */
    char *devices;      /* of the rank, between commas; or NULL */
    const char *detail; /* a name for the cause, finer than its kind; or NULL */
    char *exception;    /* its type, or NULL */
    const char *remedy; /* or NULL */
    size_t alike_count; /* how many ranks failed this way, with the named rank */
    struct strv last_lines;
    char *text; /* all that the user should read, or NULL after a plain success */
    /* If no rank was started: */
    size_t reason_at;  /* where in the text the reason starts */
    char *unfit_hosts; /* as a host list */
    char *advice;      /* the remedy that the text holds, or NULL */
};

void exit_report_create(struct exit_report *report, struct outcome outcome,
                        const struct exit_report_input *input);
/* For a stop that came between two attempts. */
void exit_report_create_stop(struct exit_report *report, int exit_code);
/* For a restart that lacks these hosts, each with its problem. */
void exit_report_create_absent(struct exit_report *report, const struct job *job,
                               const struct hosts *hosts, const char *const *problems);
void exit_report_free(struct exit_report *report);
