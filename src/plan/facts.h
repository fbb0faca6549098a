/* What an agent reports about its host. The plan knows nothing else about a host. */
#pragma once

#include "plan/hardware.h"

#include <stdint.h>

/* One address of one network interface. */
struct interface {
    char *name;
    char *address;
    uint32_t prefix;
    uint32_t speed;  /* Mbit/s; 0 when unknown */
    bool has_device; /* it is, or lies on top of, a network card */
};

struct interfaces {
    struct interface *items; /* in the kernel's order */
    size_t count;
    struct strv unusable; /* the name for each address that is link-local, or is down */
};

/* MPI libraries that can be started by the same launchers. */
enum mpi_family { MPI_UNUSED, MPI_UNKNOWN, MPI_OPEN, MPI_MPICH, MPI_CRAY, MPI_FAMILY_COUNT };

#define UNLIMITED UINT32_MAX
#define HOST_LIMITS_NO_PROGRAM                                                                     \
    "none" /* in place of the digest, if the Python script cannot be read */

/* The resources that a job may run short of, and that are cheap to measure. Sizes are in MB. */
struct host_limits {
    uint32_t shm_free;
    uint32_t disk_free; /* in the job's directory; UNLIMITED if that is read-only */
    uint32_t tmp_free;
    uint32_t lockable;
    uint32_t open_files;
    char *program_digest; /* NULL unless the program is a small file of the user's own */
};

struct host_facts {
    char *machine_id; /* the same for all agents on one machine; or NULL */
    char *host_name;  /* what it calls itself; NULL in a preview */
    struct hardware hardware;
    struct interfaces interfaces;
    uint32_t port; /* where it answers probes; on the first host, the master port */
    char *directory;
    char *program;          /* the file that will be executed */
    struct strv argv_start; /* what the job's PROGRAM or -m MODULE became */
    struct strv variables;  /* NAME=VALUE for those watched variables that are set */
    bool has_rdma;
    char *health; /* as plan/health.h judges it; or NULL */
    struct host_limits host_limits;
    uint32_t wrapper_length; /* how many words of argv_start enter the container */
    char *image_id;          /* the start of a named image's digest; or NULL */
    bool isolates_ranks;     /* their containers have a user namespace each */
    char *mpi_library;   /* the file that the program would load, if that is Open MPI's; or NULL */
    uint32_t mpi_family; /* that the program needs */
    char *mpi_sign;      /* how that shows, as in "a.out is linked with libmpi.so.40"; or NULL */
    bool uses_lightning; /* the program does; looked for only in a Slurm job */
};

/* The first address that fits an --iface value, or NULL. */
const struct interface *interfaces_find(const struct interfaces *interfaces, const char *wanted);
bool interface_fits(const struct interface *interface, const char *wanted);
void interfaces_free(struct interfaces *interfaces);
void host_facts_free(struct host_facts *facts);
