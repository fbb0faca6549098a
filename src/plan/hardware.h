/* A host's processors, accelerators and network cards, as far as the job may use them. */
#pragma once

#include "base/numbers.h"
#include "base/strv.h"

#include <stdint.h>

#define NO_NUMA UINT32_MAX
#define NO_PACKAGE UINT32_MAX

/* A physical core. `package` and `cache` say only which cores belong together. `numa` is the OS's
 * number. */
struct core {
    struct numbers cpus; /* its allowed hardware threads, by OS number */
    uint32_t package;
    uint32_t numa;
    uint32_t cache; /* the L3 */
};

/* Where a device or a card is attached. The nearest cores are a range of the allowed cores, and the
 * range may be empty. */
struct locality {
    uint32_t first_core;
    uint32_t core_count;
    uint32_t numa;    /* NO_NUMA when it is not on a single node */
    uint32_t package; /* likewise NO_PACKAGE */
};

enum device_kind { DEVICE_NONE, DEVICE_CUDA, DEVICE_ROCM, DEVICE_HPU, DEVICE_KIND_COUNT };

struct device {
    uint32_t kind;
    uint32_t number;         /* as nvidia-smi, rocm-smi or hl-smi shows it */
    uint32_t runtime_number; /* as its visibility variable counts; on Gaudi, the module id */
    char *uuid;              /* "GPU-...", or NULL */
    struct locality locality;
    struct strv nearest_cards;
};

struct card {
    char *name;
    struct locality locality;
};

struct hardware {
    struct core *cores; /* in the order of the topology, so that those of one domain adjoin */
    size_t core_count;
    uint32_t cpu_quota; /* whole CPUs' worth of time that the cgroup allows; 0 for no limit */
    uint32_t numa_count;
    bool can_bind;          /* false when the topology is not this machine's */
    bool is_shared;         /* the job was allotted only some of these cores, and not told which */
    bool is_role_share;     /* these cores are one role's share, which its ranks must not leave */
    struct device *devices; /* by kind, then by number */
    size_t device_count;
    uint32_t unusable_gpus; /* that the driver lists, and that have no device file */
    struct card *cards;     /* only those of the best kind that the host has */
    size_t card_count;
};

/* Of a core to a device or a card. BESIDE is for the nearest cores of its locality. */
enum nearness { FAR, SAME_SOCKET, SAME_NUMA, BESIDE };

enum nearness hardware_nearness(const struct hardware *hardware, const struct locality *locality,
                                size_t core);
const char *device_kind_name(enum device_kind kind);
uint32_t hardware_count_sockets(const struct hardware *hardware);
void hardware_free(struct hardware *hardware);
