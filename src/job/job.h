/* A job: what the user asked for, before any host has been seen. */
#pragma once

#include "base/duration.h"
#include "base/error.h"
#include "base/strv.h"
#include "job/choices.h"
#include "job/node_range.h"

#include <stdint.h>

enum { MOST_OPTIONS = 160 };

/* Where a value is from. With no file, it is the command line. */
struct job_source {
    const char *name;
    char *value; /* fit to be shown */
    const char *file;
    unsigned line;
};

/* A count of 0 and a NULL string mean that the option was not given. */
struct job {
    struct strv command; /* with a module, only its arguments */
    char *module;
    bool has_dashes;   /* the command line's operands follow "--" or a module */
    enum verb verb;    /* which of rankrun's commands it is for */
    bool is_submitted; /* the batch script of "rankrun submit" has started this process */

    uint32_t ranks;
    uint32_t nodes; /* for a range, MAX */
    struct node_range node_range;
    millis node_wait;
    uint32_t ranks_per_node;
    uint32_t ranks_per_socket;

    struct strv host_lists;
    struct strv hostfiles;
    struct strv excluded;
    uint32_t ssh_port;
    struct strv ssh_options;
    millis ssh_persist;
    char *agent_path;

    enum engine_choice engine;
    bool mpi;
    bool no_mpi;
    struct strv engine_args;
    char *node_rank;

    char *partition;
    char *account;
    char *qos;
    char *constraint;
    char *gres;
    char *gpus_per_node;
    char *mem;
    millis time;
    struct strv slurm_args;
    bool overcommit;

    enum accelerator accelerator;
    char *devices;
    uint32_t devices_per_rank;
    bool isolate_devices;
    bool hcl_config;

    uint32_t replicas;
    uint32_t ipus_per_replica;
    char *ipu_partition;
    char *ipu_allocation;
    char *ipu_controller;
    char *ipu_cache;

    enum bind bind;
    uint32_t cpus_per_rank;
    uint32_t threads;
    uint32_t inter_op;
    char *topology;

    char *iface;
    char *master_addr;
    uint32_t master_port;
    char *link_addr;
    uint32_t link_port;

    struct strv env; /* NAME=VALUE, or NAME for the caller's value */
    struct strv unset;
    struct strv prepend;
    struct strv setup;
    char *venv;
    struct strv preload;
    char *chdir;
    struct strv sync;
    bool overwrite;
    struct strv excluded_paths;
    char *container;
    enum container_runtime container_runtime;
    struct strv mounts;
    struct strv container_args;
    enum framework framework;
    bool local_rank_arg;
    char *local_rank_flag;
    char *job_id;
    char *role_name;

    millis start_timeout;
    millis lost_timeout;
    millis grace;
    uint32_t restarts;
    millis restart_delay;
    uint32_t spares;
    millis host_wait;
    struct strv health_checks;
    bool no_health_gate;
    millis hang_timeout;
    char *progress_file;
    struct strv fail_on;
    struct strv on_event;
    bool no_python_hook;
    bool detach;
    bool until_done;
    bool snapshot;

    enum label label;
    char *label_format;
    bool timestamps;
    char *show_ranks;
    char *log;
    uint64_t log_limit;
    char *run_dir;
    char *name;
    bool json;
    bool quiet;
    bool verbose;

    char *file;
    char *site;
    struct strv assignments;

    char *after;
    char *after_end;
    millis delay;

    bool is_stated[MOST_OPTIONS]; /* by the options' places in their table */
    const char *run_id;
    struct strv typed_words; /* rankrun's own command line, with its secrets */
    struct strv warnings;
    struct strv secrets;   /* values to mask wherever they recur */
    bool has_varied_ranks; /* a sweep gives each case its own number of ranks */
    /* Only with a job file, a site profile or --set: */
    struct role_config *view;
    struct deferred_value *deferred;
    size_t deferred_count;
    struct job_source *sources;
    size_t source_count;
    const char *role;  /* the role's name; NULL in the top-level job */
    struct job *roles; /* if there are any, they run in place of the top-level job */
    size_t role_count;
};

/* Fills in the defaults. The texts are borrowed. */
void job_init(struct job *job, enum verb verb, const char *run_id);
/* Checks what involves several options, tidies --master-addr, and collects the secrets. */
int job_finish(struct job *job, struct error *err);
void job_free(struct job *job);

/* The index of the role that `role` waits for, or SIZE_MAX. */
size_t job_find_dependency(const struct job *job, size_t role);
/* How often to look at the progress file; 0 without --hang-timeout. */
millis job_progress_interval(const struct job *job);
/* Whether the option has its value from the user, and not by default. */
bool job_states_option(const struct job *job, const char *name);
bool job_names_hosts(const struct job *job);
/* Adds the words that follow the program or the module. */
void job_add_arguments(const struct job *job, struct strv *argv);
/* The option with which ranks get the argument FLAG=N. The caller frees the word. */
NEVER_NULL char *job_spell_local_rank_option(const char *flag);
/* Puts in --local_rank=N or its like, if the job asks for that. `argv` ends with the arguments. */
void job_insert_local_rank(const struct job *job, uint32_t local_rank, struct strv *argv);
/* Whether --env or --unset names the variable. */
bool job_states_variable(const struct job *job, const char *name);
/* Whether the options name Open MPI, Hydra, Horovod or poprun, which then gets --engine-arg. */
bool job_names_launcher(const struct job *job);
bool job_is_joined(const struct job *job);
/* Whether --nodes is a range. */
bool job_is_elastic(const struct job *job);
/* Whether there may be more than one attempt. */
bool job_may_restart(const struct job *job);
/* What --nodes asks for at least; 0 without that option. */
uint32_t job_fewest_nodes(const struct job *job);
bool job_uses_ipus(const struct job *job);
/* Whether --accelerator is none or cpu, so that rankrun places no device. */
bool job_leaves_devices(const struct job *job);
/* Whether an option asks for accelerators that rankrun itself places. */
bool job_demands_devices(const struct job *job);
/* Whether the job has an option that only a request to Slurm can honour. */
bool job_describes_allocation(const struct job *job);
/* The value that pass-through arguments give to `flag`, "" if it has none, or NULL. A flag of one
 * letter may have its value attached, as in -xnode1. */
const char *job_find_argument(const struct strv *arguments, const char *flag);
