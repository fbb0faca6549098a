/* What a controller and an agent say to each other, in the order of a run. Each comment starts with
 * the sender. Changing a layout means raising LINK_VERSION. */
#pragma once

#include "job/bounds.h"
#include "link/frame.h"
#include "link/watching.h"
#include "link/wire.h"
#include "plan/facts.h"

enum message_type {
    MSG_HEARTBEAT, /* either way */
    MSG_HELLO,     /* agent: I am running */
    MSG_CONFIGURE, /* controller: prepare for this job; again after MSG_STOPPED, for a restart */
    MSG_READY,     /* agent: prepared, and these are the host's facts */
    MSG_REFUSED,   /* agent: the job cannot run here */
    MSG_PROBE,     /* controller: try to reach this address */
    MSG_PROBED,    /* agent */
    MSG_STOP_LISTENING,    /* controller: the network is proved, so leave the port to the ranks */
    MSG_STOPPED_LISTENING, /* agent */
    MSG_LAUNCHING,         /* controller: MPI's launcher starts, with these variables */
    MSG_SHIM_COMMAND,      /* ssh shim, then controller: run this command for the launcher */
    MSG_SHIM_COMMAND_DONE, /* agent, then controller to the ssh shim */
    MSG_PMI_HANDOFF,       /* a PMI stub, to its agent: this is what the launcher gave me */
    MSG_PMI_READY,         /* agent: I have a rank's PMI variables */
    MSG_START,             /* controller: start one rank */
    MSG_WARNING,           /* agent: the user should know this */
    MSG_FETCHING,          /* agent: the image is still being fetched or unpacked */
    MSG_OUTPUT,            /* agent: bytes from a rank, within the stream's credit */
    MSG_CREDIT,            /* controller: this many more bytes may come from that stream */
    MSG_INPUT,             /* controller: bytes for rank 0; none means end of file */
    MSG_INPUT_TAKEN,       /* agent: so many bytes have been passed on */
    MSG_RECLAIM_INPUT,     /* controller: a debugger wants a line that rank 0 has not read */
    MSG_INPUT_RECLAIMED,   /* agent: that line, or no bytes */
    MSG_SIGNAL,            /* controller: pass this signal on; a joined host: I got this signal */
    MSG_AWAY,              /* controller: I am being suspended, so my silence means nothing */
    MSG_PROGRESS,          /* agent: the progress file has changed */
    MSG_COLLECTIVES_ADVANCED, /* agent: a rank has entered another collective */
    MSG_INSPECT,              /* controller: look at your ranks */
    MSG_INSPECTED,            /* agent */
    MSG_METRICS,              /* agent: a rank has printed its step, loss or rate */
    MSG_MATCHED,              /* agent: a rank's line matches --fail-on */
    MSG_SAMPLE,               /* controller: say what your ranks use */
    MSG_SAMPLED,              /* agent */
    MSG_ARRIVALS,             /* agent: for each rank, if MSG_SAMPLE has asked for arrivals */
    MSG_DEBUGGER,       /* agent: a rank's debugger has stopped it, prompts, or lets it go on */
    MSG_DEBUGGER_INPUT, /* controller: a line for that debugger */
    MSG_RAISED,         /* agent: that rank has an uncaught exception */
    MSG_WORLD_OF_ONE,   /* agent: a framework in a rank ignores the other ranks */
    MSG_ENDED,          /* agent: a rank has ended, and what it wrote has been sent */
    MSG_RELEASE,        /* controller: let that rank's PMI stub exit */
    MSG_LEFT_MPI, /* agent: that rank may not have called MPI_Finalize; passed on to all agents */
    MSG_STRANDED, /* agent, after MSG_LEFT_MPI: my ranks are still using MPI */
    MSG_INNER_WORLD,  /* agent: a rank runs a launcher that makes a world of its own */
    MSG_SCHEDULED,    /* agent: Slurm has sent this signal */
    MSG_LEAVING,      /* agent: I am stopping my ranks without being asked */
    MSG_STOP,         /* controller: end everything, with this signal and then the grace period */
    MSG_KILL,         /* controller: no more grace */
    MSG_STOPPED,      /* agent: no process is left, but for those named */
    MSG_ATTACH,       /* controller, to a joined host: start an agent, and call back */
    MSG_STOP_REQUEST, /* a joined host: "rankrun stop" has asked me */
    MSG_JOB_NEWS,     /* controller, to a joined host: how far the job has come */
    MSG_NO_ROOM,      /* controller, to a joined host: your place is taken, so call again later */
    MSG_JOB_END,      /* controller, to a joined host: the job has ended, or refuses you */
    MSG_TYPE_COUNT,
};

enum stream { STREAM_OUT, STREAM_ERR, STREAM_COUNT };

#define EVERY_RANK UINT32_MAX

/* Paths are as the caller sees them; the agent moves those under `caller_home` to its own. */
struct host_config {
    char *caller_home; /* may be NULL, as may the other single paths and names */
    struct strv caller_env;
    char *directory;
    struct strv setup;
    char *venv;
    struct strv unset;
    struct strv env;
    struct strv prepend;
    char *program;
    struct strv arguments; /* only for inspection; MSG_START has each rank's own */
    char *module;
    struct strv preload; /* modules */
    char *container;
    char *run_id; /* by which the hosts agree on the version of an image */
    uint32_t container_runtime;
    struct strv mounts;
    struct strv container_args;
    char *socket_dir;    /* where PMI stubs are to find the agent; NULL without MPI */
    struct strv watched; /* the variables to report */
    char *iface;
    char *probe_token;  /* what to answer probes with; NULL in a job of one host */
    bool wants_devices; /* network cards too; finding both takes a few milliseconds */
    bool until_done;
    bool wants_interfaces; /* even if the host is not probed */
    bool holds_master;
    bool has_python_hook;
    bool moves_compile_caches;
    bool expects_one_world; /* so ranks that form worlds of their own are reported */
    bool expects_mpi_world; /* likewise for ranks that use MPI without its launcher */
    /* srun has passed on the caller's variables, so a value that differs is the step's own. */
    bool keeps_steps_variables;
    bool reports_env;       /* in MSG_READY, so that MPI's launcher can be looked up */
    bool inherits_cpus;     /* an unbound rank gets the CPUs of its PMI stub */
    uint32_t master_port;   /* 0: choose one */
    uint32_t further_ports; /* how many ports after the host's own must be free too */
    millis grace;
    millis lost_timeout;
    bool link_can_be_cut; /* if not, the controller's silence is never a reason to stop */
    char *progress_file;
    millis progress_interval;
    struct strv fail_on;
    millis start_timeout;
    bool reads_health;
    bool may_use_gpus;
    struct strv health_checks;
    char *first_health; /* as the host reported it for its first attempt */
    char *label;
    /* A name that only one attempt's agent may hold at a time; NULL without restarts. */
    char *attempt_lock;
};

struct ready {
    struct host_facts facts;
    char *setup_output;
    struct strv env; /* empty unless asked for */
};

struct refusal {
    uint32_t status;
    char *reason;
    char *remedy; /* a part of the reason, or NULL */
    bool is_unhealthy;
};

struct probe {
    uint32_t id;
    char *address;
    uint32_t port;
    char *token;
};

struct probed {
    uint32_t id;
    char *source;
    char *problem; /* NULL on success */
};

struct shim_command {
    uint32_t id;
    char *host;
    char *command; /* for a shell */
};

struct shim_command_done {
    uint32_t id;
    uint32_t status;
    char *output;
};

struct pmi_handoff {
    struct strv env;
    struct strv fd_names; /* the variables that name the descriptors sent ahead */
    struct numbers cpus;
};

struct pmi_ready {
    uint32_t rank; /* NO_RANK if the launcher did not say */
    uint32_t size; /* 0 if the launcher did not say */
    bool has_pmi;  /* there is a way for MPI_Init to find the others */
};

struct signalling {
    uint32_t number;
    bool by_scheduler; /* which may be signalling the ranks itself */
};

/* Where the agent is to put a rank's output if the controller dies. The paths are absolute. */
struct log_place {
    char *path; /* NULL, like the other texts, if the run has no logs */
    char *record;
    char *run_id;   /* which that record must have, or nothing is written */
    char *mark;     /* see agent/ranks/grace_logs.h */
    uint32_t limit; /* in bytes, or 0 */
};

struct start {
    uint32_t rank;
    struct strv argv;
    struct strv env;
    struct numbers cpus;  /* none: leave it unbound */
    uint32_t memory_node; /* to prefer, or NO_NUMA */
    char *hcl_config;     /* may be NULL */
    uint32_t credit;      /* for each of its streams */
    bool gets_input;
    bool only_preloads; /* for a spare: prepare a fork server for the rank, and start no rank */
    bool names_program; /* argv starts with a path, which is run in place of the job's program */
    struct log_place log;
};

struct output {
    uint32_t rank;
    uint32_t stream;
    struct bytes bytes;
};

struct credit {
    uint32_t rank;
    uint32_t stream;
    uint32_t amount;
};

enum inspection_depth {
    INSPECT_USAGE,
    INSPECT_STACKS,
    INSPECT_HANG, /* the ranks are about to be ended, so a stack is worth a small risk to them */
};

struct inspect {
    uint32_t id;
    uint32_t depth;
};

/* One of a rank's latest operations in a process group. A group that the rank has not used yet has
 * the number 0. */
struct collective {
    char *group;
    uint32_t size;   /* of the group; 0 if unknown */
    uint32_t first;  /* the members are first, first + stride, and so on */
    uint32_t stride; /* 0 if the members are not known */
    uint32_t number; /* counted in the group, from 1 */
    char *name;
    char *shape; /* of its input; "" where ranks may differ */
    bool is_p2p;
    bool is_pending;
    uint32_t age_ms;
};

struct collectives {
    struct collective *items;
    size_t count;
};

/* A living rank. The texts may be NULL. */
struct rank_view {
    uint32_t rank;
    uint32_t pid;         /* of its main process */
    uint32_t state;       /* of that process, as /proc has it */
    uint32_t cpu_percent; /* of all its processes */
    uint32_t memory_mb;
    char *program;
    struct strv frames; /* of its main thread, as "FILE:LINE in FUNCTION", the innermost first */
    char *lack;         /* why a Python process has no frames */
    char *exception;    /* type and first line, if one is uncaught or is being handled */
    struct collectives collectives;
};

/* The process that NCCL's RAS port points to. */
struct ras_suspect {
    char *words;   /* the finding, to follow "rank 2"; NULL without a suspect */
    uint32_t rank; /* in its communicator */
    uint32_t pid;
};

struct inspected {
    uint32_t id;
    struct rank_view *views;
    size_t count;
    struct ras_suspect ras_suspect;
};

/* What a rank's last output and its exception reveal. The texts may be NULL. */
struct last_error {
    uint32_t error_class;
    uint32_t known_error;       /* its place in the table, from 1; or 0 */
    uint32_t signature;         /* the same for errors that differ only in their numbers; or 0 */
    char *exception;            /* its type */
    bool is_uncaught;           /* the hook saw the exception before any request to stop */
    struct numbers named_ranks; /* that the rank waited for, or that have failed */
    char *peer_address;         /* of a peer that the rank has lost */
    struct strv lines;          /* for the last screen */
    char *decisive_line; /* the start of the error's message; set with every class but NONE */
};

struct ended {
    uint32_t rank;
    uint32_t wait_status;
    bool was_asked;    /* the rank had been told to stop */
    bool was_forced;   /* the rank was killed for not stopping */
    char *start_error; /* NULL if the rank has started */
    char *memory_kill; /* the evidence of an OOM kill at that time, or NULL */
    bool is_own_kill;  /* that OOM kill was in this job's cgroup */
    uint32_t peak_mb;  /* of its largest process */
    struct last_error last_error;
    struct collectives collectives; /* only if the rank had raised an exception or stalled */
};

enum departure {
    DEPARTURE_UNSEEN,        /* PMIx does not pass through the agent */
    DEPARTURE_UNINITIALIZED, /* the rank never called MPI_Init */
    DEPARTURE_UNFINALIZED,
};

struct inner_world {
    uint32_t session; /* which tells the host's ranks apart */
    char *work;       /* a digest, in hexadecimal, of what the launcher starts */
    char *launcher;
    char *advice;
};

struct world_of_one {
    uint32_t rank;
    char *framework;
    char *remedy;
};

struct stopped {
    uint32_t leftovers; /* processes that outlived their ranks and were signalled */
    char *survivors;    /* NULL if none */
};

struct attach {
    uint32_t host;
    char *ticket;
};

/* How far a joined job has come. A first host that replaces another learns this from the peers. */
struct job_standing {
    char *run_id; /* NULL until there is a run */
    uint32_t attempts;
    uint32_t used_restarts;
};

struct job_end {
    uint32_t status;
    bool is_stop; /* the status cannot tell: 124 is the time limit, or a hang */
    char *reason;
};

struct job_news {
    struct job_standing standing;
    uint32_t world_size;
    bool may_restart;
    bool is_failure; /* of an attempt; `text` is its cause */
    uint32_t level;
    char *text; /* may be NULL */
};

struct no_room {
    char *reason;
    bool is_holder_silent; /* the host that holds the place will soon count as lost */
};

struct message {
    enum message_type type;
    union {
        struct host_config config;
        struct ready ready;
        struct refusal refusal;
        struct job_end job_end;
        struct attach attach;
        struct job_news news;
        struct no_room no_room;
        struct probe probe;
        struct probed probed;
        struct start start;
        struct output output;
        struct credit credit;
        struct bytes input; /* MSG_INPUT and MSG_INPUT_RECLAIMED */
        uint32_t input_taken;
        struct strv launcher_env;
        struct shim_command shim_command;
        struct shim_command_done shim_command_done;
        struct pmi_handoff handoff;
        struct pmi_ready pmi_ready;
        uint32_t released;        /* a rank, or EVERY_RANK */
        struct signalling signal; /* MSG_SIGNAL, MSG_STOP and MSG_SCHEDULED */
        struct inspect inspect;
        struct inspected inspected;
        struct rank_progress metrics;
        struct matched matched;
        struct sample_request sample;
        struct sampled sampled;
        struct arrivals_answer arrivals_answer;
        struct debugger_news debugger;
        struct debugger_input debugger_input;
        struct ended ended;
        char *reason; /* MSG_LEAVING, MSG_WARNING and MSG_FETCHING */
        struct stopped stopped;
        uint32_t departure;
        uint32_t raised; /* a rank */
        struct world_of_one world_of_one;
        struct inner_world inner_world;
    };
};

void message_encode(const struct message *message, struct buffer *out);
/* On success the message owns its strings. To keep a part, copy it out and zero it. */
int message_decode(const struct frame *frame, struct message *message, struct error *err);
void message_free(struct message *message);
void host_config_free(struct host_config *config);
void log_place_free(struct log_place *place);
void rank_view_free(struct rank_view *view);
void last_error_free(struct last_error *error);
struct collectives collectives_copy(const struct collectives *collectives);
void collectives_free(struct collectives *collectives);
