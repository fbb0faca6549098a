/* What the files of a launch share. */
#pragma once

#include "control/discovery.h"
#include "control/launch.h"
#include "control/launch/mpi_startup.h"
#include "control/relay.h"
#include "control/stdin_relay.h"
#include "output/events.h"

#include <jansson.h>

struct inspection_state {
    uint32_t id;
    bool *is_awaited; /* per agent */
    size_t awaited_count;
    struct rank_snapshot *snapshots; /* per rank */
    struct ras_suspect ras_suspect;
    struct stall stall; /* once the inspection is closed */
};

/* The last 64 launchers that ranks have started. Duplicates start together, so 64 are enough. */
struct inner_worlds {
    struct seen_world {
        uint64_t work;
        size_t agent;
        uint32_t session;
    } items[64];
    size_t count;
    uint32_t first_alone; /* the first rank, from 1, whose framework has formed a world of one */
};

struct launch {
    struct launch_request request;
    const struct job *job;
    const struct hosts *hosts;
    struct agent_group *agents;
    struct discovery discovery;
    bool is_discovered;
    struct plan *plan;
    struct mpi_startup *mpi;   /* NULL without MPI */
    struct relay *relay;       /* once ranks have started */
    struct sampling *sampling; /* likewise */
    struct stdin_relay *input;
    bool *is_remote; /* per host */
    char **host_problems;
    const char **host_faults; /* per host, the name of a problem that is the host's own; or NULL */
    char *host_remedy;        /* of the first host that refused, or NULL */
    char **memory_kills;      /* per host */
    struct inspection_state inspection;
    struct inner_worlds inner_worlds;
    struct last_error *last_errors;       /* per rank, once ranks have started */
    struct collectives *last_collectives; /* likewise, of those that have ended */
    millis last_file_change;              /* of --progress-file; or 0 */
    millis last_collective;               /* likewise */
    struct error *plan_problem;           /* or NULL */
    size_t leftovers;
    struct bad_loss bad_loss;
    millis bad_loss_announced; /* or 0 */
    char *matched_line;        /* the first that --fail-on has found, or NULL */
    const char *matched_pattern;
    json_t *hosts_by_address; /* made when a rank first blames a peer */
    struct strv warnings;     /* from agents, each of which is said once */
    millis fetching_told_at;
    /* Per host. They wait for the plan, so that hosts with equal warnings are named together. */
    char **held_warnings;
};

void launch_tell(const struct launch *launch, struct input input);
/* Keeps only the first problem. */
void launch_refuse(struct launch *launch, const struct error *problem);
void launch_tell_planned(const struct launch *launch);

/* Keeps only a host's first problem, which explains the others. */
void launch_note_problem(struct launch *launch, size_t agent, char *owned);
/* The same for a problem that is the host's own fault, and not the job's. */
void launch_note_fault(struct launch *launch, size_t agent, const char *fault, char *owned);
/* `result` is the discovery's: 1 if the network is proved, 0 while probes are out, -1 with `err`
 * set. */
void launch_follow_proof(struct launch *launch, int result, struct error *err);
/* Acts on the plan, once there is one and, under MPI, the launcher's environment is known. */
void launch_proceed(struct launch *launch);

struct agent_handlers launch_handlers(struct launch *launch);

bool launch_runs_rank(const struct launch *launch, size_t agent, uint32_t rank);
void launch_observe(struct launch *launch, size_t agent, struct message *message);
/* For an event about that rank, or with NO_RANK about the event's own host. */
void launch_publish(const struct launch *launch, uint32_t rank, struct run_event event);
void launch_note_memory(const struct launch *launch, uint32_t rank, uint32_t megabytes);

void launch_note_inner_world(struct launch *launch, size_t agent, const struct inner_world *world);

void launch_note_world_of_one(struct launch *launch, const struct world_of_one *world);

void launch_note_inspected(struct launch *launch, size_t agent, struct inspected *inspected);

void launch_free_inspection(struct launch *launch);
