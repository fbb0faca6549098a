/* Agents that are put to work other than training: one on each host, with one task at a time.
 *
 * A host that fails gets a problem and is passed over from then on, while the others go on. */
#pragma once

#include "control/agent_pool.h"
#include "control/run_spec.h"

#include <jansson.h>

/* All borrowed. */
struct remote_exec_setting {
    const struct job *job;
    const struct hosts *hosts;
    const struct engine *engine;
    const struct strv *engine_env;
    const struct ssh_settings *ssh;
    millis start_timeout;
    struct host_config config;
    bool starts_program; /* each host runs the job's program as soon as it is ready */
    const struct rendezvous *rendezvous;
    const json_t *first_health; /* as host_health.h has it; or NULL */
};

/* For a task that talks with a process here. Each callback may be NULL. With `heard`, the task's
 * standard output is not kept. */
struct exec_io {
    void (*heard)(void *context, struct bytes bytes); /* to be repaid with remote_exec_grant */
    void (*input_taken)(void *context, uint32_t amount);
    void (*ended)(void *context);
    void *context;
};

struct exec_target {
    char *problem; /* NULL while it can be used */
    int refusal_status;
    bool is_unhealthy;    /* that problem is the health gate's finding */
    struct strv warnings; /* of its agent */
    struct host_facts facts;
    bool is_busy;
    bool is_gone;
    /* Of its latest task: */
    uint32_t task;
    bool has_ended;
    int wait_status;
    struct buffer output[STREAM_COUNT];
    struct exec_io io;
};

struct remote_exec {
    struct remote_exec_setting setting;
    struct agent_pool *pool;
    bool owns_pool;
    struct agent_group *agents;
    struct exec_target *targets;
    size_t count;
    size_t busy_count;

    size_t kept_bytes;
    struct event *timer;
    millis fetching_told_at;
    millis deadline; /* of that timer, by interrupts_clock */
    int stop_signal;
    bool is_closing;
    bool awaits_engine; /* the agents have stopped, and only their engine is left to end */
};

/* With `in_context`, tasks get the job's directory, setup and variables. Otherwise they get only
 * those of a login. */
struct remote_exec_setting remote_exec_setting_of(const struct run_spec *spec, bool in_context);
/* The agents are to pass their part of the health gate, as for an attempt. */
void remote_exec_add_health_gate(struct remote_exec_setting *setting, const struct run_spec *spec);
/* Returns once each host is ready, or has run the program, or has a problem. The remote exec is to
 * be closed in any case. */
int remote_exec_open(struct remote_exec *remote, struct remote_exec_setting setting,
                     struct error *err);
/* Ends whatever the tasks have left running, and keeps the results. Closing does this first. */
void remote_exec_dismiss(struct remote_exec *remote);
void remote_exec_close(struct remote_exec *remote);

/* The same three steps for a caller that cannot wait. The hosts are ready once `busy_count` is 0.
 * Without a pool, the remote exec makes its own. */
void remote_exec_begin(struct remote_exec *remote, struct agent_pool *pool,
                       struct remote_exec_setting setting);
/* To be called between the loop's turns, until it returns true. */
bool remote_exec_advance_dismissal(struct remote_exec *remote);
void remote_exec_release(struct remote_exec *remote);

bool remote_exec_can_use(const struct remote_exec *remote, size_t host);
/* Keeps only a host's first problem. */
void remote_exec_note_problem(struct remote_exec *remote, size_t host, char *owned);
/* One for each host, borrowed. The caller frees the array. */
const char **remote_exec_problems(const struct remote_exec *remote);

/* Does nothing on a host that cannot be used. `argv` starts with a path. */
void remote_exec_start(struct remote_exec *remote, size_t host, const struct strv *argv,
                       const struct exec_io *io);

/* The words that run a shell script where a rank would run, with the job's Python as the script's
 * first argument. A container gets the devices of that kind. */
struct strv remote_exec_enter_as_rank(const struct host_facts *facts, enum device_kind kind,
                                      const char *script);

/* Waits for every task. A host whose task takes longer than `timeout` gets a problem. */
void remote_exec_wait(struct remote_exec *remote, millis timeout);

/* No bytes means end of file. */
void remote_exec_send_input(struct remote_exec *remote, size_t host, struct bytes bytes);
void remote_exec_grant(struct remote_exec *remote, size_t host, uint32_t amount);
