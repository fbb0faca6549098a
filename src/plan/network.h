/* Finds a network that joins the hosts. The caller performs the probes and reports their results.
 * For each route, every host connects to the first host, and then takes a connection from the host
 * before it. That tests both directions at a cost linear in hosts. */
#pragma once

#include "job/hosts.h"
#include "job/job.h"
#include "plan/facts.h"

struct network {
    char *master_addr;
    uint32_t master_port;
    struct strv interfaces;      /* each host's interface; "" if unknown */
    struct strv addresses;       /* each host's address, or else the host's name */
    bool steer_nccl;             /* NCCL must be told its interfaces */
    struct strv nccl_interfaces; /* for each host, a list with commas; or empty */
    char *warning;               /* or NULL */
};

void network_free(struct network *network);
/* The value of NCCL_SOCKET_IFNAME on that host, for use with `steer_nccl`. */
const char *network_nccl_interfaces(const struct network *network, size_t host);

/* Asks host `from` to connect to `address`, where host `to` should answer. */
typedef void probe_fn(void *context, size_t from, uint32_t id, size_t to, const char *address);

struct network_proof;

/* The arguments must outlive the network proof. A lone host needs no probe. */
struct network_proof *network_proof_create(const struct job *job, const struct hosts *hosts,
                                           const struct host_facts *facts, probe_fn *probe,
                                           void *context);
void network_proof_destroy(struct network_proof *proof);
/* On success `problem` is NULL and `source` is the address that the host connected from. */
void network_proof_note(struct network_proof *proof, size_t from, uint32_t id, const char *source,
                        const char *problem);
/* Returns 1 with the network filled in, 0 while results are missing, or -1 if none serves. */
int network_proof_result(const struct network_proof *proof, struct network *network,
                         struct error *err);
