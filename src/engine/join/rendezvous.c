#include "engine/join/rendezvous.h"

#include "base/file.h"
#include "base/hostname.h"
#include "base/socket.h"
#include "base/status.h"
#include "base/text.h"
#include "engine/join/introduction.h"
#include "engine/join/key.h"
#include "engine/link_listener.h"
#include "job/bounds.h"
#include "job/ranges.h"

#include <poll.h>
#include <stdlib.h>

struct peer {
    char *name; /* of the latest host in this entry, or NULL */
    uint32_t slots;
    int fd;                /* in the first entry, the claim to the lead */
    struct cipher *cipher; /* NULL in a vacant entry, and in the first */
    uint64_t connection_id;
};

struct rendezvous {
    const struct job *job;
    void (*tell)(const char *news);
    struct ticket ticket;
    struct link_listener *listener; /* while hosts are admitted */
    struct peer *peers;             /* by node rank */
    size_t count;                   /* of the entries that are not vacant */
    uint64_t last_connection_id;
    char *first_caller;
    bool has_node_ranks; /* whether the first caller has a node rank */
    struct job_standing standing;

    /* While the hosts gather: */
    char *problem;
    struct event *last_call; /* runs once the hosts are enough, though not the most */
    bool is_last_call_over;

    /* Afterwards: */
    struct hosts *hosts;
    struct strv former_texts; /* of the hosts, which an attempt may still borrow */
    struct arrival_handler handler;
    char *last_refusal; /* a refused host is soon started again, and is told of only once */
    bool is_job_stopped;
};

/* Returns whether the first host's name resolves within the start's timeout. */
static bool await_name(const struct job *job, void (*tell)(const char *news),
                       struct strv *addresses)
{
    enum { PAUSE_MS = 250 };
    millis began = clock_now();
    for (bool has_told = job->quiet; !socket_resolve(job->link_addr, addresses);) {
        if (clock_now() - began >= job->start_timeout)
            return false;
        loop_run(NULL, NULL, PAUSE_MS);
        if (has_told || clock_now() - began < SLOW_MEETING)
            continue;
        char *news = str_format("still waiting for the name %s to resolve; check its spelling",
                                job->link_addr);
        tell(news);
        free(news);
        has_told = true;
    }
    return true;
}

int rendezvous_may_lead(const struct job *job, void (*tell)(const char *news), struct error *err)
{
    if (job->node_rank)
        return introduction_node_rank(job) == 0;
    if (hostname_is_own(job->link_addr))
        return 1;
    struct strv addresses = {0};
    if (!await_name(job, tell, &addresses))
        return fail(err, "the first host's name, %s, does not resolve; check its spelling",
                    job->link_addr);
    bool is_own = false;
    for (size_t i = 0; i < addresses.count; i++)
        is_own = is_own || socket_is_own_address(addresses.items[i]);
    strv_free(&addresses);
    return is_own;
}

bool rendezvous_is_vacant(const struct rendezvous *rendezvous, uint32_t node_rank)
{
    return node_rank > 0 && !rendezvous->peers[node_rank].cipher;
}

/* A peer sends nothing, so whatever there is to read is its end. */
static bool has_left(const struct peer *peer)
{
    return poll(&(struct pollfd){.fd = peer->fd, .events = POLLIN}, 1, 0) != 0;
}

uint64_t rendezvous_connection_id(const struct rendezvous *rendezvous, uint32_t node_rank)
{
    const struct peer *peer = &rendezvous->peers[node_rank];
    return peer->cipher && !has_left(peer) ? peer->connection_id : 0;
}

static void hang_up(struct peer *peer)
{
    fd_close(&peer->fd);
    cipher_destroy(peer->cipher);
    peer->cipher = NULL;
}

/* A suspended peer reads nothing, and must not hold this host up. */
static bool send_to(const struct peer *peer, const struct message *message)
{
    if (!peer->cipher || has_left(peer) ||
        poll(&(struct pollfd){.fd = peer->fd, .events = POLLOUT}, 1, 0) <= 0)
        return false;
    struct buffer plain = {0};
    struct buffer encrypted = {0};
    message_encode(message, &plain);
    cipher_wrap(peer->cipher, plain.data, plain.length, &encrypted);
    bool is_sent = fd_write_all(peer->fd, encrypted.data, encrypted.length) == encrypted.length;
    buffer_free(&encrypted);
    buffer_free(&plain);
    return is_sent;
}

/* A peer that is started again must find its entry vacant. */
static void forget_those_gone(struct rendezvous *rendezvous)
{
    for (size_t i = 1; i < rendezvous->job->nodes; i++) {
        if (rendezvous->peers[i].cipher && has_left(&rendezvous->peers[i])) {
            hang_up(&rendezvous->peers[i]);
            rendezvous->count--;
        }
    }
}

/* A host without a node rank goes back to the entry that it had. Returns 0 if none is vacant. */
static uint32_t find_entry(const struct rendezvous *rendezvous, const struct introduction *caller)
{
    if (caller->node_rank != NO_NODE_RANK)
        return rendezvous_is_vacant(rendezvous, caller->node_rank) ? caller->node_rank : 0;
    uint32_t found = 0;
    for (uint32_t i = rendezvous->job->nodes - 1; i > 0; i--) {
        if (rendezvous_is_vacant(rendezvous, i) &&
            text_equal(rendezvous->peers[i].name, caller->name))
            return i;
        bool is_better = !found || !rendezvous->peers[i].name || rendezvous->peers[found].name;
        found = rendezvous_is_vacant(rendezvous, i) && is_better ? i : found;
    }
    return found;
}

static char *find_objection(const struct rendezvous *rendezvous, const struct introduction *caller)
{
    char *mismatch = introduction_find_mismatch(caller, rendezvous->job);
    if (mismatch || !rendezvous->first_caller ||
        (caller->node_rank != NO_NODE_RANK) == rendezvous->has_node_ranks)
        return mismatch;
    return str_format("only one of %s and %s has a node rank; give one to all, or to none",
                      rendezvous->first_caller, caller->name);
}

/* Takes over the reason. Hosts that disagree before the job has begun are all told, as nobody knows
 * which is right. A job that has begun is not disturbed. */
static void refuse(struct rendezvous *rendezvous, const struct peer *peer, char *reason,
                   bool is_disagreement)
{
    send_to(peer, &(struct message){.type = MSG_JOB_END,
                                    .job_end = {.status = STATUS_OWN_FAILURE, .reason = reason}});
    if (is_disagreement && !rendezvous->hosts && !rendezvous->standing.run_id) {
        str_replace(&rendezvous->problem, reason);
        return;
    }
    char *news = str_format("a host was not let in: %s", reason);
    if (!text_equal(reason, rendezvous->last_refusal))
        rendezvous->tell(news);
    str_replace(&rendezvous->last_refusal, reason);
    free(news);
}

/* The caller may be the successor of a host whose loss has not been noticed yet. */
static void put_off(struct rendezvous *rendezvous, const struct peer *peer,
                    const struct introduction *caller)
{
    bool has_rank = caller->node_rank != NO_NODE_RANK;
    struct message message = {.type = MSG_NO_ROOM};
    message.no_room.reason =
        has_rank
            ? str_format("%s and %s both have the node rank %u; give each its own",
                         rendezvous->peers[caller->node_rank].name, caller->name, caller->node_rank)
            : str_format("the job has all its %u hosts; raise --nodes for more",
                         rendezvous->job->nodes);
    for (uint32_t i = 1; i < rendezvous->job->nodes; i++)
        if ((!has_rank || i == caller->node_rank) &&
            socket_has_fallen_silent(rendezvous->peers[i].fd))
            message.no_room.is_holder_silent = true;
    if (has_rank && !rendezvous->hosts && !rendezvous->standing.run_id)
        refuse(rendezvous, peer, str_copy(message.no_room.reason), true);
    else
        send_to(peer, &message);
    message_free(&message);
}

static bool is_label_taken(const struct hosts *hosts, const char *label, uint32_t node_rank)
{
    for (size_t i = 0; i < hosts->count; i++)
        if (i != node_rank && text_equal(hosts->items[i].label, label))
            return true;
    return false;
}

/* Several peers may be on one machine, and each needs a label of its own. */
static void update_host(struct rendezvous *rendezvous, uint32_t node_rank)
{
    const struct peer *peer = &rendezvous->peers[node_rank];
    struct host *host = &rendezvous->hosts->items[node_rank];
    char *label = peer->name ? str_copy(peer->name) : str_format("node-rank-%u", node_rank);
    if (peer->name && is_label_taken(rendezvous->hosts, label, node_rank))
        str_replace(&label, str_format("%s-%u", peer->name, node_rank));
    host->node_rank = node_rank;
    host->slots = peer->slots;
    if (text_equal(label, host->label)) {
        free(label);
        return;
    }
    if (host->label) {
        strv_add_owned(&rendezvous->former_texts, host->name);
        strv_add_owned(&rendezvous->former_texts, host->label);
    }
    host->name = str_copy(label);
    host->label = label;
}

static void take_in(struct rendezvous *rendezvous, uint32_t node_rank, struct peer peer,
                    const struct introduction *caller)
{
    struct job_standing *standing = &rendezvous->standing;
    socket_keep_alive(peer.fd, rendezvous->job->lost_timeout);
    free(rendezvous->peers[node_rank].name);
    peer.name = str_copy(caller->name);
    peer.connection_id = ++rendezvous->last_connection_id;
    rendezvous->peers[node_rank] = peer;
    rendezvous->count++;
    if (!rendezvous->first_caller) {
        rendezvous->first_caller = str_copy(caller->name);
        rendezvous->has_node_ranks = caller->node_rank != NO_NODE_RANK;
    }
    if (rendezvous->hosts) {
        update_host(rendezvous, node_rank);
        rendezvous->handler.arrived(rendezvous->handler.context, node_rank);
    } else if (caller->standing.run_id && caller->standing.attempts > standing->attempts) {
        free(standing->run_id);
        *standing = caller->standing;
        standing->run_id = str_copy(caller->standing.run_id);
    }
}

/* Looking for peers that have gone takes a system call for each, so it is not done at each arrival
 * while they gather. */
static void admit(struct rendezvous *rendezvous, const char *text, int fd, struct cipher *cipher)
{
    struct introduction caller = introduction_read(text);
    struct peer peer = {.slots = caller.slots, .fd = fd, .cipher = cipher};
    char *objection = find_objection(rendezvous, &caller);
    if (!objection && (rendezvous->hosts || !find_entry(rendezvous, &caller)))
        forget_those_gone(rendezvous);
    uint32_t node_rank = objection ? 0 : find_entry(rendezvous, &caller);
    if (objection)
        refuse(rendezvous, &peer, objection, caller.is_same_release);
    else if (node_rank == 0)
        put_off(rendezvous, &peer, &caller);
    if (node_rank)
        take_in(rendezvous, node_rank, peer, &caller);
    else
        hang_up(&peer);
    introduction_free(&caller);
}

static void on_admitted(void *context, const char *text, int fd, struct cipher *cipher)
{
    struct rendezvous *rendezvous = context;
    if (!text_equal(text, INTRODUCTION_OF_STOP)) {
        admit(rendezvous, text, fd, cipher);
        return;
    }
    hang_up(&(struct peer){.fd = fd, .cipher = cipher});
    if (rendezvous->hosts)
        rendezvous->handler.asked_to_stop(rendezvous->handler.context);
}

static const char *choose_remedy(const struct rendezvous *rendezvous)
{
    const char *address = rendezvous->job->link_addr;
    if (link_listener_has_met_stranger(rendezvous->listener))
        return "one seems to have called with another key or id, so give all the same id, and the "
               "same RANKRUN_JOIN_KEY unless they share a home";
    if (text_starts_with(address, "127.") || text_equal(address, "localhost") ||
        text_equal(address, "::1"))
        return "the first host is given as a loopback address, so each machine takes itself for "
               "the first; give that host's name";
    if (rendezvous->count == 1 && getenv("SLURM_JOB_ID"))
        return "this line must run on each host, as under srun; for one rankrun to start all "
               "hosts, write -N and their number before the launcher's name";
    return "see what rankrun says on the others";
}

static char *describe_wait(struct rendezvous *rendezvous, millis waited)
{
    struct strv names = {0};
    forget_those_gone(rendezvous);
    for (uint32_t i = 0; i < rendezvous->job->nodes; i++)
        if (!rendezvous_is_vacant(rendezvous, i))
            strv_add(&names, rendezvous->peers[i].name);
    char *text = ranges_fold(&names);
    str_replace(&text, str_format("only %zu of %u hosts have joined after %s: %.400s; %s",
                                  rendezvous->count, job_fewest_nodes(rendezvous->job),
                                  duration_format(waited).text, text, choose_remedy(rendezvous)));
    strv_free(&names);
    return text;
}

static bool has_enough(const struct rendezvous *rendezvous)
{
    const struct job *job = rendezvous->job;
    return job_is_elastic(job) ? node_range_fit(job->node_range, rendezvous->count) > 0
                               : rendezvous->count == job->nodes;
}

static void on_slow(EVENT_ARGS)
{
    struct rendezvous *rendezvous = context;
    if (has_enough(rendezvous))
        return;
    char *news = describe_wait(rendezvous, SLOW_MEETING);
    rendezvous->tell(news);
    free(news);
}

static void on_last_call_over(EVENT_ARGS)
{
    ((struct rendezvous *)context)->is_last_call_over = true;
}

static void on_overdue(EVENT_ARGS)
{
    struct rendezvous *rendezvous = context;
    char *wait = describe_wait(rendezvous, rendezvous->job->start_timeout);
    rendezvous->is_last_call_over = true;
    if (!has_enough(rendezvous))
        str_replace(&rendezvous->problem, str_format("gave up (--start-timeout): %s", wait));
    free(wait);
}

static void begin_last_call(struct rendezvous *rendezvous)
{
    const struct job *job = rendezvous->job;
    rendezvous->last_call = loop_timer(on_last_call_over, rendezvous);
    timer_start(rendezvous->last_call, job->node_wait);
    char *news = str_format("%zu of up to %u hosts have joined; waiting %s for more (--node-wait)",
                            rendezvous->count, job->nodes, duration_format(job->node_wait).text);
    if (job->node_wait >= SLOW_MEETING)
        rendezvous->tell(news);
    free(news);
}

static bool may_begin(const struct rendezvous *rendezvous)
{
    return rendezvous->count == rendezvous->job->nodes ||
           (rendezvous->is_last_call_over && has_enough(rendezvous));
}

static bool is_gathered(void *context)
{
    struct rendezvous *rendezvous = context;
    if (may_begin(rendezvous))
        forget_those_gone(rendezvous);
    if (!may_begin(rendezvous) && has_enough(rendezvous) && !rendezvous->last_call)
        begin_last_call(rendezvous);
    return rendezvous->problem || may_begin(rendezvous);
}

static int compare_peers(const void *left, const void *right)
{
    const struct peer *a = left;
    const struct peer *b = right;
    return a->cipher && b->cipher ? strverscmp(a->name, b->name) : !a->cipher - !b->cipher;
}

static void list_hosts(struct rendezvous *rendezvous, struct hosts *hosts)
{
    uint32_t count = rendezvous->job->nodes;
    if (!rendezvous->has_node_ranks)
        qsort(rendezvous->peers + 1, count - 1, sizeof *rendezvous->peers, compare_peers);
    hosts->items = mem_array(count, sizeof *hosts->items);
    rendezvous->hosts = hosts;
    while (hosts->count < count)
        update_host(rendezvous, (uint32_t)hosts->count++);
}

static bool open_listener(struct rendezvous *rendezvous, struct error *err)
{
    rendezvous->listener =
        link_listener_open_for(&rendezvous->ticket, UINT32_MAX, on_admitted, rendezvous, err);
    return rendezvous->listener != NULL;
}

static void close_listener(struct rendezvous *rendezvous)
{
    link_listener_close(rendezvous->listener);
    rendezvous->listener = NULL;
}

/* No rank runs yet, so a signal may end this process as it would any other. */
static int await_peers(struct rendezvous *rendezvous, struct error *err)
{
    const struct job *job = rendezvous->job;
    if (!open_listener(rendezvous, err))
        return -1;
    struct event *timer = loop_timer(on_overdue, rendezvous);
    timer_start(timer, job->start_timeout);
    struct event *reminder = loop_timer(on_slow, rendezvous);
    if (!job->quiet && job->start_timeout > SLOW_MEETING)
        timer_start(reminder, SLOW_MEETING);
    loop_run(is_gathered, rendezvous, NEVER);
    event_release(&timer);
    event_release(&reminder);
    event_release(&rendezvous->last_call);
    close_listener(rendezvous);
    return rendezvous->problem ? fail(err, "%s", rendezvous->problem) : 0;
}

static int claim_lead(uint32_t port)
{
    char *name = str_format("rankrun-join-%u", port);
    int fd = socket_claim_name(name);
    free(name);
    return fd;
}

int rendezvous_gather(const struct job *job, void (*tell)(const char *news),
                      struct rendezvous **rendezvous, struct hosts *hosts, struct error *err)
{
    struct ticket ticket = {0};
    int result = join_make_ticket(job, &ticket, err);
    int claim = result == 0 ? claim_lead(ticket.port) : -1;
    if (result < 0 || (claim < 0 && !job->node_rank)) {
        strv_free(&ticket.addresses);
        return result;
    }
    struct rendezvous *own = *rendezvous = mem_array(1, sizeof *own);
    *own = (struct rendezvous){.job = job,
                               .tell = tell,
                               .ticket = ticket,
                               .peers = mem_array(job->nodes, sizeof *own->peers),
                               .count = 1};
    own->peers[0] = (struct peer){str_copy(hostname_own()), job->ranks_per_node, claim, NULL, 0};
    for (size_t i = 1; i < job->nodes; i++)
        own->peers[i].fd = -1;
    if (await_peers(own, err) < 0)
        return -1;
    list_hosts(own, hosts);
    return 0;
}

const struct job_standing *rendezvous_standing(const struct rendezvous *rendezvous)
{
    return &rendezvous->standing;
}

void rendezvous_admit(struct rendezvous *rendezvous, struct arrival_handler handler)
{
    struct error err;
    rendezvous->handler = handler;
    if (!handler.arrived)
        close_listener(rendezvous);
    else if (!rendezvous->listener && !open_listener(rendezvous, &err))
        rendezvous->tell(err.text);
}

bool rendezvous_shares_port(const struct rendezvous *rendezvous)
{
    return rendezvous->ticket.port == rendezvous->job->master_port;
}

bool rendezvous_tell(const struct rendezvous *rendezvous, uint32_t node_rank,
                     const struct message *message)
{
    return send_to(&rendezvous->peers[node_rank], message);
}

void rendezvous_note_stop(struct rendezvous *rendezvous)
{
    rendezvous->is_job_stopped = true;
}

void rendezvous_dismiss(const struct rendezvous *rendezvous, int status, const char *reason)
{
    struct message message = {.type = MSG_JOB_END,
                              .job_end = {(uint32_t)status,
                                          rendezvous && rendezvous->is_job_stopped,
                                          str_copy(reason ? reason : "")}};
    for (uint32_t i = 1; rendezvous && i < rendezvous->job->nodes; i++)
        rendezvous_tell(rendezvous, i, &message);
    message_free(&message);
}

void rendezvous_leave(struct rendezvous *rendezvous)
{
    close_listener(rendezvous);
    for (size_t i = 0; i < rendezvous->job->nodes; i++)
        hang_up(&rendezvous->peers[i]);
}

void rendezvous_destroy(struct rendezvous *rendezvous)
{
    if (!rendezvous)
        return;
    rendezvous_leave(rendezvous);
    for (size_t i = 0; i < rendezvous->job->nodes; i++)
        free(rendezvous->peers[i].name);
    free(rendezvous->peers);
    strv_free(&rendezvous->ticket.addresses);
    strv_free(&rendezvous->former_texts);
    free(rendezvous->first_caller);
    free(rendezvous->standing.run_id);
    free(rendezvous->problem);
    free(rendezvous->last_refusal);
    free(rendezvous);
}
