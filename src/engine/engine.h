/* An engine starts agents and nothing more, so every promise is kept in one place for all of
 * them. One call of `start` makes one agent for each of its hosts, in order. */
#pragma once

#include "base/loop.h"
#include "engine/ssh/settings.h"
#include "job/hosts.h"
#include "job/job.h"
#include "link/cipher.h"

struct agent_link {
    int fd;
    struct cipher *cipher; /* NULL where the link is private as it is */
    bool can_be_cut;
};

/* Called from the event loop, or from within `start` and `cancel`. */
struct engine_events {
    /* The agent is running, and the receiver owns its link. */
    void (*linked)(void *context, size_t agent, struct agent_link link);
    /* The engine has nothing left for this agent: the agent could not start, or has exited. */
    void (*finished)(void *context, size_t agent);
    void (*warned)(void *context, const char *text);
    void *context;
};

/* All borrowed, until the engine's state is destroyed. */
struct engine_request {
    const struct job *job;
    const struct hosts *hosts;
    const struct strv *env; /* in which the engine's program is found and run */
    const struct ssh_settings *ssh;
    const struct rendezvous *rendezvous; /* of the join engine */
    struct engine_events events;
};

/* What a job needs of the devices that a scheduler gives out. */
struct gpu_needs {
    uint32_t per_node; /* that the ranks are known to need; 0 if they take what there is */
    bool must_overlap; /* with other steps of this run */
};

struct engine {
    const char *name;
    const char *program; /* the program that the engine needs on PATH, or NULL */
    bool is_local;       /* the agents inherit this process's variables and file systems */
    bool logs_in;        /* the agents run outside any scheduler's job, and see every device */
    bool starts_steps;   /* the agents are tasks of the scheduler's job, on this machine too */
    /* Optional: completes the hosts before any host is contacted. This call may block. */
    int (*prepare)(const struct strv *env, const struct gpu_needs *needs, struct hosts *hosts,
                   struct error *err);
    /* Returns the state for these agents, or NULL with the error set. */
    void *(*start)(const struct engine_request *request, struct error *err);
    /* What the engine knows of an agent that is late or gone, or NULL. The caller frees it. */
    char *(*explain)(void *state, size_t agent);
    /* Gives up on an agent that is not linked yet, or is lost. NULL if `start` settles them all. */
    void (*cancel)(void *state, size_t agent);
    /* The command that would start the first agent, for 'rankrun plan'. `request->events`
     * is unset. */
    void (*add_command)(const struct engine_request *request, struct strv *words);
    /* Must not wait. */
    void (*destroy)(void *state);
};

extern const struct engine engine_local;
extern const struct engine engine_ssh;
extern const struct engine engine_slurm;
extern const struct engine engine_join;

/* Whether the host is this machine and login, so that it needs no ssh. */
bool engine_host_is_here(const struct job *job, const struct host *host);
