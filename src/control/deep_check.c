#include "control/deep_check.h"

#include "base/statistics.h"
#include "base/text.h"
#include "plan/device_env.h"
#include "plan/training_device.h"

#include <stdlib.h>

#define ANSWER_MARK "rankrun-deep-check "
/* The script gives up on a partner sooner. */
#define TASK_TIMEOUT (10 * SECOND)
/* In seconds. Hosts on one machine would slow each other, so they take turns within this time. */
#define TESTING_TIME 12.0
#define LONGEST_TURN 0.06
enum { ROUNDS = 2, RETESTS = 8, PRODUCTS = 20, TURNS_OF_ALL_REDUCE = 6, LONGEST_ANSWER = 4096 };

static const char script[] = {
#include "deep_check_script.inc"
    0};

/* SIGUSR1 and SIGUSR2 are meant for ranks. A check that died of one would condemn its host. */
static const char starter[] =
    "trap '' USR1 USR2; python=$(command -v \"$1\" || command -v python3 || command -v python)"
    " || { echo " ANSWER_MARK "unable it has no Python; exit; }; "
    "shift; exec \"$python\" -c \"$@\"";

struct task {
    uint32_t hosts[2]; /* the same one twice for a product */
    unsigned awaited;  /* answers; 0 until the task has started */
    bool has_started;
    double rate;
    bool has_failed;
};

struct tester {
    struct deep_check *check;
    char *address;
    struct strv arguments; /* of the script */
    enum device_kind kind;
    struct buffer heard;
    char *port;
    char *machine;
    char *obstacle;
    struct tester *first_on_machine;
    bool is_machine_busy; /* kept only in `first_on_machine` */
    bool is_awaited;
    double products[PRODUCTS];
    size_t product_count;
    struct task *task;
    struct event *timer;
};

struct deep_check {
    const struct run_spec *spec;
    struct hosts hosts; /* owns its array, and borrows each host's texts */
    struct tester *testers;
    struct tested_host *results;
    struct remote_exec remote;
    enum { STAGE_CONNECTING, STAGE_TESTING, STAGE_CLOSING } stage;
    size_t awaited_count;
    unsigned round;
    struct task *tasks;
    size_t task_count;
    double turn;
    bool has_news; /* a host has answered, so another task may be able to start */
};

static void note_plan(struct tester *tester, const struct plan *plan, uint32_t host)
{
    const struct network *network = plan->input.network;
    const char *interface = network->interfaces.items[host];
    tester->address = str_copy(network->addresses.items[host]);
    tester->kind = training_device_kind(plan, host);
    bool may_use_gpus = tester->kind == DEVICE_CUDA || tester->kind == DEVICE_ROCM;
    strv_add(&tester->arguments, may_use_gpus ? "auto" : "cpu");
    device_env_add_of_host(plan, host, &tester->arguments);
    const char *yields = plan->input.job->iface ? "" : "?";
    if (*interface)
        strv_printf(&tester->arguments, "GLOO_SOCKET_IFNAME%s=%s", yields, interface);
    if (*interface && network->steer_nccl)
        strv_printf(&tester->arguments, "NCCL_SOCKET_IFNAME%s==%s", yields,
                    network_nccl_interfaces(network, host));
}

static void on_overdue(EVENT_ARGS);

struct deep_check *deep_check_create(const struct run_spec *spec, const struct plan *plan)
{
    size_t count = plan->input.hosts->count;
    struct deep_check *check = mem_array(1, sizeof *check);
    *check = (struct deep_check){.spec = spec,
                                 .hosts = {mem_array(count, sizeof(struct host)), count, 0, {0}},
                                 .testers = mem_array(count, sizeof *check->testers),
                                 .results = mem_array(count, sizeof *check->results)};
    memcpy(check->hosts.items, plan->input.hosts->items, count * sizeof(struct host));
    for (uint32_t i = 0; i < count; i++) {
        check->testers[i] =
            (struct tester){.check = check, .timer = loop_timer(on_overdue, &check->testers[i])};
        note_plan(&check->testers[i], plan, i);
    }
    return check;
}

static size_t index_of(const struct tester *tester)
{
    return (size_t)(tester - tester->check->testers);
}

static struct tested_host *result_of(const struct tester *tester)
{
    return &tester->check->results[index_of(tester)];
}

static void await(struct tester *tester, millis timeout)
{
    tester->is_awaited = true;
    tester->check->awaited_count++;
    timer_start(tester->timer, timeout);
}

static void end_task(struct deep_check *check, const struct task *task)
{
    for (size_t i = 0; i < COUNT_OF(task->hosts); i++) {
        struct tested_host *result = &check->results[task->hosts[i]];
        check->testers[task->hosts[i]].first_on_machine->is_machine_busy = false;
        if (task->hosts[0] != task->hosts[1] && !task->has_failed)
            result->reduce_rate = max_real(result->reduce_rate, task->rate);
    }
}

static void stop_awaiting(struct tester *tester)
{
    struct task *task = tester->task;
    tester->check->awaited_count -= tester->is_awaited;
    tester->check->has_news = true;
    tester->is_awaited = false;
    tester->task = NULL;
    event_del(tester->timer);
    if (task && --task->awaited == 0)
        end_task(tester->check, task);
}

/* A failure in a pair may be the partner's fault. */
static void note_error(struct tester *tester, const char *text)
{
    struct task *task = tester->task;
    bool is_in_pair = task && task->hosts[0] != task->hosts[1];
    if (task)
        task->has_failed = true;
    str_replace(is_in_pair ? &result_of(tester)->reduce_error : &result_of(tester)->error,
                str_copy(text));
}

static void note_rate(struct tester *tester, const char *words)
{
    struct task *task = tester->task;
    struct tested_host *result = result_of(tester);
    char *device = NULL;
    double rate = strtod(words, &device);
    task->rate = task->rate > 0 ? min_real(task->rate, rate) : rate;
    if (task->hosts[0] == task->hosts[1]) {
        tester->products[tester->product_count++] = rate;
        result->product_rate = statistics_median(tester->products, tester->product_count);
        str_replace(&result->slowest_device, text_trimmed(device));
    }
}

static void note_readiness(struct tester *tester, const char *text)
{
    struct strv words = {0};
    strv_add_words(&words, text);
    if (words.count > 2 && !tester->port) {
        tester->port = str_copy(words.items[0]);
        tester->machine = str_copy(words.items[1]);
        result_of(tester)->model = strv_join(&(struct strv){words.items + 2, words.count - 2}, " ");
        result_of(tester)->takes_part = true;
    }
    strv_free(&words);
}

static void note_obstacle(struct tester *tester, const char *text)
{
    str_replace(&tester->obstacle, str_copy(text));
    result_of(tester)->takes_part = false;
    if (tester->task)
        tester->task->has_failed = true;
}

static void take_answer(struct tester *tester, const char *answer)
{
    const char *rest = answer + strcspn(answer, " ");
    rest += *rest == ' ';
    if (text_starts_with(answer, "ready "))
        note_readiness(tester, rest);
    else if (text_starts_with(answer, "unable "))
        note_obstacle(tester, rest);
    else if (text_starts_with(answer, "done ") && tester->task)
        note_rate(tester, rest);
    else
        note_error(tester, rest);
    stop_awaiting(tester);
}

/* Libraries print lines of their own. */
static void on_heard(void *context, struct bytes bytes)
{
    struct tester *tester = context;
    struct buffer *heard = &tester->heard;
    buffer_add(heard, bytes.data, bytes.length);
    remote_exec_grant(&tester->check->remote, index_of(tester), (uint32_t)bytes.length);
    for (char *end; heard->length && (end = memchr(heard->data, '\n', heard->length));
         buffer_drop_front(heard, (size_t)(end - heard->data) + 1)) {
        *end = '\0';
        if (tester->is_awaited && text_starts_with(heard->data, ANSWER_MARK))
            take_answer(tester, heard->data + strlen(ANSWER_MARK));
    }
    if (heard->length > LONGEST_ANSWER)
        heard->length = 0;
}

/* Takes over the text. A host that was slow to import PyTorch has shown no fault. */
static void drop_out(struct tester *tester, char *why)
{
    if (tester->port && !tester->check->remote.targets[index_of(tester)].problem)
        note_error(tester, why);
    else if (!tester->obstacle && !result_of(tester)->error)
        tester->obstacle = str_copy(why);
    if (tester->task)
        tester->task->has_failed = true;
    result_of(tester)->takes_part = false;
    stop_awaiting(tester);
    free(why);
}

static void on_overdue(EVENT_ARGS)
{
    struct tester *tester = context;
    drop_out(tester, str_copy(tester->port ? "it hangs"
                                           : "PyTorch was not imported within --start-timeout"));
}

static void on_script_ended(void *context)
{
    struct tester *tester = context;
    const struct exec_target *target = &tester->check->remote.targets[index_of(tester)];
    if (tester->check->stage == STAGE_CLOSING || tester->check->remote.stop_signal)
        return;
    char *said = text_ending(&target->output[STREAM_ERR], 1);
    drop_out(tester, str_format("its Python has ended%s%.400s", *said ? ": " : "", said));
    free(said);
}

void deep_check_begin(struct deep_check *check, struct agent_pool *pool)
{
    struct remote_exec_setting setting = remote_exec_setting_of(check->spec, true);
    setting.hosts = &check->hosts;
    remote_exec_begin(&check->remote, pool, setting);
}

static void start_script(struct tester *tester)
{
    struct deep_check *check = tester->check;
    size_t host = index_of(tester);
    struct strv argv =
        remote_exec_enter_as_rank(&check->remote.targets[host].facts, tester->kind, starter);
    strv_add(&argv, script);
    strv_add_all(&argv, &tester->arguments);
    remote_exec_start(&check->remote, host, &argv,
                      &(struct exec_io){on_heard, NULL, on_script_ended, tester});
    await(tester, check->spec->job->start_timeout);
    strv_free(&argv);
}

/* Returns the most hosts that any machine has. */
static size_t group_by_machine(struct deep_check *check)
{
    json_t *firsts = json_object();
    size_t *counts = mem_array(check->hosts.count, sizeof *counts);
    size_t most = 1;
    for (size_t i = 0; i < check->hosts.count; i++) {
        const char *machine = check->testers[i].machine;
        if (!machine)
            continue;
        if (!json_object_get(firsts, machine))
            json_object_set_new_nocheck(firsts, machine, json_integer((json_int_t)i));
        size_t first = (size_t)json_integer_value(json_object_get(firsts, machine));
        check->testers[i].first_on_machine = &check->testers[first];
        most = max_size(most, ++counts[first]);
    }
    free(counts);
    json_decref(firsts);
    return most;
}

static void add_task(struct deep_check *check, uint32_t host, uint32_t partner)
{
    check->tasks = mem_grow(check->tasks, check->task_count, sizeof *check->tasks);
    check->tasks[check->task_count++] = (struct task){.hosts = {host, partner}};
}

/* The median of many short products counts, so that a passing disturbance blames no host. The
 * products come first, as an all-reduce that hangs may leave a sound host's GPU blocked. */
static void plan_round(struct deep_check *check)
{
    struct numbers pairs = {0};
    size_t turns = (PRODUCTS + (ROUNDS * TURNS_OF_ALL_REDUCE)) * group_by_machine(check);
    check->turn = min_real(TESTING_TIME / (double)turns, LONGEST_TURN);
    free(check->tasks);
    check->tasks = NULL;
    check->task_count = 0;
    check->round++;
    for (int i = 0; i < PRODUCTS && check->round == 1; i++)
        for (uint32_t host = 0; host < check->hosts.count; host++)
            add_task(check, host, host);
    if (check->round <= ROUNDS)
        pair_rounds_choose(check->results, check->hosts.count, &pairs);
    else
        pair_rounds_choose_retests(check->results, check->hosts.count, &pairs);
    for (size_t i = 0; i < pairs.count; i += 2)
        add_task(check, pairs.items[i], pairs.items[i + 1]);
    numbers_free(&pairs);
}

static void start_task(struct deep_check *check, struct task *task)
{
    const struct tester *first = &check->testers[task->hosts[0]];
    task->has_started = true;
    task->awaited = task->hosts[0] == task->hosts[1] ? 1 : 2;
    for (unsigned rank = 0; rank < task->awaited; rank++) {
        struct tester *tester = &check->testers[task->hosts[rank]];
        char *line = task->awaited == 1
                         ? str_format("product %.3f\n", check->turn)
                         : str_format("all-reduce %.3f %u-%td %u %s %s\n",
                                      (double)TURNS_OF_ALL_REDUCE * check->turn, check->round,
                                      task - check->tasks, rank, first->address, first->port);
        remote_exec_send_input(&check->remote, index_of(tester),
                               (struct bytes){line, strlen(line)});
        tester->task = task;
        tester->first_on_machine->is_machine_busy = true;
        await(tester, TASK_TIMEOUT);
        free(line);
    }
}

static bool is_fit(const struct deep_check *check, uint32_t host)
{
    return check->results[host].takes_part && !check->results[host].error;
}

static void start_tasks(struct deep_check *check)
{
    for (struct task *task = check->tasks; task < check->tasks + check->task_count; task++)
        if (!task->has_started && is_fit(check, task->hosts[0]) && is_fit(check, task->hosts[1]) &&
            !check->testers[task->hosts[0]].first_on_machine->is_machine_busy &&
            !check->testers[task->hosts[1]].first_on_machine->is_machine_busy)
            start_task(check, task);
}

bool deep_check_advance(struct deep_check *check)
{
    if (check->remote.stop_signal)
        deep_check_cancel(check);
    if (check->stage == STAGE_CONNECTING && check->remote.busy_count == 0) {
        event_del(check->remote.timer);
        for (size_t i = 0; i < check->hosts.count; i++)
            if (remote_exec_can_use(&check->remote, i))
                start_script(&check->testers[i]);
        check->stage = STAGE_TESTING;
    }
    if (check->stage == STAGE_TESTING && check->has_news)
        start_tasks(check);
    check->has_news = false;
    while (check->stage == STAGE_TESTING && check->awaited_count == 0 &&
           check->round < ROUNDS + RETESTS) {
        plan_round(check);
        start_tasks(check);
    }
    if (check->stage == STAGE_TESTING && check->awaited_count == 0)
        check->stage = STAGE_CLOSING;
    return check->stage == STAGE_CLOSING && remote_exec_advance_dismissal(&check->remote);
}

void deep_check_cancel(struct deep_check *check)
{
    check->stage = STAGE_CLOSING;
}

void deep_check_destroy(struct deep_check *check)
{
    if (!check)
        return;
    deep_check_cancel(check);
    remote_exec_release(&check->remote);
    for (struct tester *tester = check->testers; tester < check->testers + check->hosts.count;
         tester++) {
        tested_host_free(result_of(tester));
        free(tester->address);
        strv_free(&tester->arguments);
        buffer_free(&tester->heard);
        free(tester->port);
        free(tester->machine);
        free(tester->obstacle);
        event_release(&tester->timer);
    }
    free(check->tasks);
    free(check->results);
    free(check->testers);
    free(check->hosts.items);
    free(check);
}

const struct hosts *deep_check_hosts(const struct deep_check *check)
{
    return &check->hosts;
}

struct pair_verdicts deep_check_judge(const struct deep_check *check)
{
    return pair_rounds_judge(check->results, check->hosts.count);
}

const char **deep_check_obstacles(const struct deep_check *check)
{
    const char **obstacles = remote_exec_problems(&check->remote);
    for (size_t i = 0; i < check->hosts.count; i++)
        obstacles[i] = obstacles[i] ? obstacles[i] : check->testers[i].obstacle;
    return obstacles;
}

int deep_check_stop_signal(const struct deep_check *check)
{
    return check->remote.stop_signal;
}
