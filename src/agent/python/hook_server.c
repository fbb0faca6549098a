#include "agent/python/hook_server.h"

#include "agent/python/hook_archive.h"
#include "agent/ranks/proc_tree.h"
#include "base/digest.h"
#include "base/file.h"
#include "base/json.h"
#include "base/listener.h"
#include "base/random.h"
#include "base/socket.h"
#include "diagnose/clock_offset.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    READ_SIZE = 64 << 10,
    LONGEST_REPORT = 1 << 20,
    LONGEST_DUMP = 64 << 10,
    MOST_READS = 16,
    MOST_COLLECTIVES = 512
};
#define PROGRESS_INTERVAL ((millis)300)
/* A program may go on after handling an exception, and a script after a Python has failed. */
#define HANDLING_TIME (5 * SECOND)
#define SCRIPT_EXIT_TIME SECOND

struct hook_connection {
    struct rank_hook *hook;
    struct event *readable;
    struct buffer input;
    pid_t pid;
    pid_t thread; /* or 0 */
    bool has_raised;
    bool is_debugger;
    LIST_ENTRY(hook_connection) others;
};

struct hook_server {
    struct channel *channel;
    char *name;
    struct listener *listener;
    int listening_fd;
    int archives[3]; /* for an unset, an empty and a set PYTHONPATH */
    LIST_HEAD(, rank_hook) hooks;
    millis last_progress_sent;
};

static void keep_exception(struct rank_hook *hook, json_t *chain, enum exception_state state,
                           millis expires)
{
    json_decref(hook->exception);
    hook->exception = json_incref(chain);
    hook->exception_state = state;
    hook->exception_expires = expires;
    hook->has_raiser_ended = false;
}

static bool has_uncaught(const struct rank_hook *hook)
{
    return rank_hook_exception(hook) && hook->exception_state != EXCEPTION_HANDLED;
}

static void forget_tolerated_exception(struct rank_hook *hook)
{
    if (hook->has_raiser_ended)
        keep_exception(hook, NULL, EXCEPTION_HANDLED, 0);
}

static void keep_collectives(struct rank_hook *hook, const json_t *list)
{
    collectives_free(&hook->collectives);
    size_t count = min_size(json_array_size(list), MOST_COLLECTIVES);
    hook->collectives = (struct collectives){mem_array(count, sizeof(struct collective)), count};
    for (size_t i = 0; i < count; i++) {
        const json_t *item = json_array_get(list, i);
        hook->collectives.items[i] =
            (struct collective){.group = str_copy(json_text_at(item, "group")),
                                .size = (uint32_t)json_integer_at(item, "size"),
                                .first = (uint32_t)json_integer_at(item, "first"),
                                .stride = (uint32_t)json_integer_at(item, "stride"),
                                .number = (uint32_t)json_integer_at(item, "number"),
                                .name = str_copy(json_text_at(item, "name")),
                                .shape = str_copy(json_text_at(item, "shape")),
                                .is_p2p = json_is_true(json_object_get(item, "is_p2p")),
                                .is_pending = json_is_true(json_object_get(item, "is_pending")),
                                .age_ms = (uint32_t)json_integer_at(item, "age_ms")};
    }
}

static void note_progress(struct rank_hook *hook)
{
    struct hook_server *server = hook->server;
    hook->last_advanced = clock_now();
    if (!has_uncaught(hook))
        collectives_free(&hook->collectives);
    if (hook->last_advanced - server->last_progress_sent < PROGRESS_INTERVAL)
        return;
    server->last_progress_sent = hook->last_advanced;
    channel_send(server->channel, &(struct message){.type = MSG_COLLECTIVES_ADVANCED});
}

static void note_uncaught(struct hook_connection *connection, json_t *chain)
{
    struct rank_hook *hook = connection->hook;
    connection->has_raised = true;
    keep_exception(hook, chain, hook->is_stopping ? EXCEPTION_UNCAUGHT_AT_STOP : EXCEPTION_UNCAUGHT,
                   NEVER);
    channel_send(hook->server->channel,
                 &(struct message){.type = MSG_RAISED, .raised = hook->rank});
}

static void note_stack(struct rank_hook *hook, const json_t *stack, json_t *handling)
{
    strv_free(&hook->frames);
    json_list_texts(stack, &hook->frames);
    if (!has_uncaught(hook))
        keep_exception(hook, handling, EXCEPTION_HANDLED, clock_now() + HANDLING_TIME);
    hook->has_answered = true;
    if (hook->answered)
        hook->answered(hook->context);
}

static void note_world_of_one(const struct rank_hook *hook, const json_t *report)
{
    struct message message = {.type = MSG_WORLD_OF_ONE,
                              .world_of_one = {hook->rank,
                                               str_copy(json_text_at(report, "world_of_one")),
                                               str_copy(json_text_at(report, "remedy"))}};
    channel_send(hook->server->channel, &message);
    message_free(&message);
}

/* The hook's wall clock is ours, unless a library such as libfaketime has shifted one of them. The
 * times of the question and of the answer bound any such shift. */
static micros convert_hook_time(const struct rank_hook *hook, const json_t *report)
{
    micros now = clock_micros();
    micros answered = json_integer_at(report, "answered");
    struct clock_offset bounds = {0};
    clock_offset_update(&bounds,
                        (struct clock_exchange){hook->arrivals_asked,
                                                json_integer_at(report, "heard"), answered, now});
    micros offset = (nanoseconds_now() / 1000) - now;
    return answered - max_micros(bounds.least, min_micros(offset, bounds.most));
}

static struct profile read_profile(const json_t *object)
{
    struct profile profile = {.collecting_ms = (uint32_t)json_integer_at(object, "collecting_ms"),
                              .samples = (uint32_t)json_integer_at(object, "samples"),
                              .loader_samples = (uint32_t)json_integer_at(object, "loader_samples"),
                              .io_samples = (uint32_t)json_integer_at(object, "io_samples")};
    json_list_texts(json_object_get(object, "places"), &profile.places);
    json_list_numbers(json_object_get(object, "place_samples"), &profile.place_samples);
    return profile;
}

static void note_arrivals(struct rank_hook *hook, const json_t *report)
{
    const json_t *object = json_object_get(report, "arrivals");
    const char *group = json_text_at(object, "group");
    struct arrivals arrivals = {.rank = hook->rank,
                                .group = digest_bytes(group, strlen(group)),
                                .first = (uint32_t)json_integer_at(object, "first"),
                                .now = convert_hook_time(hook, object),
                                .cost = (uint32_t)json_integer_at(object, "cost")};
    struct profile profile = read_profile(json_object_get(report, "profile"));
    json_list_numbers(json_object_get(object, "ages"), &arrivals.ages);
    json_list_numbers(json_object_get(object, "durations"), &arrivals.durations);
    if (hook->arrivals_asked && hook->take_arrivals)
        hook->take_arrivals(hook->arrival_context, &arrivals, &profile);
    hook->arrivals_asked = 0;
    arrivals_free(&arrivals);
    profile_free(&profile);
}

static void note_debugger(struct hook_connection *connection, enum debugger_state state,
                          const char *place)
{
    const struct rank_hook *hook = connection->hook;
    connection->is_debugger = true;
    if (hook->is_stopping)
        shutdown(event_get_fd(connection->readable), SHUT_WR);
    struct message message = {.type = MSG_DEBUGGER,
                              .debugger = {hook->rank, state, str_copy(place)}};
    channel_send(hook->server->channel, &message);
    message_free(&message);
}

static void take_line(struct hook_connection *connection, const char *line, size_t length)
{
    struct rank_hook *hook = connection->hook;
    if (*line != '{') {
        buffer_add_tail(&hook->dump, line, length, LONGEST_DUMP);
        return;
    }
    json_t *report = json_loadb(line, length, 0, NULL);
    if (json_object_get(report, "thread"))
        connection->thread = (pid_t)json_integer_at(report, "thread");
    else if (json_object_get(report, "progress"))
        note_progress(hook);
    else if (json_object_get(report, "uncaught"))
        note_uncaught(connection, json_object_get(report, "uncaught"));
    else if (json_object_get(report, "collectives"))
        keep_collectives(hook, json_object_get(report, "collectives"));
    else if (json_object_get(report, "stack"))
        note_stack(hook, json_object_get(report, "stack"), json_object_get(report, "handling"));
    else if (json_object_get(report, "world_of_one"))
        note_world_of_one(hook, report);
    else if (json_object_get(report, "figures"))
        hook->take_figures(hook->owner, json_text_at(report, "figures"));
    else if (json_object_get(report, "training_bar"))
        hook->training_bar_length = (uint64_t)json_integer_at(report, "training_bar");
    else if (json_object_get(report, "arrivals"))
        note_arrivals(hook, report);
    else if (json_object_get(report, "printed"))
        hook->printed(hook->owner, json_text_at(report, "printed"));
    else if (json_object_get(report, "stopped"))
        note_debugger(connection, DEBUGGER_STOPPED, json_text_at(report, "stopped"));
    else if (json_object_get(report, "prompting"))
        note_debugger(connection, DEBUGGER_PROMPTING, "");
    else if (json_object_get(report, "resumed"))
        note_debugger(connection, DEBUGGER_RESUMED, "");
    json_decref(report);
}

static void close_connection(struct hook_connection *connection)
{
    struct rank_hook *hook = connection->hook;
    if (connection->has_raised && connection->pid != hook->root && !hook->is_stopping) {
        hook->has_raiser_ended = true;
        hook->exception_expires = clock_now() + SCRIPT_EXIT_TIME;
    }
    if (connection->is_debugger)
        note_debugger(connection, DEBUGGER_RESUMED, "");
    hook->arrivals_asked = connection->thread ? 0 : hook->arrivals_asked;
    LIST_REMOVE(connection, others);
    watcher_close(&connection->readable);
    buffer_free(&connection->input);
    free(connection);
}

/* Returns whether more may be waiting. At the end of the input, the connection is freed. */
static bool read_connection(struct hook_connection *connection)
{
    static char bytes[READ_SIZE];
    struct buffer *input = &connection->input;
    ssize_t got = recv(event_get_fd(connection->readable), bytes, sizeof bytes, MSG_DONTWAIT);
    if (got < 0 && (errno == EAGAIN || errno == EINTR))
        return false;
    if (got <= 0 || input->length > LONGEST_REPORT) {
        close_connection(connection);
        return false;
    }
    buffer_add(input, bytes, (size_t)got);
    size_t start = 0;
    for (const char *end; (end = memchr(input->data + start, '\n', input->length - start));
         start = (size_t)(end - input->data) + 1)
        take_line(connection, input->data + start, (size_t)(end - input->data) + 1 - start);
    buffer_drop_front(input, start);
    return true;
}

static void on_readable(EVENT_ARGS)
{
    read_connection(context);
}

/* Any process on the host can connect. Only a rank and its descendants are heard. */
static struct rank_hook *find_hook(const struct hook_server *server, pid_t pid)
{
    for (; pid > 1 && pid != getpid(); pid = process_parent(pid))
        for (struct rank_hook *hook = LIST_FIRST(&server->hooks); hook;
             hook = LIST_NEXT(hook, others))
            if (hook->root == pid)
                return hook;
    return NULL;
}

static void on_accepted(void *context, int fd)
{
    struct ucred peer = {0};
    getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer});
    struct rank_hook *hook = find_hook(context, peer.pid);
    if (!hook) {
        close(fd);
        return;
    }
    forget_tolerated_exception(hook);
    struct hook_connection *connection = mem_array(1, sizeof *connection);
    *connection =
        (struct hook_connection){.hook = hook,
                                 .readable = loop_watcher(fd, EV_READ, on_readable, connection),
                                 .pid = peer.pid};
    event_add(connection->readable, NULL);
    LIST_INSERT_HEAD(&hook->connections, connection, others);
}

struct hook_server *hook_server_create(struct channel *channel)
{
    struct hook_server *server = mem_array(1, sizeof *server);
    *server =
        (struct hook_server){.channel = channel, .listening_fd = -1, .archives = {-1, -1, -1}};
    return server;
}

void hook_server_destroy(struct hook_server *server)
{
    listener_close(&server->listener);
    for (size_t i = 0; i < COUNT_OF(server->archives); i++)
        fd_close(&server->archives[i]);
    free(server->name);
    free(server);
}

const char *hook_server_listen(struct hook_server *server)
{
    if (server->listener)
        return server->name;
    char *token = random_hex(8);
    str_replace(&server->name, str_format("rankrun-hook-%s", token));
    free(token);
    server->listening_fd = socket_claim_name(server->name);
    if (listen(server->listening_fd, SOMAXCONN) < 0) {
        fd_close(&server->listening_fd);
        return NULL;
    }
    fd_set_nonblocking(server->listening_fd);
    server->listener = listener_create(server->listening_fd,
                                       (struct listener_handlers){on_accepted, NULL, server});
    return server->name;
}

int hook_server_archive(struct hook_server *server, const struct host_config *config,
                        const char *python_path)
{
    int *archive = &server->archives[python_path ? 1 + (*python_path != '\0') : 0];
    if (*archive < 0 && hook_server_listen(server))
        *archive = hook_archive_create(config, server->name, python_path);
    return *archive;
}

void rank_hook_attach(struct rank_hook *hook, struct hook_server *server, uint32_t rank, pid_t root)
{
    *hook = (struct rank_hook){.rank = rank, .root = root, .server = server};
    LIST_INSERT_HEAD(&server->hooks, hook, others);
}

void rank_hook_drain(struct rank_hook *hook)
{
    struct hook_server *server = hook->server;
    for (int fd; server && server->listener &&
                 (fd = accept4(server->listening_fd, NULL, NULL, SOCK_CLOEXEC)) >= 0;)
        on_accepted(server, fd);
    for (struct hook_connection *next = NULL, *at = LIST_FIRST(&hook->connections); at; at = next) {
        next = LIST_NEXT(at, others);
        for (int reads = 0; reads < MOST_READS && read_connection(at);)
            reads++;
    }
}

void rank_hook_note_stop(struct rank_hook *hook)
{
    rank_hook_drain(hook);
    forget_tolerated_exception(hook);
    hook->is_stopping = true;
    rank_hook_type(hook, (struct bytes){0}); /* pdb would take a SIGINT for its own */
}

void rank_hook_free(struct rank_hook *hook)
{
    if (!hook->root)
        return;
    for (struct hook_connection *next = NULL, *at = LIST_FIRST(&hook->connections); at; at = next) {
        next = LIST_NEXT(at, others);
        close_connection(at);
    }
    LIST_REMOVE(hook, others);
    json_decref(hook->exception);
    collectives_free(&hook->collectives);
    strv_free(&hook->frames);
    buffer_free(&hook->dump);
    *hook = (struct rank_hook){0};
}

const json_t *rank_hook_exception(const struct rank_hook *hook)
{
    return clock_now() < hook->exception_expires ? hook->exception : NULL;
}

/* The newest connection whose Python runs a framework, or else the newest connection. */
static const struct hook_connection *find_main(const struct rank_hook *hook)
{
    for (const struct hook_connection *at = LIST_FIRST(&hook->connections); at;
         at = LIST_NEXT(at, others))
        if (at->thread)
            return at;
    return LIST_FIRST(&hook->connections);
}

pid_t rank_hook_process(const struct rank_hook *hook)
{
    const struct hook_connection *connection = find_main(hook);
    return connection ? connection->pid : 0;
}

static void send_bytes(const struct hook_connection *connection, const char *bytes, size_t length)
{
    send(event_get_fd(connection->readable), bytes, length, MSG_DONTWAIT | MSG_NOSIGNAL);
}

void rank_hook_ask_for_arrivals(struct rank_hook *hook, uint32_t most, bool is_profiled)
{
    const struct hook_connection *connection = find_main(hook);
    if (!connection || !connection->thread || !hook->last_advanced || hook->arrivals_asked)
        return;
    char *request = str_format("arrivals %u %d\n", most, is_profiled);
    hook->arrivals_asked = clock_micros();
    send_bytes(connection, request, strlen(request));
    free(request);
}

void rank_hook_type(struct rank_hook *hook, struct bytes line)
{
    const struct hook_connection *connection = LIST_FIRST(&hook->connections);
    // NOLINTNEXTLINE(clang-analyzer-unix.Malloc): it misses that LIST_REMOVE changes the head
    while (connection && !connection->is_debugger)
        connection = LIST_NEXT(connection, others);
    if (connection && line.length)
        send_bytes(connection, line.data, line.length);
    else if (connection)
        shutdown(event_get_fd(connection->readable), SHUT_WR);
}

static bool signal_thread(const struct hook_connection *connection, pid_t thread, int number)
{
    return syscall(SYS_tgkill, connection->pid, thread, number) == 0;
}

bool rank_hook_ask(struct rank_hook *hook, void (*answered)(void *context), void *context)
{
    rank_hook_forget_request(hook);
    rank_hook_drain(hook);
    const struct hook_connection *connection = find_main(hook);
    if (!connection)
        return false;
    strv_free(&hook->frames);
    buffer_free(&hook->dump);
    hook->has_answered = false;
    hook->answered = answered;
    hook->context = context;
    if (connection->thread)
        send_bytes(connection, "stack\n", strlen("stack\n"));
    else
        signal_thread(connection, connection->pid, SIGWINCH);
    return true;
}

void rank_hook_forget_request(struct rank_hook *hook)
{
    hook->answered = NULL;
}

/* On the hook's own thread, the signal interrupts no call of the program's. In a container with its
 * own process ids, that thread is not found. */
void rank_hook_force_dump(const struct rank_hook *hook)
{
    const struct hook_connection *connection = find_main(hook);
    if (connection && !signal_thread(connection, connection->thread, SIGURG))
        signal_thread(connection, connection->pid, SIGURG);
}
