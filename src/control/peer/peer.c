#include "control/peer.h"

#include "agent/dial.h"
#include "base/file.h"
#include "base/hostname.h"
#include "base/interrupts.h"
#include "base/signals.h"
#include "base/socket.h"
#include "base/status.h"
#include "base/text.h"
#include "control/caller.h"
#include "control/peer/agent_proxy.h"
#include "control/peer/peer_record.h"
#include "engine/join/introduction.h"
#include "engine/join/key.h"
#include "engine/join/rendezvous.h"
#include "job/kubernetes.h"
#include "link/channel.h"
#include "output/events.h"

#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

/* The timeout doubles after each of the first two failures. */
#define CALL_TIMEOUT (5 * SECOND)
enum { CALLING_PAUSE_MS = 100, UNDECIDED = -2 };

struct peer {
    const struct job *job;
    struct host_config config;
    struct strv env;
    struct local_echo *echo;
    struct peer_record *record;
    struct job_standing standing;
    bool may_restart;
    int status;
    bool is_stopped; /* the status is that of a stop, and not of a failure */
    bool is_impatient;
    bool owes_stop; /* the whole job is to end, and no agent's link could tell the first host */
    struct error *err;

    /* While this host calls the first host: */
    struct ticket ticket;
    struct dial *first_call;
    struct error call_error;
    millis give_up_at;
    const char *give_up_option;
    bool has_told_of_wait;
    bool was_told_to_wait;

    /* While this host is connected to the first host: */
    struct channel *connection;
    char *first_address;       /* at which the connection has reached the first host */
    struct dial *call;         /* for an attempt's agent */
    struct agent_proxy *proxy; /* of the latest launch, or NULL */
    struct attach attach;      /* that is still to be followed, if it has a ticket */
    unsigned failed_calls;     /* for that request */
    struct event *call_timer;  /* runs between those calls */
    bool is_connection_lost;
};

static bool has_agent(const struct peer *peer)
{
    return peer->proxy && agent_proxy_has_agent(peer->proxy);
}

/* Frees the reason. */
static void conclude(struct peer *peer, int status, bool is_stop, char *reason)
{
    if (peer->status == UNDECIDED) {
        peer->status = status;
        peer->is_stopped = is_stop;
        error_set(peer->err, "%s", reason);
    }
    free(reason);
}

/* The first host's machine may be rebooted or replaced, and its new rankrun then takes the
 * job up. */
static void lose_first_host(struct peer *peer, const char *how, bool may_return)
{
    const struct job *job = peer->job;
    if (peer->is_connection_lost)
        return;
    peer->is_connection_lost = true;
    if (peer->proxy)
        agent_proxy_close(peer->proxy);
    if (peer->status != UNDECIDED || peer->was_told_to_wait)
        return;
    if (!may_return || !peer->may_restart || job->host_wait == 0) {
        conclude(peer, -1, false,
                 str_format("the first host, %s, %s; see what rankrun has said there",
                            job->link_addr, how));
        return;
    }
    note(LEVEL_WARNING,
         "the first host, %s, %s; waiting for up to %s for it to return (--host-wait)",
         job->link_addr, how, duration_format(job->host_wait).text);
    peer->give_up_at = clock_now() + job->host_wait;
    peer->give_up_option = "--host-wait";
    peer->has_told_of_wait = true;
}

static void take_news(struct peer *peer, const struct job_news *news)
{
    free(peer->standing.run_id);
    peer->standing = news->standing;
    peer->standing.run_id = str_copy(news->standing.run_id);
    peer->may_restart = news->may_restart;
    if (news->text)
        note((enum log_level)min_size(news->level, LEVEL_ERROR), "%s", news->text);
    peer_record_note_news(peer->record, news);
}

/* The first host has no place for this host. If the place's holder is silent, the wait lasts until
 * the holder counts as lost. */
static void take_no_room(struct peer *peer, const struct no_room *no_room)
{
    peer->was_told_to_wait = true;
    if (no_room->is_holder_silent)
        peer->give_up_at = max_millis(peer->give_up_at, clock_now() + SLOW_MEETING);
    if (clock_now() >= peer->give_up_at)
        conclude(peer, -1, false,
                 str_format("gave up (%s), as %s", peer->give_up_option, no_room->reason));
    else if (!peer->has_told_of_wait)
        note(LEVEL_NEWS, "waiting in case a host is lost, as %s", no_room->reason);
    peer->has_told_of_wait = true;
}

static void on_first_host_message(void *context, struct message *message)
{
    struct peer *peer = context;
    const struct job_end *end = &message->job_end;
    if (message->type == MSG_ATTACH) {
        dial_cancel(&peer->call);
        peer->failed_calls = 0;
        peer->attach.host = message->attach.host;
        str_replace(&peer->attach.ticket, str_copy(message->attach.ticket));
    } else if (message->type == MSG_JOB_NEWS) {
        take_news(peer, &message->news);
    } else if (message->type == MSG_NO_ROOM) {
        take_no_room(peer, &message->no_room);
    } else if (message->type == MSG_JOB_END) {
        conclude(peer, (int)end->status, end->is_stop,
                 *end->reason || end->status == 0
                     ? str_copy(end->reason)
                     : str_format("the job has ended with status %u; rankrun on %s says why",
                                  end->status, peer->job->link_addr));
    }
}

static void on_connection_closed(void *context, const char *problem)
{
    lose_first_host(context,
                    problem ? "has another release of rankrun" : "has hung up or fallen silent",
                    !problem);
}

/* The first host stops this host's ranks with all others, so that they can save their work. */
static void leave(struct peer *peer, int number)
{
    char *reason = str_format("its rankrun was sent %s", signal_name(number).text);
    if (peer->proxy && peer->status == UNDECIDED)
        agent_proxy_leave(peer->proxy, reason);
    else if (peer->proxy)
        agent_proxy_close(peer->proxy);
    const char *deed = peer->connection ? "left the job" : "stopped waiting for the first host";
    channel_close(peer->connection);
    conclude(peer, STATUS_SIGNAL_BASE + number, true,
             str_format("this host has %s at %s", deed, signal_name(number).text));
    free(reason);
}

/* A signal is passed to the first host, which acts on it for all. Slurm signals that
 * host itself. */
static void pass_signal(struct peer *peer, const struct interrupt *interrupt)
{
    bool is_passed_on = (interrupt->by_scheduler && peer->connection) ||
                        (peer->proxy && agent_proxy_pass_signal(peer->proxy, interrupt->number));
    if (!is_passed_on && interrupt->kind == INTERRUPT_STOP) {
        peer->is_impatient = true;
        peer->owes_stop = peer->standing.run_id && !peer->was_told_to_wait;
        conclude(peer, STATUS_SIGNAL_BASE + interrupt->number, true,
                 str_copy("stopped by a signal"));
    }
}

static bool on_interrupt(void *context, const struct interrupt *interrupt)
{
    struct peer *peer = context;
    bool is_eviction = interrupt->number == SIGTERM && kubernetes_replaces_hosts(peer->job);
    if (interrupt->kind == INTERRUPT_SUSPEND || interrupt->kind == INTERRUPT_RESUME) {
        if (peer->proxy)
            agent_proxy_announce_pause(peer->proxy, interrupt->kind == INTERRUPT_SUSPEND);
    } else if (interrupt->kind == INTERRUPT_STOP && !interrupt->by_scheduler &&
               (is_eviction || job_is_elastic(peer->job))) {
        leave(peer, interrupt->number);
    } else {
        pass_signal(peer, interrupt);
    }
    return true;
}

static void on_stop_request(void *context)
{
    struct peer *peer = context;
    if (peer->proxy && agent_proxy_pass_stop_request(peer->proxy))
        return;
    peer->owes_stop = true;
    leave(peer, SIGTERM);
}

static void on_local_echo_changed(void *context)
{
    const struct peer *peer = context;
    if (peer->proxy)
        agent_proxy_resume(peer->proxy);
}

static void on_call_due(EVENT_ARGS)
{
    (void)context; /* the loop has turned, which is all that is needed */
}

/* A call may fail because the first host has given up that attempt, which it will then say. */
static void on_called_back(void *context, int fd, struct cipher *cipher, const struct error *err)
{
    struct peer *peer = context;
    if (cipher) {
        peer->proxy = agent_proxy_create(peer->job, &peer->env, &peer->config, peer->echo,
                                         (struct agent_link){fd, cipher, true});
        str_replace(&peer->attach.ticket, NULL);
        return;
    }
    if (peer->failed_calls++ == 0)
        note(LEVEL_WARNING, "cannot call the first host back on %s; trying again", err->text);
    timer_start(peer->call_timer, SECOND);
}

/* The first host's name is not looked up again, as it may have ceased to resolve. */
static void follow_attach(struct peer *peer)
{
    struct ticket ticket = {0};
    char *number = str_format("%u", peer->attach.host);
    agent_proxy_destroy(peer->proxy);
    peer->proxy = NULL;
    if (ticket_read(peer->attach.ticket, &ticket) && peer->first_address)
        str_replace(&ticket.addresses.items[0], str_copy(peer->first_address));
    dial_start(&peer->call, &ticket, number, CALL_TIMEOUT << min_size(peer->failed_calls, 2),
               on_called_back, peer);
    strv_free(&ticket.addresses);
    free(number);
}

/* Returns whether the connection is of no more use, and this host's ranks have ended. */
static bool advance(void *context)
{
    struct peer *peer = context;
    if (peer->proxy && agent_proxy_fell_silent(peer->proxy))
        lose_first_host(peer, "has fallen silent (--lost-timeout)", true);
    bool is_over = peer->status != UNDECIDED || peer->is_connection_lost;
    if (peer->attach.ticket && !is_over && !has_agent(peer) && !peer->call &&
        !timer_is_running(peer->call_timer))
        follow_attach(peer);
    return is_over && !has_agent(peer) &&
           (local_echo_drain(peer->echo) || peer->is_impatient || peer->status == UNDECIDED);
}

static void serve(struct peer *peer)
{
    loop_run(advance, peer, NEVER);
    dial_cancel(&peer->call);
    str_replace(&peer->attach.ticket, NULL);
    str_replace(&peer->first_address, NULL);
    agent_proxy_destroy(peer->proxy);
    channel_destroy(peer->connection);
    peer->proxy = NULL;
    peer->connection = NULL;
}

static void on_first_host_called(void *context, int fd, struct cipher *cipher,
                                 const struct error *err)
{
    struct peer *peer = context;
    if (!cipher) {
        peer->call_error = *err;
        return;
    }
    socket_keep_alive(fd, peer->job->lost_timeout);
    peer->first_address = socket_peer_address(fd);
    peer->is_connection_lost = peer->was_told_to_wait = false;
    peer->connection = channel_create(
        fd, fd, (struct channel_handlers){on_first_host_message, on_connection_closed, NULL, peer});
    channel_encrypt(peer->connection, cipher);
}

static bool is_decided(void *context)
{
    return ((const struct peer *)context)->status != UNDECIDED;
}

static bool is_first_call_over(void *context)
{
    return !((const struct peer *)context)->first_call || is_decided(context);
}

static void follow_failed_call(struct peer *peer, bool is_worth_telling)
{
    const char *problem = peer->call_error.text;
    const char *remedy = "rankrun must run there too, with the same id, and the same "
                         "RANKRUN_JOIN_KEY unless the hosts share a home";
    if (clock_now() >= peer->give_up_at) {
        conclude(peer, -1, false,
                 str_format("gave up (%s) on the first host, on %s; %s", peer->give_up_option,
                            problem, remedy));
    } else if (!peer->has_told_of_wait && is_worth_telling) {
        note(LEVEL_NEWS, "still waiting for the first host, on %s; %s", problem, remedy);
        peer->has_told_of_wait = true;
    }
}

/* The first host may start later than this one. Returns whether the hosts are connected. */
static bool call_first_host(struct peer *peer)
{
    const struct job *job = peer->job;
    char *introduction = introduction_write(job, &peer->standing, hostname_own());
    millis began = clock_now();
    bool has_fetched_key = false;
    for (millis pause = peer->was_told_to_wait ? SECOND : 0; !peer->connection && !is_decided(peer);
         pause = clock_now() - began < SLOW_MEETING ? CALLING_PAUSE_MS : SECOND) {
        if (pause)
            loop_run(is_decided, peer, pause);
        dial_start(&peer->first_call, &peer->ticket, introduction,
                   min_millis(job->start_timeout, SLOW_MEETING), on_first_host_called, peer);
        loop_run(is_first_call_over, peer, NEVER);
        dial_cancel(&peer->first_call);
        if (peer->connection || is_decided(peer))
            break;
        /* An earlier job may still hold the port, so another key is no reason to give up. */
        bool has_other_key = peer->call_error.kind == ERROR_OTHER_KEY;
        follow_failed_call(peer, (has_other_key && has_fetched_key) ||
                                     clock_now() - began >= SLOW_MEETING);
        if (has_other_key && !has_fetched_key)
            join_fetch_key(job, &peer->ticket);
        has_fetched_key = has_fetched_key || has_other_key;
    }
    free(introduction);
    return peer->connection != NULL;
}

static void call_to_stop(const struct peer *peer)
{
    int fd = -1;
    cipher_destroy(dial_controller(&peer->ticket, INTRODUCTION_OF_STOP, CALL_TIMEOUT, &fd,
                                   &(struct error){0}));
    fd_close(&fd);
}

static void attend(struct peer *peer, const struct strv *warnings)
{
    const struct job *job = peer->job;
    struct interrupt_listener listener;
    peer->call_timer = loop_timer(on_call_due, peer);
    peer->echo = local_echo_create(job, on_local_echo_changed, peer);
    peer->record = peer_record_create(job, on_stop_request, peer);
    interrupts_listen(&listener, on_interrupt, peer);
    for (bool is_first = true; call_first_host(peer); is_first = false) {
        for (size_t i = 0; i < warnings->count && is_first; i++)
            note(LEVEL_WARNING, "%s", warnings->items[i]);
        if (is_first && (job->log || job->run_dir || job->json))
            note(LEVEL_NEWS, "the logs and the record are written by the first host, and not here");
        serve(peer);
    }
    if (peer->owes_stop)
        call_to_stop(peer);
    interrupts_stop_listening(&listener);
    peer_record_finish(peer->record, peer->status < 0 ? STATUS_OWN_FAILURE : peer->status,
                       peer->is_stopped, peer->err->text);
    local_echo_destroy(peer->echo);
    event_release(&peer->call_timer);
}

int peer_attend(const struct job *job, struct error *err)
{
    struct peer peer = {.job = job,
                        .may_restart = job_may_restart(job),
                        .status = UNDECIDED,
                        .err = err,
                        .give_up_at = clock_now() + job->start_timeout,
                        .give_up_option = "--start-timeout"};
    struct strv warnings = {0};
    strv_add_array(&peer.env, environ);
    if (caller_configure(job, &peer.env, &peer.config, &warnings, err) == 0 &&
        join_make_ticket(job, &peer.ticket, err) == 0)
        attend(&peer, &warnings);
    free(peer.standing.run_id);
    strv_free(&peer.ticket.addresses);
    strv_free(&peer.env);
    host_config_free(&peer.config);
    strv_free(&warnings);
    return peer.status == UNDECIDED ? -1 : peer.status;
}
