#include "agent/ranks/teardown.h"

#include "agent/ranks/signal_routing.h"

#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

/* A tee or gzip that a finished rank was feeding needs a moment to finish by itself. */
#define LINGER ((millis)200)
/* The grace period is for saving work. Daemons, and what a finished job left, get only this. */
#define STRAY_GRACE (2 * SECOND)
/* For the runtime to remove a container, once nothing but its holder is left. */
#define CONTAINER_REMOVAL (5 * SECOND)
#define LONGEST_KILLING (8 * SECOND)
#define CHECK_INTERVAL ((millis)100)
enum { MOST_SURVIVORS_NAMED = 8 };

struct teardown {
    enum { NOT_BEGUN, ASKING, KILLING, REMOVING_CONTAINER, DONE } stage;
    struct ranks *ranks;
    struct container_holder *holder;
    struct event *timer;
    teardown_done_fn *done;
    void *context;
    struct pids sessions; /* of the ranks that were interrupted */
    struct pids told;
    size_t leftovers;
    millis leave_alone_until;
    millis deadline;
};

static char *name_survivors(void)
{
    struct proc_tree tree = {0};
    struct buffer names = {0};
    proc_tree_scan(&tree);
    for (size_t i = 0; i < min_size(tree.count, MOST_SURVIVORS_NAMED); i++)
        buffer_printf(&names, "%s%s (pid %d, state %c)", i ? ", " : "", tree.members[i].name,
                      tree.members[i].pid, tree.members[i].state);
    if (tree.count > MOST_SURVIVORS_NAMED)
        buffer_printf(&names, " and %zu more", tree.count - MOST_SURVIVORS_NAMED);
    proc_tree_free(&tree);
    return names.length ? buffer_take(&names) : NULL;
}

static void finish(struct teardown *teardown, char *survivors)
{
    teardown->stage = DONE;
    event_del(teardown->timer);
    teardown->done(teardown->context, teardown->leftovers, survivors);
    free(survivors);
}

/* Once the ranks are gone, what they started becomes our child and is asked in its turn. */
static void ask_leftovers(struct teardown *teardown)
{
    struct proc_tree tree = {0};
    struct pids orphans = {0};
    bool may_be_saving = false;
    proc_tree_scan(&tree);
    for (size_t i = 0; i < tree.count; i++) {
        const struct proc_info *member = &tree.members[i];
        may_be_saving = may_be_saving || pids_contain(&teardown->sessions, member->session);
        if (pids_contain(&teardown->holder->processes, member->pid))
            continue;
        if (member->parent == getpid() && !pids_contain(&teardown->told, member->pid))
            pids_add(&orphans, member->pid);
    }
    teardown->leftovers += orphans.count;
    deliver_stop(&orphans, SIGTERM, &teardown->told);
    if (!may_be_saving)
        teardown->deadline = min_millis(teardown->deadline, clock_now() + STRAY_GRACE);
    pids_free(&orphans);
    proc_tree_free(&tree);
}

static void begin_killing(struct teardown *teardown)
{
    teardown->stage = KILLING;
    teardown->deadline = clock_now() + LONGEST_KILLING;
    ranks_note_forced(teardown->ranks);
}

/* The container goes last, and by itself, since a runtime that is killed removes nothing. */
static void clear_container(struct teardown *teardown)
{
    struct proc_tree tree = {0};
    size_t others = ranks_alive(teardown->ranks);
    proc_tree_scan(&tree);
    for (size_t i = 0; i < tree.count; i++) {
        if (pids_contain(&teardown->holder->processes, tree.members[i].pid))
            continue;
        others++;
        if (teardown->stage == KILLING)
            proc_info_signal(&tree.members[i], SIGKILL);
    }
    proc_tree_free(&tree);
    bool resists = teardown->stage == KILLING &&
                   teardown->deadline - clock_now() < LONGEST_KILLING - STRAY_GRACE;
    if (others == 0 || resists)
        container_holder_release(teardown->holder);
    if (others == 0) {
        teardown->stage = REMOVING_CONTAINER;
        teardown->deadline = clock_now() + CONTAINER_REMOVAL;
    }
}

void teardown_advance(struct teardown *teardown)
{
    if (teardown->stage == NOT_BEGUN || teardown->stage == DONE)
        return;
    bool overdue = clock_now() >= teardown->deadline;
    bool is_anyone_left = ranks_alive(teardown->ranks) || proc_tree_exists();
    if (!is_anyone_left || (teardown->stage == KILLING && overdue)) {
        finish(teardown, is_anyone_left ? name_survivors() : NULL);
        return;
    }
    bool may_ask = overdue || clock_now() >= teardown->leave_alone_until;
    if (teardown->stage == ASKING && ranks_alive(teardown->ranks) == 0 && may_ask)
        ask_leftovers(teardown);
    /* podman leaves a process that only keeps its user namespace. */
    if (overdue || (teardown->stage == REMOVING_CONTAINER && !teardown->holder->runtime.pid))
        begin_killing(teardown);
    if (teardown->holder->pid && teardown->holder->is_open)
        clear_container(teardown);
    else if (teardown->stage == KILLING)
        proc_tree_kill_all();
    timer_start(teardown->timer, min_millis(CHECK_INTERVAL, teardown->deadline - clock_now()));
}

static void on_timer(EVENT_ARGS)
{
    teardown_advance(context);
}

/* Programs save their work on these two signals, and die unsaved of any other. */
static int signal_for_ranks(int number)
{
    return number == SIGINT ? SIGINT : SIGTERM;
}

void teardown_begin(struct teardown *teardown, int number, millis grace)
{
    if (teardown->stage != NOT_BEGUN)
        return;
    teardown->stage = ASKING;
    teardown->deadline = clock_now() + grace;
    ranks_note_asked(teardown->ranks);
    ranks_list_alive(teardown->ranks, &teardown->sessions);
    if (teardown->sessions.count == 0 && ranks_all_succeeded(teardown->ranks))
        teardown->leave_alone_until = clock_now() + LINGER;
    if (number)
        deliver_stop(&teardown->sessions, signal_for_ranks(number), &teardown->told);
    teardown_advance(teardown);
}

void teardown_signal_now(struct teardown *teardown, int number)
{
    struct pids alive = {0};
    ranks_list_alive(teardown->ranks, &alive);
    deliver_stop(&alive, signal_for_ranks(number), &teardown->told);
    pids_free(&alive);
}

void teardown_kill_now(struct teardown *teardown)
{
    if (teardown->stage == KILLING || teardown->stage == DONE)
        return;
    begin_killing(teardown);
    teardown_advance(teardown);
}

bool teardown_has_begun(const struct teardown *teardown)
{
    return teardown->stage != NOT_BEGUN;
}

struct teardown *teardown_create(struct ranks *ranks, struct container_holder *holder,
                                 teardown_done_fn *done, void *context)
{
    struct teardown *teardown = mem_array(1, sizeof *teardown);
    teardown->ranks = ranks;
    teardown->holder = holder;
    teardown->timer = loop_timer(on_timer, teardown);
    teardown->done = done;
    teardown->context = context;
    return teardown;
}

void teardown_destroy(struct teardown *teardown)
{
    event_release(&teardown->timer);
    pids_free(&teardown->sessions);
    pids_free(&teardown->told);
    free(teardown);
}
