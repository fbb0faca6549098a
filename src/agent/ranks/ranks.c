#include "agent/ranks/ranks.h"

#include "agent/monitor/fail_on.h"
#include "agent/monitor/metrics_reader.h"
#include "agent/ranks/proc_tree.h"
#include "agent/warning.h"
#include "base/file.h"
#include "diagnose/printed_collective.h"
#include "plan/container.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

/* A rank that is asked to stop must not block on a print behind a stalled reader. */
enum { EXTRA_WINDOWS_AT_STOP = 8 };
/* The hook reports a collective up to so long after the rank has entered it. */
#define PROGRESS_REPORTING_TIME SECOND

struct rank {
    struct spawn_request request; /* first, so that a pointer to it is one to the rank */
    struct ranks *ranks;
    uint32_t number;
    uint32_t window;
    struct ended end;
    bool has_unsent_end; /* which follows the output that is in the spools */
    bool is_owed_usr1;   /* these came while the rank waited for a fork server */
    bool is_owed_usr2;
    bool was_asked;
    struct rank_output outputs[STREAM_COUNT];
    struct output_tails tails;
    struct rank_metrics metrics;
    struct rank_lines lines;
    struct rank_hook hook;
};

struct ranks {
    struct channel *channel;
    struct fork_servers *servers;
    struct spawn_request preloading; /* on a spare */
    struct hook_server *hook_server;
    struct rank **items;
    size_t count;
    size_t alive;
    struct rank_stdin input;
    struct host_watch *host_watch; /* once a rank has started */
    struct fail_on *fail_on;       /* once a rank has started, and only with a pattern */
    struct metrics_reader *metrics_reader;
    int hcl_fd;
    void (*spools_emptied)(void *context);
    void *context;
    bool may_spool;
    bool has_told_of_full_spool;
    bool asked;
    bool forced;
    bool any_failed;
};

struct ranks *ranks_create(struct channel *channel, struct fork_servers *servers,
                           struct hook_server *hook_server, void (*spools_emptied)(void *context),
                           void *context)
{
    struct ranks *ranks = mem_array(1, sizeof *ranks);
    ranks->servers = servers;
    ranks->hook_server = hook_server;
    ranks->hcl_fd = -1;
    ranks->input = (struct rank_stdin){.channel = channel, .unread_fd = -1};
    ranks->metrics_reader = metrics_reader_create(channel);
    ranks->channel = channel;
    ranks->spools_emptied = spools_emptied;
    ranks->context = context;
    return ranks;
}

void ranks_destroy(struct ranks *ranks)
{
    ranks_close_streams(ranks);
    metrics_reader_destroy(ranks->metrics_reader);
    fail_on_destroy(ranks->fail_on);
    for (size_t i = 0; i < ranks->count; i++) {
        struct rank *rank = ranks->items[i];
        subprocess_forget(&rank->request.child);
        for (size_t stream = 0; stream < STREAM_COUNT; stream++)
            spool_drop(&rank->outputs[stream].spool, 0);
        message_free(&(struct message){.type = MSG_ENDED, .ended = rank->end});
        output_tails_free(&rank->tails);
        rank_lines_free(&rank->lines);
        rank_hook_free(&rank->hook);
        free(rank);
    }
    free(ranks->items);
    host_watch_destroy(ranks->host_watch);
    fd_close(&ranks->hcl_fd);
    rank_stdin_close(&ranks->input);
    fd_close(&ranks->input.unread_fd);
    free(ranks);
}

static bool has_spooled_output(const struct rank *rank)
{
    return spool_length(&rank->outputs[STREAM_OUT].spool) ||
           spool_length(&rank->outputs[STREAM_ERR].spool);
}

static void send_end_if_due(struct rank *rank)
{
    if (!rank->has_unsent_end || has_spooled_output(rank))
        return;
    rank->has_unsent_end = false;
    channel_send(rank->ranks->channel, &(struct message){.type = MSG_ENDED, .ended = rank->end});
}

static void on_spool_changed(void *context)
{
    struct rank *rank = context;
    struct ranks *ranks = rank->ranks;
    bool is_full = spool_is_full(&rank->outputs[STREAM_OUT].spool) ||
                   spool_is_full(&rank->outputs[STREAM_ERR].spool);
    if (is_full && !ranks->has_told_of_full_spool) {
        ranks->has_told_of_full_spool = true;
        warning_send(ranks->channel,
                     "ranks have had to wait for rankrun, which was suspended or cut off until "
                     "the room for their output was used up");
    }
    send_end_if_due(rank);
    if (!ranks_have_spooled_output(ranks))
        ranks->spools_emptied(ranks->context);
}

static void on_read(void *context, enum stream stream, struct bytes bytes)
{
    struct rank *rank = context;
    output_tails_add(&rank->tails, stream, bytes, clock_now());
    rank->metrics.progress_reader.training_bar_length = rank->hook.training_bar_length;
    metrics_reader_note_output(rank->ranks->metrics_reader, &rank->metrics, stream, bytes.length);
    fail_on_read(rank->ranks->fail_on, &rank->lines, stream, bytes);
}

static void on_debugger_printed(void *context, const char *text)
{
    struct rank *rank = context;
    rank_output_insert(&rank->outputs[STREAM_OUT], text);
}

static void take_figures(void *context, const char *line)
{
    struct rank *rank = context;
    metrics_reader_take_line(rank->ranks->metrics_reader, &rank->metrics, line);
}

static void read_last_error(struct rank *rank)
{
    struct rank_hook *hook = &rank->hook;
    millis error_time = rank->tails.streams[STREAM_ERR].written;
    (rank->end.wait_status ? rank_hook_drain : rank_hook_note_stop)(hook);
    rank->end.last_error = last_error_read(&(struct rank_evidence){
        .rank = rank->number,
        .wait_status = (int)rank->end.wait_status,
        .was_forced = rank->end.was_forced,
        .tails = &rank->tails,
        .has_advanced = hook->last_advanced > error_time + PROGRESS_REPORTING_TIME,
        .exception = rank_hook_exception(hook),
        .exception_state = hook->exception_state});
    rank->end.collectives = hook->collectives;
    hook->collectives = (struct collectives){0};
    if (rank->end.collectives.count == 0) {
        collectives_free(&rank->end.collectives);
        rank->end.collectives = printed_collective_read(&rank->end.last_error);
    }
    rank_hook_free(hook);
}

static void on_rank_ended(void *context)
{
    struct rank *rank = context;
    struct ranks *ranks = rank->ranks;
    int wait_status = rank->request.child.wait_status;
    ranks->alive--;
    /* A neighbour's exception may have caused this end, so the controller must hear of it first. */
    for (size_t i = 0; wait_status && !ranks->any_failed && i < ranks->count; i++)
        rank_hook_drain(&ranks->items[i]->hook);
    ranks->any_failed = ranks->any_failed || wait_status != 0;
    for (size_t stream = 0; stream < STREAM_COUNT; stream++)
        rank_output_drain(&rank->outputs[stream]);
    metrics_reader_finish(ranks->metrics_reader, &rank->metrics);
    fail_on_finish(ranks->fail_on, &rank->lines);
    rank->end = (struct ended){.rank = rank->number,
                               .peak_mb = (uint32_t)(rank->request.child.peak_memory / 1000000),
                               .wait_status = (uint32_t)wait_status,
                               .was_asked = rank->was_asked,
                               .was_forced = rank->was_asked && ranks->forced};
    host_watch_explain_end(ranks->host_watch, &rank->end);
    read_last_error(rank);
    rank->has_unsent_end = true;
    send_end_if_due(rank);
}

static int open_input(struct ranks *ranks, bool gets_input)
{
    int ends[2];
    if (!gets_input)
        return open("/dev/null", O_RDONLY | O_CLOEXEC);
    if (pipe2(ends, O_CLOEXEC) < 0)
        return -1;
    rank_stdin_open(&ranks->input, ends);
    return ends[0];
}

/* Fills `fds` with the rank's ends of its three streams. */
static int open_streams(struct ranks *ranks, struct rank *rank, const struct start *start, int *fds)
{
    for (uint32_t stream = 0; stream < STREAM_COUNT; stream++) {
        int ends[2];
        if (pipe2(ends, O_CLOEXEC) < 0)
            return -1;
        struct rank_output *output = &rank->outputs[stream];
        *output = (struct rank_output){.channel = ranks->channel,
                                       .rank = rank->number,
                                       .stream = stream,
                                       .credit = start->credit,
                                       .spool_changed = on_spool_changed,
                                       .read = on_read,
                                       .owner = rank,
                                       .may_spool = ranks->may_spool};
        rank_output_open(output, ends[0]);
        fds[STDOUT_FILENO + stream] = ends[1];
    }
    fds[STDIN_FILENO] = open_input(ranks, start->gets_input);
    return fds[STDIN_FILENO] < 0 ? -1 : 0;
}

static void settle(struct spawn_request *request, struct spawn_result result)
{
    struct rank *rank = (struct rank *)request;
    struct ranks *ranks = rank->ranks;
    spawn_request_release(request);
    if (request->child.pid) {
        ranks->alive++;
        rank_hook_attach(&rank->hook, ranks->hook_server, rank->number, request->child.pid);
        rank->hook.printed = on_debugger_printed;
        rank->hook.take_figures = take_figures;
        rank->hook.owner = rank;
        if (rank->is_owed_usr1)
            kill(request->child.pid, SIGUSR1);
        if (rank->is_owed_usr2)
            kill(request->child.pid, SIGUSR2);
        return;
    }
    struct ended ended = {.rank = rank->number,
                          .wait_status = (uint32_t)result.wait_status,
                          .was_asked = rank->was_asked,
                          .start_error = str_copy_or_null(result.start_error)};
    ranks->any_failed = true;
    channel_send(ranks->channel, &(struct message){.type = MSG_ENDED, .ended = ended});
    free(ended.start_error);
}

/* The file lives in the agent's memory, so it needs no disk and no cleaning up. From a container's
 * user namespace the agent's descriptors cannot be seen, so there the rank gets its own. */
static void offer_hcl_config(struct ranks *ranks, bool is_contained, struct start *start,
                             struct pmi_fds *pmi)
{
    if (ranks->hcl_fd < 0) {
        ranks->hcl_fd = fd_create_memory_file("hcl_config.json");
        fd_write_all(ranks->hcl_fd, start->hcl_config, strlen(start->hcl_config));
    }
    int own = is_contained && pmi->count < COUNT_OF(pmi->items)
                  ? fcntl(ranks->hcl_fd, F_DUPFD_CLOEXEC, 0)
                  : -1;
    if (own < 0) {
        strv_printf(&start->env, "HCL_CONFIG_PATH=/proc/%d/fd/%d", getpid(), ranks->hcl_fd);
    } else {
        pmi->items[pmi->count++] = own;
        strv_printf(&start->env, "HCL_CONFIG_PATH=/proc/self/fd/%d", own);
    }
}

static void force_into_container(const char *prefix, struct strv *env)
{
    struct strv forced = {0};
    container_force_variables(prefix, env, &forced);
    strv_add_all(env, &forced);
    strv_free(&forced);
}

void ranks_start(struct ranks *ranks, const struct exec_env *exec_env, struct start *start,
                 struct pmi_fds pmi)
{
    struct rank *rank = mem_array(1, sizeof *rank);
    rank->number = start->rank;
    rank->ranks = ranks;
    rank->metrics.rank = rank->lines.rank = start->rank;
    rank->metrics.tails = &rank->tails;
    rank->window = start->credit;
    ranks->items = mem_grow(ranks->items, ranks->count, sizeof(struct rank *));
    ranks->items[ranks->count++] = rank;

    if (!ranks->host_watch) {
        ranks->host_watch = host_watch_create(ranks->channel, exec_env);
        ranks->fail_on = fail_on_create(ranks->channel, &exec_env->config->fail_on);
    }
    if (start->hcl_config)
        offer_hcl_config(ranks, exec_env->container_prefix != NULL, start, &pmi);
    if (exec_env->container_prefix)
        force_into_container(exec_env->container_prefix, &start->env);
    struct spawn_request *request = &rank->request;
    *request = (struct spawn_request){.exec_env = exec_env,
                                      .hook_server = ranks->hook_server,
                                      .start = *start,
                                      .fds = {-1, -1, -1},
                                      .pmi = pmi,
                                      .child_ended = on_rank_ended,
                                      .is_pending = true,
                                      .settle = settle};
    *start = (struct start){0};
    if (open_streams(ranks, rank, &request->start, request->fds) < 0)
        spawn_request_fail(request, errno);
    else if (exec_env->config->preload.count)
        fork_servers_take(ranks->servers, request);
    else
        spawn_request_start_plainly(request);
}

static void settle_preloading(struct spawn_request *request, struct spawn_result result)
{
    (void)result; /* a rank that is given to this host would meet the same fault, and show it */
    spawn_request_release(request);
}

void ranks_preload(struct ranks *ranks, const struct exec_env *exec_env, struct start *start)
{
    if (ranks->preloading.exec_env)
        return;
    if (exec_env->container_prefix)
        force_into_container(exec_env->container_prefix, &start->env);
    ranks->preloading = (struct spawn_request){
        .exec_env = exec_env,
        .hook_server = ranks->hook_server,
        .start = *start,
        .fds = {-1, fd_create_memory_file("stdout"), fd_create_memory_file("stderr")},
        .is_pending = true,
        .settle = settle_preloading};
    *start = (struct start){0};
    fork_servers_take(ranks->servers, &ranks->preloading);
}

static void give_up_pending(struct ranks *ranks)
{
    fork_servers_cancel(ranks->servers);
    if (ranks->preloading.is_pending)
        spawn_request_release(&ranks->preloading);
    for (size_t i = 0; i < ranks->count; i++) {
        struct rank *rank = ranks->items[i];
        if (!rank->request.is_pending)
            continue;
        rank->was_asked = true;
        settle(&rank->request, (struct spawn_result){.wait_status = W_EXITCODE(0, SIGTERM)});
    }
}

void ranks_note_asked(struct ranks *ranks)
{
    give_up_pending(ranks);
    for (size_t i = 0; i < ranks->count && !ranks->asked; i++) {
        struct rank *rank = ranks->items[i];
        /* A rank that is already exiting was not ended by this stop. */
        rank->was_asked = rank->request.child.pid && !process_is_exiting(rank->request.child.pid);
        if (rank->was_asked)
            rank_hook_note_stop(&rank->hook);
        for (size_t stream = 0; stream < STREAM_COUNT; stream++)
            rank_output_grant(&rank->outputs[stream],
                              (int64_t)rank->window * EXTRA_WINDOWS_AT_STOP);
    }
    ranks->asked = true;
}

void ranks_note_forced(struct ranks *ranks)
{
    ranks_note_asked(ranks);
    ranks->forced = true;
}

void ranks_grant(struct ranks *ranks, const struct credit *credit)
{
    for (size_t i = 0; i < ranks->count; i++)
        if (ranks->items[i]->number == credit->rank)
            rank_output_grant(&ranks->items[i]->outputs[credit->stream], credit->amount);
}

void ranks_input(struct ranks *ranks, struct bytes bytes)
{
    rank_stdin_write(&ranks->input, bytes);
}

void ranks_reclaim_input(const struct ranks *ranks)
{
    rank_stdin_reclaim_line(&ranks->input);
}

void ranks_divert_output(struct ranks *ranks, output_fn *divert, void *context)
{
    rank_stdin_close(&ranks->input);
    for (size_t i = 0; i < ranks->count; i++) {
        for (size_t stream = 0; stream < STREAM_COUNT; stream++) {
            struct rank_output *output = &ranks->items[i]->outputs[stream];
            output->divert = divert;
            output->context = context;
            rank_output_cut_spool(output, "rankrun ended before it had taken them");
            rank_output_grant(output, INT64_MAX / 2);
        }
    }
}

void ranks_close_streams(struct ranks *ranks)
{
    rank_stdin_close(&ranks->input);
    for (size_t i = 0; i < ranks->count; i++) {
        for (size_t stream = 0; stream < STREAM_COUNT; stream++) {
            rank_output_drain(&ranks->items[i]->outputs[stream]);
            rank_output_close(&ranks->items[i]->outputs[stream]);
        }
    }
}

void ranks_allow_spooling(struct ranks *ranks, bool may_spool)
{
    for (size_t i = 0; i < ranks->count && may_spool != ranks->may_spool; i++)
        for (size_t stream = 0; stream < STREAM_COUNT; stream++)
            rank_output_allow_spooling(&ranks->items[i]->outputs[stream], may_spool);
    ranks->may_spool = may_spool;
}

bool ranks_have_spooled_output(const struct ranks *ranks)
{
    for (size_t i = 0; i < ranks->count; i++)
        if (has_spooled_output(ranks->items[i]))
            return true;
    return false;
}

void ranks_cut_spools(struct ranks *ranks)
{
    for (size_t i = 0; i < ranks->count; i++)
        for (size_t stream = 0; stream < STREAM_COUNT; stream++)
            rank_output_cut_spool(&ranks->items[i]->outputs[stream],
                                  "the job was stopped before rankrun had room for them");
}

bool ranks_include(const struct ranks *ranks, pid_t pid)
{
    for (size_t i = 0; i < ranks->count; i++)
        if (ranks->items[i]->request.child.pid == pid)
            return true;
    return false;
}

void ranks_list_visible(const struct ranks *ranks, struct numbers *numbers, struct pids *pids)
{
    for (size_t i = 0; i < ranks->count; i++) {
        const struct rank *rank = ranks->items[i];
        pid_t pid = rank->request.is_pending ? fork_servers_stand_in(ranks->servers, &rank->request)
                                             : rank->request.child.pid;
        if (pid) {
            numbers_add(numbers, rank->number);
            pids_add(pids, pid);
        }
    }
}

struct rank_hook *ranks_hook(const struct ranks *ranks, uint32_t number)
{
    size_t index = 0;
    while (ranks->items[index]->number != number)
        index++;
    return &ranks->items[index]->hook;
}

size_t ranks_count(const struct ranks *ranks)
{
    return ranks->count;
}

struct rank_hook *ranks_hook_at(const struct ranks *ranks, size_t index)
{
    return &ranks->items[index]->hook;
}

void ranks_debugger_input(const struct ranks *ranks, const struct debugger_input *input)
{
    for (size_t i = 0; i < ranks->count; i++)
        if (ranks->items[i]->number == input->rank)
            rank_hook_type(&ranks->items[i]->hook, input->line);
}

millis ranks_last_progress(const struct ranks *ranks)
{
    millis last = metrics_reader_last_progress(ranks->metrics_reader);
    for (size_t i = 0; i < ranks->count; i++)
        last = max_millis(last, ranks->items[i]->hook.last_advanced);
    return last;
}

bool ranks_report_collectives(const struct ranks *ranks)
{
    for (size_t i = 0; i < ranks->count; i++)
        if (ranks->items[i]->hook.last_advanced)
            return true;
    return false;
}

size_t ranks_alive(const struct ranks *ranks)
{
    return ranks->alive;
}

bool ranks_all_succeeded(const struct ranks *ranks)
{
    return ranks->count > 0 && ranks->alive == 0 && !ranks->any_failed;
}

void ranks_keep_user_signal(struct ranks *ranks, int number)
{
    for (size_t i = 0; i < ranks->count; i++) {
        struct rank *rank = ranks->items[i];
        rank->is_owed_usr1 |= rank->request.is_pending && number == SIGUSR1;
        rank->is_owed_usr2 |= rank->request.is_pending && number == SIGUSR2;
    }
}

void ranks_list_alive(const struct ranks *ranks, struct pids *pids)
{
    for (size_t i = 0; i < ranks->count; i++)
        if (ranks->items[i]->request.child.pid)
            pids_add(pids, ranks->items[i]->request.child.pid);
}
