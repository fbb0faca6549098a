/* The hosts of a joined job, as the first one knows them. Each peer keeps the connection on
 * which it first called. On that connection the peer is asked for an agent at each attempt, and is
 * told how the job fares.
 *
 * There is one entry for each node rank up to the most hosts. An entry is vacant until a host has
 * called, and again once that host has hung up. A host that calls later takes a vacant entry. */
#pragma once

#include "job/hosts.h"
#include "job/job.h"
#include "link/cipher.h"
#include "link/message.h"

struct rendezvous;

/* How long a host waits for the others before it says so. */
#define SLOW_MEETING (10 * SECOND)

/* Whether the job's options make this host the first, if the port is free here. It waits for that
 * host's name to resolve, which under Kubernetes takes a while. Returns 1, 0, or -1 with the error
 * set. */
int rendezvous_may_lead(const struct job *job, void (*tell)(const char *news), struct error *err);
/* Waits for the others, and lists every entry in `hosts`, which it then keeps up to date. Returns
 * 0, or -1 with the error set. *rendezvous stays NULL if another rankrun on this machine has taken
 * the lead. */
int rendezvous_gather(const struct job *job, void (*tell)(const char *news),
                      struct rendezvous **rendezvous, struct hosts *hosts, struct error *err);
/* How far the job had come under an earlier first host; zeroed if there was none. */
const struct job_standing *rendezvous_standing(const struct rendezvous *rendezvous);
bool rendezvous_is_vacant(const struct rendezvous *rendezvous, uint32_t node_rank);
/* Tells one connection with that node rank from the next. It is 0 once the host has hung up. */
uint64_t rendezvous_connection_id(const struct rendezvous *rendezvous, uint32_t node_rank);

struct arrival_handler {
    void (*arrived)(void *context, uint32_t node_rank);
    void (*asked_to_stop)(void *context); /* by a host that has no agent through which to ask */
    void *context;
};

/* Lets hosts take vacant entries, or with a zeroed handler ends that. */
void rendezvous_admit(struct rendezvous *rendezvous, struct arrival_handler handler);
/* Whether rank 0 listens at the port where hosts call, so that none is admitted during
 * an attempt. */
bool rendezvous_shares_port(const struct rendezvous *rendezvous);

/* False if the entry is vacant. Node rank 0 is this host, and has no connection. */
bool rendezvous_tell(const struct rendezvous *rendezvous, uint32_t node_rank,
                     const struct message *message);
/* The job has been stopped, and has not failed. */
void rendezvous_note_stop(struct rendezvous *rendezvous);
/* Tells all how the job has ended. `reason` may be NULL. */
void rendezvous_dismiss(const struct rendezvous *rendezvous, int status, const char *reason);
/* Hangs up without a word, so that the peers wait for another first host. */
void rendezvous_leave(struct rendezvous *rendezvous);
void rendezvous_destroy(struct rendezvous *rendezvous);
