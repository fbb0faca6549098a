/* The list of a job's hosts. */
#pragma once

#include "base/error.h"
#include "base/strv.h"

#include <stdint.h>

/* Where a host's slots come from: the user, Slurm's tasks, or the cores that PBS or LSF allots. */
enum slots_kind { SLOTS_STATED, SLOTS_OF_TASKS, SLOTS_OF_CORES };

struct host {
    char *name;
    char *user;         /* NULL: ssh decides */
    uint32_t port;      /* 0: --ssh-port, or ssh decides */
    uint32_t slots;     /* 0: not stated */
    uint32_t max_slots; /* 0: not stated */
    char *label;        /* the name, made unique; set by hosts_finish */
    enum slots_kind slots_kind;
    uint32_t node_rank; /* under join; the first host has 0 */
    /* What a Slurm allocation says of the host: */
    uint32_t place; /* in the allocation's list, from 1; 0 if it is in none */
    uint32_t cpus;
    char *gpu_request;   /* the srun flag that gets a step all the job's GPUs there, or NULL */
    uint32_t step_gpus;  /* how many the step should get */
    bool avoids_overlap; /* with --overlap, the step would get fewer */
};

struct hosts {
    struct host *items;
    size_t count;
    size_t spare_count;       /* this many hosts at the end get no rank */
    struct strv ignored_keys; /* settings of other launchers that mean nothing here */
};

/* Merges the entries that name one login, adding up their slots, and labels the hosts. Where a
 * name repeats without slots, as in a PBS node file, every mention is one slot. */
int hosts_finish(struct hosts *hosts, struct error *err);
/* Drops the hosts that `unwanted` names. Adds to `unknown` the names that matched none. */
void hosts_exclude(struct hosts *hosts, const struct hosts *unwanted, struct strv *unknown);
/* Keeps the hosts whose flag is set. */
void hosts_keep(struct hosts *hosts, const bool *keep);
void hosts_free(struct hosts *hosts);

/* Finds hosts by name. The index borrows the hosts, and is invalid once the list changes. */
struct host_index {
    struct host **order;
    size_t count;
};

struct host_index host_index_make(const struct hosts *hosts);
/* One host of that name, or NULL. */
struct host *host_index_find(const struct host_index *index, const char *name);
void host_index_free(struct host_index *index);
