/* Agents that are put to work other than training: one on each host, with one task at a time.
 *
 * A host that fails gets a problem and is passed over from then on, while the others go on. */
#pragma once

#include "control/fleet.h"
#include "control/mission.h"

/* All borrowed. */
struct crew_setting {
    const struct job *job;
    const struct hosts *hosts;
    const struct engine *engine;
    const struct strv *engine_env;
    struct briefing briefing;
    bool ignore_hangup;
    bool starts_program; /* the job's, on each host as soon as that is ready */
};

/* For a task that talks with a process here. Each may be NULL; with `heard`, its standard output is
 * not kept. */
struct conversation {
    void (*heard)(void *context, struct bytes bytes); /* to be repaid with crew_grant */
    void (*input_taken)(void *context, uint32_t amount);
    void (*ended)(void *context);
    void *context;
};

struct hand {
    char *problem; /* NULL while it can be used */
    int refusal_status;
    struct host_facts facts;
    bool is_busy;
    bool is_gone;
    /* Of its latest task: */
    uint32_t task;
    bool has_ended;
    int wait_status;
    struct buffer output[STREAM_COUNT];
    struct conversation conversation;
};

struct crew {
    struct crew_setting setting;
    struct loop *loop;
    struct fleet *fleet;
    struct hand *hands;
    size_t count;
    size_t busy_count;

    size_t kept_bytes;
    struct event *timer;
    int stop_signal;
    bool is_closing;
    /* Optional, for the caller's own children. */
    void (*child_ended)(void *context, pid_t pid, int wait_status);
    void *context;
};

/* In the job's own context, or else in the bare login's. */
struct crew_setting crew_setting_of(const struct mission *mission, bool in_context,
                                    bool ignore_hangup);
/* Returns once each host is ready, or has run the program, or has a problem. The crew is to be
 * closed in any case. */
int crew_open(struct crew *crew, struct crew_setting setting, struct error *err);
/* Ends whatever the tasks have left running, and keeps the results. Closing does so too. */
void crew_dismiss(struct crew *crew);
void crew_close(struct crew *crew);

bool crew_can_use(const struct crew *crew, size_t host);
/* Keeps only a host's first problem. */
void crew_note_problem(struct crew *crew, size_t host, char *owned);
/* One for each host, borrowed. The caller frees the array. */
const char **crew_problems(const struct crew *crew);

/* Does nothing on a host that cannot be used. `argv` starts with a path. */
void crew_start(struct crew *crew, size_t host, const struct strv *argv,
                const struct conversation *conversation);

/* Waits for every task. A host whose task takes longer than `timeout` gets a problem. */
void crew_wait(struct crew *crew, millis timeout);

/* No bytes means end of file. */
void crew_send_input(struct crew *crew, size_t host, struct bytes bytes);
void crew_grant(struct crew *crew, size_t host, uint32_t amount);
