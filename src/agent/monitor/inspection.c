#include "agent/monitor/inspection.h"

#include "agent/monitor/pyspy.h"
#include "agent/monitor/ras_client.h"
#include "base/json.h"
#include "base/text.h"
#include "diagnose/stacks.h"

#include <stdlib.h>
#include <unistd.h>

#define SAMPLING_TIME ((millis)200)
/* The steps of an inspection follow each other. Reading a full Flight Recorder takes a fifth of a
 * second. */
#define HOOK_TIME ((millis)1000)
#define DUMPING_TIME ((millis)300)
#define PYSPY_TIMEOUT (7 * SECOND)
#define RAS_INTERVAL (8 * SECOND)

enum { LONGEST_MESSAGE = 300 };

struct inspected_rank {
    pid_t root;
    struct proc_info main; /* the Python with the hook, its first Python, or else its first program
                              that is no shell */
    bool is_python;
    unsigned long long cpu_ticks;
    unsigned long long resident_pages;
    struct pyspy pyspy;
    struct rank_hook *hook; /* NULL unless it has been asked */
};

struct inspection {
    struct channel *channel;
    struct ranks *ranks;
    struct event *timer;
    struct inspect request;
    struct inspected result;
    struct inspected_rank *ranks_seen; /* one for each view; NULL unless it is under way */
    millis began;
    enum { STEP_SAMPLING, STEP_AWAITING_HOOKS, STEP_AWAITING_DUMPS, STEP_AWAITING_PYSPY } step;
    const struct exec_env *exec_env;
    struct ras_client ras;
    struct event *ras_timer;
    uint64_t ras_count; /* of collectives, in the latest answer */
};

static struct inspected_rank examine(pid_t root, pid_t hooked, const struct proc_tree *tree)
{
    struct inspected_rank rank = {.root = root};
    struct pids own = {0};
    bool is_shell = true;
    for (const struct proc_info *member = tree->members; member < tree->members + tree->count;
         member++) {
        if (member->pid != root && !pids_contain(&own, member->parent))
            continue;
        pids_add(&own, member->pid);
        rank.cpu_ticks += member->cpu_ticks;
        rank.resident_pages += member->resident_pages;
        if (member->pid == hooked ||
            (!rank.is_python && (is_shell || process_is_python(member->pid)))) {
            rank.main = *member;
            rank.is_python = member->pid == hooked || process_is_python(member->pid);
            is_shell = process_is_shell(member->pid);
        }
    }
    pids_free(&own);
    return rank;
}

void inspection_cancel(struct inspection *inspection)
{
    for (size_t i = 0; i < inspection->result.count; i++) {
        pyspy_give_up(&inspection->ranks_seen[i].pyspy);
        if (inspection->ranks_seen[i].hook)
            rank_hook_forget_request(inspection->ranks_seen[i].hook);
        rank_view_free(&inspection->result.views[i]);
    }
    free(inspection->result.views);
    free(inspection->ranks_seen);
    inspection->result = (struct inspected){0};
    inspection->ranks_seen = NULL;
    event_del(inspection->timer);
}

static void take_from_hook(struct rank_hook *hook, struct rank_view *view)
{
    const json_t *chain = rank_hook_exception(hook);
    if (view->frames.count == 0)
        strv_add_all(&view->frames, &hook->frames);
    if (view->frames.count == 0 && hook->dump.length)
        stacks_read_faulthandler(buffer_text(&hook->dump), &view->frames);
    if (view->frames.count || hook->has_answered)
        str_replace(&view->lack, NULL);
    const json_t *raised = json_array_get(chain, json_array_size(chain) - 1);
    if (raised) {
        const char *message = json_text_at(raised, "message");
        struct buffer text = {0};
        buffer_printf(&text, "%.100s%s", json_text_at(raised, "type"), *message ? ": " : "");
        text_add_printable(&text, message, min_size(strcspn(message, "\n"), LONGEST_MESSAGE));
        view->exception = buffer_take(&text);
    }
    view->collectives = collectives_copy(&hook->collectives);
}

static void answer(struct inspection *inspection)
{
    for (size_t i = 0; i < inspection->result.count; i++) {
        pyspy_give_up(&inspection->ranks_seen[i].pyspy);
        if (inspection->ranks_seen[i].hook)
            take_from_hook(inspection->ranks_seen[i].hook, &inspection->result.views[i]);
    }
    if (inspection->request.depth != INSPECT_USAGE)
        inspection->result.ras_suspect = inspection->ras.status.suspect;
    channel_send(inspection->channel,
                 &(struct message){.type = MSG_INSPECTED, .inspected = inspection->result});
    inspection_cancel(inspection);
}

/* A hook whose rank has ended meanwhile has no root. */
static bool is_hook_awaited(const struct inspected_rank *rank)
{
    return rank->hook && rank->hook->root && !rank->hook->has_answered && rank->main.state != 'T';
}

static void answer_if_complete(void *context)
{
    struct inspection *inspection = context;
    bool is_complete = inspection->ranks_seen && inspection->step != STEP_SAMPLING &&
                       (!inspection->ras.stream || inspection->request.depth == INSPECT_USAGE);
    for (size_t i = 0; is_complete && i < inspection->result.count; i++)
        is_complete = !inspection->ranks_seen[i].pyspy.child.pid &&
                      (inspection->step == STEP_AWAITING_PYSPY ||
                       !is_hook_awaited(&inspection->ranks_seen[i]));
    if (is_complete)
        answer(inspection);
}

static void sample_cpu(struct inspection *inspection)
{
    struct proc_tree tree = {0};
    proc_tree_scan(&tree);
    double ticks =
        (double)(clock_now() - inspection->began) / SECOND * (double)sysconf(_SC_CLK_TCK);
    for (size_t i = 0; i < inspection->result.count; i++) {
        unsigned long long before = inspection->ranks_seen[i].cpu_ticks;
        unsigned long long after = examine(inspection->ranks_seen[i].root, 0, &tree).cpu_ticks;
        inspection->result.views[i].cpu_percent =
            after > before ? (uint32_t)(100 * (double)(after - before) / ticks) : 0;
    }
    proc_tree_free(&tree);
}

static void start_pyspy(struct inspection *inspection, size_t index)
{
    struct inspected_rank *rank = &inspection->ranks_seen[index];
    pyspy_start(&rank->pyspy, inspection->exec_env, rank->main.pid,
                &inspection->result.views[index], answer_if_complete, inspection);
}

/* The hook cannot answer while compiled code holds the GIL. */
static void read_stacks_from_outside(struct inspection *inspection)
{
    sample_cpu(inspection);
    for (size_t i = 0; i < inspection->result.count; i++) {
        const struct inspected_rank *rank = &inspection->ranks_seen[i];
        if (!is_hook_awaited(rank))
            continue;
        start_pyspy(inspection, i);
        bool is_idle = inspection->result.views[i].cpu_percent == 0;
        if (is_idle || inspection->request.depth == INSPECT_HANG)
            rank_hook_force_dump(rank->hook);
    }
}

static void on_timer(EVENT_ARGS)
{
    static const millis lengths[] = {SAMPLING_TIME, HOOK_TIME, DUMPING_TIME, PYSPY_TIMEOUT};
    struct inspection *inspection = context;
    if (inspection->step == STEP_AWAITING_PYSPY) {
        answer(inspection);
        return;
    }
    if (inspection->step == STEP_SAMPLING)
        sample_cpu(inspection);
    else if (inspection->step == STEP_AWAITING_HOOKS)
        read_stacks_from_outside(inspection);
    timer_start(inspection->timer, lengths[++inspection->step]);
    answer_if_complete(inspection);
}

static void ask_for_stack(struct inspection *inspection, size_t index)
{
    struct inspected_rank *rank = &inspection->ranks_seen[index];
    struct rank_hook *hook = ranks_hook(inspection->ranks, inspection->result.views[index].rank);
    rank->hook = rank_hook_ask(hook, answer_if_complete, inspection) ? hook : NULL;
    if (rank->is_python && !is_hook_awaited(rank))
        start_pyspy(inspection, index);
}

void inspection_begin(struct inspection *inspection, const struct exec_env *exec_env,
                      struct inspect request)
{
    struct pids alive = {0};
    struct numbers numbers = {0};
    struct proc_tree tree = {0};
    inspection_cancel(inspection);
    ranks_list_visible(inspection->ranks, &numbers, &alive);
    proc_tree_scan(&tree);
    inspection->request = request;
    inspection->began = clock_now();
    inspection->step = STEP_SAMPLING;
    inspection->exec_env = exec_env;
    inspection->ranks_seen = mem_array(alive.count, sizeof *inspection->ranks_seen);
    inspection->result =
        (struct inspected){.id = request.id,
                           .views = mem_array(alive.count, sizeof(struct rank_view)),
                           .count = alive.count};
    for (size_t i = 0; i < alive.count; i++) {
        struct inspected_rank *rank = &inspection->ranks_seen[i];
        *rank = examine(alive.items[i],
                        rank_hook_process(ranks_hook(inspection->ranks, numbers.items[i])), &tree);
        inspection->result.views[i] =
            (struct rank_view){.rank = numbers.items[i],
                               .pid = (uint32_t)rank->main.pid,
                               .state = (uint32_t)rank->main.state,
                               .memory_mb = (uint32_t)(rank->resident_pages *
                                                       (unsigned long long)getpagesize() / 1000000),
                               .program = str_copy(rank->main.name)};
        if (request.depth != INSPECT_USAGE)
            ask_for_stack(inspection, i);
    }
    if (request.depth != INSPECT_USAGE && exec_env->config->holds_master)
        ras_client_ask(&inspection->ras, &exec_env->env);
    timer_start(inspection->timer, SAMPLING_TIME);
    proc_tree_free(&tree);
    pids_free(&alive);
    numbers_free(&numbers);
}

static void on_ras_answered(void *context)
{
    struct inspection *inspection = context;
    uint64_t count = inspection->ras.status.collective_count;
    if (count && count != inspection->ras_count && timer_is_running(inspection->ras_timer))
        channel_send(inspection->channel, &(struct message){.type = MSG_COLLECTIVES_ADVANCED});
    inspection->ras_count = count ? count : inspection->ras_count;
    answer_if_complete(inspection);
}

/* Each question to the port reaches every rank. So the polling ends once the hook counts
 * collectives. */
static void on_ras_due(EVENT_ARGS)
{
    struct inspection *inspection = context;
    if (ranks_report_collectives(inspection->ranks))
        return;
    ras_client_ask(&inspection->ras, &inspection->exec_env->env);
    inspection_schedule_ras_poll(inspection, inspection->exec_env);
}

void inspection_schedule_ras_poll(struct inspection *inspection, const struct exec_env *exec_env)
{
    millis interval = exec_env->config->progress_interval;
    inspection->exec_env = exec_env;
    if (exec_env->config->holds_master)
        timer_start(inspection->ras_timer,
                    interval ? min_millis(interval, RAS_INTERVAL) : RAS_INTERVAL);
}

struct inspection *inspection_create(struct channel *channel, struct ranks *ranks)
{
    struct inspection *inspection = mem_array(1, sizeof *inspection);
    *inspection = (struct inspection){.channel = channel,
                                      .ranks = ranks,
                                      .timer = loop_timer(on_timer, inspection),
                                      .ras = {.done = on_ras_answered, .context = inspection},
                                      .ras_timer = loop_timer(on_ras_due, inspection)};
    return inspection;
}

void inspection_destroy(struct inspection *inspection)
{
    inspection_cancel(inspection);
    event_release(&inspection->timer);
    event_release(&inspection->ras_timer);
    ras_client_cancel(&inspection->ras);
    free(inspection);
}
