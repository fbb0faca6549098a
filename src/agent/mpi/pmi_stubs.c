#include "agent/mpi/pmi_stubs.h"

#include "agent/mpi/pmi_relay.h"
#include "agent/mpi/socket_dir.h"
#include "base/env.h"
#include "base/file.h"
#include "base/strv.h"
#include "base/text.h"
#include "job/variables.h"
#include "supervise/state.h"

#include <fcntl.h>
#include <stdbool.h>
#include <stdlib.h>
#include <unistd.h>

enum { LARGEST_TABLE = 64 << 20 };

/* As in PMIX_SERVER_URI4=pmix-server.219;tcp4://127.0.0.1:39245. Returns 0 if there is none. */
static uint32_t find_port(const struct strv *env)
{
    uint32_t port = 0;
    for (size_t i = 0; i < env->count && !port; i++)
        if (text_starts_with(env->items[i], "PMIX_SERVER_URI") &&
            strstr(env->items[i], ";tcp4://127."))
            text_to_number(strrchr(env->items[i], ':') + 1, 1, UINT16_MAX, &port);
    return port;
}

/* Whether any process is connected to the server that a rank's variables name. A PMIx client keeps
 * that TCP connection from MPI_Init to MPI_Finalize. */
static bool pmix_has_clients(const struct strv *env)
{
    uint32_t port = find_port(env);
    struct buffer table = {0};
    if (!port)
        return false;
    file_read("/proc/net/tcp", LARGEST_TABLE, &table);
    /* The remote address 127.x.x.x, with its bytes reversed, its port, and the
     * state ESTABLISHED. */
    char *connection = str_format("7F:%04X 01 ", port);
    bool has_clients = strstr(buffer_text(&table), connection) != NULL;
    free(connection);
    buffer_free(&table);
    return has_clients;
}

/* Scripts use the descriptors below this for their own redirections. */
enum { LOWEST_PMI_FD = 10 };

/* No rank comes out of MPI_Finalize before all have gone in, but some take longer to come out. */
#define FINALIZING_TIME (15 * SECOND)

struct pmi_stub {
    struct pmi_stubs *stubs;
    struct event *watcher; /* until its descriptors have come */
    struct channel *channel;
    struct pmi_fds fds;
    struct pmi_handoff handoff;
    uint32_t rank;
    struct pmi_relay *relay; /* NULL without PMI_FD */
    struct event *release_timer;
    bool has_left;
};

struct pmi_stubs {
    struct channel *channel;
    struct socket_dir socket_dir;
    struct strv launcher_env;
    struct pmi_stub **items;
    size_t count;
    struct event *stranded_timer;
    bool saw_mpi_in_use; /* at the last look */
    millis look_interval;
};

static struct pmi_ready identify(const struct strv *env)
{
    /* Inner launchers come first: under horovodrun or in a Slurm job there are several. */
    static const char *const names[][2] = {
        {"HOROVOD_RANK", "HOROVOD_SIZE"},
        {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"},
        {"PMI_RANK", "PMI_SIZE"},
        {"SLURM_PROCID", "SLURM_NTASKS"},
    };
    static const char *const ways[] = {"PMI_FD",
                                       "PMI_PORT",
                                       "PMI_CONTROL_*",
                                       "PMIX_SERVER_*",
                                       "OMPI_MCA_orte_*",
                                       "PALS_APINFO",
                                       "HOROVOD_GLOO_RENDEZVOUS_ADDR",
                                       NULL};
    struct pmi_ready pmi_ready = {NO_RANK, 0, false};
    for (size_t i = 0; i < COUNT_OF(names) && pmi_ready.rank == NO_RANK; i++) {
        const char *rank = env_get(env, names[i][0]);
        const char *size = env_get(env, names[i][1]);
        if (rank && size && text_to_number(size, 1, UINT32_MAX, &pmi_ready.size))
            text_to_number(rank, 0, pmi_ready.size - 1, &pmi_ready.rank);
    }
    for (size_t i = 0; i < env->count; i++)
        pmi_ready.has_pmi = pmi_ready.has_pmi || env_name_matches(env->items[i], ways);
    return pmi_ready;
}

static void on_pmi_handoff(void *context, struct message *message)
{
    struct pmi_stub *stub = context;
    if (message->type != MSG_PMI_HANDOFF || stub->handoff.env.count ||
        message->handoff.fd_names.count != stub->fds.count)
        return;
    stub->handoff = message->handoff;
    message->handoff = (struct pmi_handoff){0};
    struct pmi_ready pmi_ready = identify(&stub->handoff.env);
    stub->rank = pmi_ready.rank;
    channel_send(stub->stubs->channel,
                 &(struct message){.type = MSG_PMI_READY, .pmi_ready = pmi_ready});
}

/* What the loss of a PMI stub means is the launcher's to decide. */
static void on_pmi_stub_gone(void *context, const char *problem)
{
    (void)context;
    (void)problem;
}

static void on_descriptors(EVENT_ARGS)
{
    struct pmi_stub *stub = context;
    int count = socket_receive_fds(event_fd, stub->fds.items);
    stub->fds.count = count < 0 ? 0 : (size_t)count;
    event_release(&stub->watcher);
    stub->channel =
        channel_create(event_fd, event_fd,
                       (struct channel_handlers){on_pmi_handoff, on_pmi_stub_gone, NULL, stub});
}

static void let_go(struct pmi_stub *stub)
{
    event_del(stub->release_timer);
    watcher_close(&stub->watcher);
    channel_close(stub->channel);
    pmi_relay_destroy(stub->relay);
    stub->relay = NULL;
}

static void on_release_due(EVENT_ARGS)
{
    let_go(context);
}

static bool is_mpi_in_use(const struct pmi_stubs *stubs)
{
    const struct pmi_stub *with_pmix = NULL;
    for (size_t i = 0; i < stubs->count; i++) {
        const struct pmi_stub *stub = stubs->items[i];
        if (stub->has_left)
            continue;
        if (stub->relay && pmi_relay_stage(stub->relay) == PMI_INITIALIZED)
            return true;
        with_pmix = stub->relay ? with_pmix : stub;
    }
    return with_pmix && pmix_has_clients(&with_pmix->handoff.env);
}

/* MPI_Init may yet come, so the looks go on for as long as the ranks do. */
static void on_look_due(EVENT_ARGS)
{
    struct pmi_stubs *stubs = context;
    bool is_in_use = is_mpi_in_use(stubs);
    if (is_in_use && stubs->saw_mpi_in_use)
        channel_send(stubs->channel, &(struct message){.type = MSG_STRANDED});
    else
        timer_start(stubs->stranded_timer, stubs->look_interval);
    stubs->saw_mpi_in_use = is_in_use;
}

void pmi_stubs_watch_for_stranded(struct pmi_stubs *stubs, enum departure departure)
{
    stubs->look_interval = departure == DEPARTURE_UNSEEN ? FINALIZING_TIME : MPI_LEAVING_TIME;
    stubs->saw_mpi_in_use = true;
    timer_start(stubs->stranded_timer, stubs->look_interval);
}

static void on_arrival(void *context, int fd)
{
    struct pmi_stubs *stubs = context;
    struct pmi_stub *stub = mem_array(1, sizeof *stub);
    stub->stubs = stubs;
    stub->rank = NO_RANK;
    stub->release_timer = loop_timer(on_release_due, stub);
    stub->watcher = loop_watcher(fd, EV_READ, on_descriptors, stub);
    event_add(stub->watcher, NULL);
    stubs->items = mem_grow(stubs->items, stubs->count, sizeof(struct pmi_stub *));
    stubs->items[stubs->count++] = stub;
}

struct pmi_stubs *pmi_stubs_create(struct channel *channel)
{
    struct pmi_stubs *stubs = mem_array(1, sizeof *stubs);
    stubs->channel = channel;
    stubs->stranded_timer = loop_timer(on_look_due, stubs);
    return stubs;
}

int pmi_stubs_await(struct pmi_stubs *stubs, const char *socket_dir, struct error *err)
{
    return socket_dir_open(&stubs->socket_dir, socket_dir, "rankrun",
                           (struct listener_handlers){on_arrival, NULL, stubs}, err);
}

void pmi_stubs_note_launcher_env(struct pmi_stubs *stubs, struct strv *env)
{
    strv_free(&stubs->launcher_env);
    stubs->launcher_env = *env;
    *env = (struct strv){0};
}

/* A PMI variable is one that the launcher has added, unless the user, the host or the plan has set
 * that variable. */
static bool is_pmi_variable(const struct pmi_stubs *stubs, const struct exec_env *exec_env,
                            const char *entry)
{
    if (strv_contains(&stubs->launcher_env, entry) || strv_contains(&exec_env->env, entry) ||
        variable_describes_host(entry) || variable_holds_paths(entry) ||
        text_starts_with(entry, "SLURM_OVERCOMMIT="))
        return false;
    bool is_unset = false;
    for (size_t i = 0; i < exec_env->config->unset.count; i++)
        is_unset =
            is_unset ||
            env_name_matches(entry, (const char *const[]){exec_env->config->unset.items[i], NULL});
    return variable_describes_launch(entry) ||
           !(is_unset || env_get(&exec_env->config->env, entry));
}

static struct pmi_fds take_descriptors(struct pmi_stub *stub)
{
    struct pmi_fds fds = stub->fds;
    stub->fds.count = 0;
    for (size_t i = 0; i < fds.count; i++) {
        if (text_equal(stub->handoff.fd_names.items[i], "PMI_FD"))
            stub->relay = pmi_relay_create(&fds.items[i]);
        int moved = fcntl(fds.items[i], F_DUPFD_CLOEXEC, LOWEST_PMI_FD);
        close(fds.items[i]);
        fds.items[i] = moved;
        char *number = str_format("%d", moved);
        env_set(&stub->handoff.env, stub->handoff.fd_names.items[i], number);
        free(number);
    }
    return fds;
}

static struct pmi_stub *find(const struct pmi_stubs *stubs, uint32_t rank)
{
    for (size_t i = 0; i < stubs->count; i++)
        if (stubs->items[i]->rank == rank)
            return stubs->items[i];
    return NULL;
}

struct pmi_fds pmi_stubs_take_fds(struct pmi_stubs *stubs, const struct exec_env *exec_env,
                                  struct start *start)
{
    socket_dir_close(&stubs->socket_dir); /* no rank starts before every PMI stub has come */
    struct pmi_stub *stub = find(stubs, start->rank);
    if (!stub)
        return (struct pmi_fds){.count = 0};
    struct pmi_fds fds = take_descriptors(stub);
    const struct pmi_handoff *handoff = &stub->handoff;
    for (size_t i = 0; i < handoff->env.count; i++)
        if (!env_get(&start->env, handoff->env.items[i]) &&
            is_pmi_variable(stubs, exec_env, handoff->env.items[i]))
            strv_add(&start->env, handoff->env.items[i]);
    /* DeepSpeed asserts that the two agree, and --isolate-devices changes LOCAL_RANK. */
    if (env_get(&start->env, "OMPI_COMM_WORLD_LOCAL_RANK") && env_get(&start->env, "LOCAL_RANK"))
        env_set(&start->env, "OMPI_COMM_WORLD_LOCAL_RANK", env_get(&start->env, "LOCAL_RANK"));
    bool inherits_cpus = exec_env->config->inherits_cpus && start->cpus.count == 0;
    for (size_t i = 0; inherits_cpus && i < handoff->cpus.count; i++)
        numbers_add(&start->cpus, handoff->cpus.items[i]);
    return fds;
}

/* A launcher that sees a PMI stub exit before MPI_Finalize may end all the others at once. */
static void note_departure(struct pmi_stub *stub)
{
    enum pmi_stage stage = stub->relay ? pmi_relay_stage(stub->relay) : PMI_UNUSED;
    enum departure departure =
        stage == PMI_INITIALIZED ? DEPARTURE_UNFINALIZED : DEPARTURE_UNINITIALIZED;
    stub->has_left = true;
    timer_start(stub->release_timer, stage == PMI_FINALIZED ? 0 : MPI_LEAVING_TIME);
    if (stage != PMI_FINALIZED)
        channel_send(stub->stubs->channel,
                     &(struct message){.type = MSG_LEFT_MPI,
                                       .departure = stub->relay ? departure : DEPARTURE_UNSEEN});
}

void pmi_stubs_release(struct pmi_stubs *stubs, uint32_t rank)
{
    if (rank == EVERY_RANK) {
        socket_dir_close(&stubs->socket_dir);
        event_del(stubs->stranded_timer);
    }
    for (size_t i = 0; i < stubs->count; i++) {
        if (rank == EVERY_RANK)
            let_go(stubs->items[i]);
        else if (rank == stubs->items[i]->rank)
            note_departure(stubs->items[i]);
    }
}

void pmi_stubs_destroy(struct pmi_stubs *stubs)
{
    pmi_stubs_release(stubs, EVERY_RANK);
    for (size_t i = 0; i < stubs->count; i++) {
        struct pmi_stub *stub = stubs->items[i];
        channel_destroy(stub->channel);
        event_release(&stub->release_timer);
        while (stub->fds.count)
            close(stub->fds.items[--stub->fds.count]);
        message_free(&(struct message){.type = MSG_PMI_HANDOFF, .handoff = stub->handoff});
        free(stub);
    }
    event_release(&stubs->stranded_timer);
    strv_free(&stubs->launcher_env);
    free(stubs->items);
    free(stubs);
}
