#include "agent/fork_server/fork_servers.h"

#include "agent/fork_server/fork_server.h"
#include "agent/warning.h"
#include "base/status.h"

#include <stdlib.h>
#include <sys/wait.h>

#define PARTING_TIME SECOND
#define SLOW_IMPORT MINUTE

struct pending_rank {
    struct spawn_request *request;
    struct strv env;
    struct fork_server *server; /* NULL until it has one */
    unsigned servers_lost;
};

struct server_slot {
    struct fork_server *server;
    bool is_used; /* in this attempt */
    bool is_announced;
};

struct fork_servers {
    struct channel *channel;
    struct server_slot *slots;
    size_t server_slot_count;
    struct pending_rank *pending_ranks;
    size_t pending_rank_count;
    struct event *slow_import_timer;
    bool has_named_obstacle;
};

static void advance(void *context);

static struct start_key start_key_of(const struct pending_rank *pending)
{
    const struct start *start = &pending->request->start;
    return (struct start_key){&start->argv, &pending->env, &start->cpus};
}

static bool suits(const struct fork_server *server, const struct pending_rank *pending)
{
    return server->state != FORK_SERVER_GONE && server->state != FORK_SERVER_TOO_FAR &&
           start_key_matches(fork_server_start_key(server),
                             server->state == FORK_SERVER_READY ? &server->imports : NULL,
                             start_key_of(pending));
}

/* A server that is still importing will keep the same variables as one that is ready. So a rank
 * that differs in one of those variables need not wait for the importing server. */
static bool may_turn_out_suitable(const struct fork_servers *servers,
                                  const struct fork_server *server,
                                  const struct pending_rank *pending)
{
    for (size_t i = 0; server->state == FORK_SERVER_IMPORTING && i < servers->server_slot_count;
         i++)
        if (servers->slots[i].server->state == FORK_SERVER_READY)
            return start_key_matches(fork_server_start_key(server),
                                     &servers->slots[i].server->imports, start_key_of(pending));
    return true;
}

static void name_obstacle(struct fork_servers *servers, const struct pending_rank *pending)
{
    for (size_t i = 0; i < servers->server_slot_count && !servers->has_named_obstacle; i++) {
        const struct fork_server *server = servers->slots[i].server;
        const char *entry = start_key_find_obstacle(fork_server_start_key(server), &server->imports,
                                                    start_key_of(pending));
        servers->has_named_obstacle = entry != NULL;
        if (entry)
            warning_send(servers->channel,
                         "--preload imports again for each value of %.*s, which the imports keep",
                         (int)strcspn(entry, "="), entry);
    }
}

static struct server_slot *find_fork_server(struct fork_servers *servers,
                                            const struct pending_rank *pending)
{
    for (struct server_slot *slot = servers->slots;
         slot < servers->slots + servers->server_slot_count; slot++)
        if (suits(slot->server, pending) && may_turn_out_suitable(servers, slot->server, pending))
            return slot;
    name_obstacle(servers, pending);
    /* A new server stops short of the import that this rank's last server should not have made. */
    const struct strv *limits = pending->server ? &pending->server->limits : &(struct strv){0};
    servers->slots = mem_grow(servers->slots, servers->server_slot_count, sizeof *servers->slots);
    servers->slots[servers->server_slot_count] = (struct server_slot){
        .server = fork_server_start(pending->request, &pending->env, limits, advance, servers)};
    return &servers->slots[servers->server_slot_count++];
}

static void announce(const struct fork_servers *servers, struct server_slot *slot)
{
    if (slot->is_announced || !slot->server->problem)
        return;
    slot->is_announced = true;
    warning_send(servers->channel, "--preload %s: %s",
                 slot->server->state == FORK_SERVER_READY ? "leaves some imports to each rank"
                                                          : "is not used, and ranks start plainly",
                 slot->server->problem);
}

static void settle_as_failed(struct spawn_request *request, const char *problem)
{
    char *text =
        str_format("--preload %s; correct the name, or install it in the job's Python", problem);
    request->settle(request, (struct spawn_result){.wait_status = W_EXITCODE(STATUS_OWN_FAILURE, 0),
                                                   .start_error = text});
    free(text);
}

static void attend(struct fork_servers *servers, struct pending_rank *pending)
{
    enum { MOST_SERVERS_LOST = 2 };
    struct spawn_request *request = pending->request;
    pending->servers_lost += pending->server && pending->server->state == FORK_SERVER_GONE;
    if (pending->servers_lost == MOST_SERVERS_LOST) {
        if (request->start.only_preloads)
            request->settle(request, (struct spawn_result){0});
        else
            spawn_request_start_plainly(request);
        return;
    }
    struct server_slot *slot = find_fork_server(servers, pending);
    struct fork_server *server = pending->server = slot->server;
    slot->is_used = true;
    if (request->start.only_preloads) {
        if (server->state != FORK_SERVER_IMPORTING)
            request->settle(request, (struct spawn_result){0});
    } else if (server->state == FORK_SERVER_READY) {
        announce(servers, slot);
        fork_server_fork(server, request);
    } else if (server->state == FORK_SERVER_UNFIT) {
        announce(servers, slot);
        spawn_request_start_plainly(request);
    } else if (server->state == FORK_SERVER_FAILED) {
        settle_as_failed(request, server->problem);
    } else if (server->state == FORK_SERVER_STOPPED) {
        request->settle(request, (struct spawn_result){.wait_status = server->python.wait_status});
    }
}

static bool needs_attention(const struct pending_rank *pending)
{
    const struct fork_server *server = pending->server;
    return pending->request->is_pending &&
           (!server || (server->state != FORK_SERVER_IMPORTING &&
                        !fork_server_is_forking(server, pending->request)));
}

static void advance(void *context)
{
    struct fork_servers *servers = context;
    for (size_t i = 0; i < servers->pending_rank_count; i++)
        while (needs_attention(&servers->pending_ranks[i]))
            attend(servers, &servers->pending_ranks[i]);
}

/* Nothing shows whether an import is slow, or waits for a rank that is to be forked after it. */
static void on_slow_import(EVENT_ARGS)
{
    const struct fork_servers *servers = context;
    bool is_waiting = false;
    for (size_t i = 0; i < servers->pending_rank_count; i++) {
        const struct spawn_request *request = servers->pending_ranks[i].request;
        is_waiting = is_waiting || (request->is_pending && !request->start.only_preloads);
    }
    if (is_waiting)
        warning_send(servers->channel,
                     "the ranks have not started, as --preload is still importing; if one of your "
                     "imports waits for other ranks, name only the others, as in --preload torch");
}

void fork_servers_take(struct fork_servers *servers, struct spawn_request *request)
{
    servers->pending_ranks = mem_grow(servers->pending_ranks, servers->pending_rank_count,
                                      sizeof *servers->pending_ranks);
    struct pending_rank *pending = &servers->pending_ranks[servers->pending_rank_count++];
    *pending = (struct pending_rank){.request = request};
    char **env = spawn_request_environment(request);
    strv_add_array(&pending->env, env);
    free(env);
    timer_start(servers->slow_import_timer,
                min_millis(SLOW_IMPORT, request->exec_env->config->start_timeout / 4));
    advance(servers);
}

void fork_servers_cancel(struct fork_servers *servers)
{
    if (servers->pending_rank_count == 0)
        return;
    while (servers->pending_rank_count)
        strv_free(&servers->pending_ranks[--servers->pending_rank_count].env);
    size_t kept = 0;
    for (size_t i = 0; i < servers->server_slot_count; i++) {
        struct server_slot slot = servers->slots[i];
        enum fork_server_state state = slot.server->state;
        fork_server_cancel(slot.server);
        if (slot.is_used && (state == FORK_SERVER_READY || state == FORK_SERVER_UNFIT))
            servers->slots[kept++] = (struct server_slot){slot.server, false, slot.is_announced};
        else
            fork_server_destroy(slot.server);
    }
    servers->server_slot_count = kept;
}

pid_t fork_servers_stand_in(const struct fork_servers *servers, const struct spawn_request *request)
{
    for (size_t i = 0; i < servers->pending_rank_count; i++)
        if (servers->pending_ranks[i].request == request && servers->pending_ranks[i].server)
            return servers->pending_ranks[i].server->python.pid;
    return 0;
}

bool fork_servers_includes(const struct fork_servers *servers, pid_t pid)
{
    for (size_t i = 0; i < servers->server_slot_count; i++)
        if (servers->slots[i].server->python.pid == pid)
            return true;
    return false;
}

struct fork_servers *fork_servers_create(struct channel *channel)
{
    struct fork_servers *servers = mem_array(1, sizeof *servers);
    *servers = (struct fork_servers){.channel = channel,
                                     .slow_import_timer = loop_timer(on_slow_import, servers)};
    return servers;
}

void fork_servers_destroy(struct fork_servers *servers)
{
    fork_servers_cancel(servers);
    millis deadline = clock_now() + PARTING_TIME;
    for (size_t i = 0; i < servers->server_slot_count; i++)
        fork_server_dismiss(servers->slots[i].server);
    for (size_t i = 0; i < servers->server_slot_count; i++) {
        subprocess_wait(&servers->slots[i].server->python, deadline - clock_now());
        fork_server_destroy(servers->slots[i].server);
    }
    event_release(&servers->slow_import_timer);
    free(servers->slots);
    free(servers->pending_ranks);
    free(servers);
}
