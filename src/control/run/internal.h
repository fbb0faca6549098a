/* What the files of a run's controller share. */
#pragma once

#include "base/capture.h"
#include "control/allocation_end.h"
#include "control/run.h"
#include "store/control_files.h"
#include "store/recorder.h"
#include "store/run_dir.h"
#include "supervise/supervisor.h"

struct host_checks {
    LIST_HEAD(, recheck) rechecks;
    json_t *problems;        /* by label: why each absent host last failed a recheck */
    struct deep_check *deep; /* of the latest attempt's plan, if that attempt may need it */
    bool is_deep_running;
    bool are_ended;
};

struct run {
    const struct run_spec *spec;
    struct run_request request;
    struct supervisor supervisor;
    struct launch_context shared; /* with the pool, the console and the logs */
    struct log_budget *log_budget;
    struct run_dir directory;
    char *current_directory;
    struct recorder *recorder;
    uint32_t earlier_attempts; /* in earlier allocations */
    struct capture_batch *git_question;
    struct capture_batch *code_question;
    bool has_host_fallen_silent; /* the host that the report names */
    struct control_files control_files;
    struct strv ps_requests; /* that await the ranks' inspection */
    json_t *stall_finding;   /* of the latest stall, or NULL */

    struct event *deadline_timer;
    millis deadline; /* for which that timer is set */
    struct event *limit_timer;
    struct allocation_end *allocation_end;
    struct event *salloc_watcher;
    millis resumed_at; /* after Ctrl-Z, by the monotonic clock */
    int last_signal;
    millis last_signal_time;

    struct launch **launches; /* one for each role; NULL between attempts */
    size_t launch_count;
    struct host_checks host_checks;
    uint32_t largest_world_size;
    bool has_bad_host_ended_attempt;
    struct exit_report report; /* of the latest attempt */
};

/* run.c */
struct moment run_moment(const struct run *run);
void run_tell(struct run *run, struct input input);

/* actions.c */
void run_perform_action(struct run *run, const struct action *action);
void run_publish(void *context, struct run_event event);
void run_on_inspected(void *context);
/* Whether what the supervisor's phase waits for has happened. */
bool run_wait_is_over(struct run *run);
void run_detach_if_due(struct run *run, bool is_last_chance);
/* The launch in which the closed inspection has found the clearest stall. */
size_t run_find_stalled_launch(const struct run *run);

/* code_record.c: asks for the git commit at the start, and compares the code at each attempt. */
void code_record_ask_git(struct run *run);
void code_record_compare(struct run *run);

/* host_checks.c */
void host_checks_recheck(struct run *run, size_t role, size_t member);
/* The launch is about to be destroyed, and the supervisor has not decided yet. */
void host_checks_prepare_deep(struct run *run, size_t role);
void host_checks_begin_deep(struct run *run);
/* To be called between the loop's turns. */
void host_checks_advance(struct run *run);
void host_checks_report_absent(struct run *run);
/* Whether nothing is left of checks that were ended. */
bool host_checks_are_clear(const struct host_checks *checks);
void host_checks_free(struct host_checks *checks);

/* joined_hosts.c: both do nothing unless the job is joined. */
void joined_hosts_admit(struct run *run, bool is_attempting);
void joined_hosts_tell(const struct run *run, const struct run_event *event);

/* health.c */
bool run_is_running(const struct run *run);
/* An object with `phase`, `health`, `metrics`, `time` and `peak_memory`. */
json_t *run_describe_state(struct run *run, bool is_inspected);
/* Keeps what the inspection that has just closed says of a stall. */
void run_note_stall(struct run *run);
/* The caller frees it. */
char *run_describe_breakpoint(const struct run *run, const struct breakpoint *breakpoint);

/* top_rows.c: sets `ranks` and `hosts`, each with `count`, `odd_count` and `rows`. */
void run_add_top_rows(const struct run *run, json_t *object);

/* control_requests.c: answers ps, top, attach and stop. */
void control_requests_open(struct run *run);
void control_requests_answer(struct run *run);
