#include "agent/preload/nursery.h"

#include "agent/preload/parent.h"
#include "base/status.h"

#include <stdlib.h>
#include <sys/wait.h>

#define PARTING_TIME SECOND

struct ward {
    struct order *order;
    struct strv env;
    struct parent *parent; /* NULL until it has one */
    unsigned parents_lost;
};

struct lodger {
    struct parent *parent;
    bool is_used; /* in this attempt */
    bool is_announced;
};

struct nursery {
    struct loop *loop;
    struct channel *channel;
    struct lodger *lodgers;
    size_t lodger_count;
    struct ward *wards;
    size_t ward_count;
    bool has_named_obstacle;
};

static void advance(void *context);

static struct outset outset_of(const struct ward *ward)
{
    const struct start *start = &ward->order->start;
    return (struct outset){&start->argv, &ward->env, &start->cpus};
}

/* Frees the text. */
static void warn(const struct nursery *nursery, char *text)
{
    channel_send(nursery->channel, &(struct message){.type = MSG_WARNING, .reason = text});
    free(text);
}

static bool suits(const struct parent *parent, const struct ward *ward)
{

    return parent->state != PARENT_GONE &&
           likeness_holds(parent_outset(parent),
                          parent->state == PARENT_READY ? &parent->imports : NULL, outset_of(ward));
}

/* What one parent's imports have read, another's will. So ranks that it tells apart need not wait
 * for each other's parents to find that out again. */
static bool may_turn_out_suitable(const struct nursery *nursery, const struct parent *parent,
                                  const struct ward *ward)
{
    for (size_t i = 0; parent->state == PARENT_IMPORTING && i < nursery->lodger_count; i++)
        if (nursery->lodgers[i].parent->state == PARENT_READY)
            return likeness_holds(parent_outset(parent), &nursery->lodgers[i].parent->imports,
                                  outset_of(ward));
    return true;
}

static void name_obstacle(struct nursery *nursery, const struct ward *ward)
{
    for (size_t i = 0; i < nursery->lodger_count && !nursery->has_named_obstacle; i++) {
        const struct parent *parent = nursery->lodgers[i].parent;
        const char *entry =
            likeness_find_obstacle(parent_outset(parent), &parent->imports, outset_of(ward));
        nursery->has_named_obstacle = entry != NULL;
        if (entry)
            warn(nursery,
                 str_format(
                     "--preload imports again for each value of %.*s, which the imports have read",
                     (int)strcspn(entry, "="), entry));
    }
}

static struct lodger *find_parent(struct nursery *nursery, const struct ward *ward)
{
    for (struct lodger *lodger = nursery->lodgers;
         lodger < nursery->lodgers + nursery->lodger_count; lodger++)
        if (suits(lodger->parent, ward) && may_turn_out_suitable(nursery, lodger->parent, ward))
            return lodger;
    name_obstacle(nursery, ward);
    nursery->lodgers = mem_grow(nursery->lodgers, nursery->lodger_count, sizeof *nursery->lodgers);
    nursery->lodgers[nursery->lodger_count] = (struct lodger){
        .parent = parent_start(nursery->loop, ward->order, &ward->env, advance, nursery)};
    return &nursery->lodgers[nursery->lodger_count++];
}

static void announce(const struct nursery *nursery, struct lodger *lodger)
{
    if (lodger->is_announced)
        return;
    lodger->is_announced = true;
    warn(nursery,
         str_format("--preload is not used, and ranks start plainly: %s", lodger->parent->problem));
}

static void settle_as_failed(struct order *order, const char *problem)
{
    char *text =
        str_format("--preload %s; correct the name, or install it in the job's Python", problem);
    order->settle(order, (struct order_result){.wait_status = W_EXITCODE(STATUS_OWN_FAILURE, 0),
                                               .start_error = text});
    free(text);
}

static void attend(struct nursery *nursery, struct ward *ward)
{
    enum { MOST_PARENTS_LOST = 2 };
    struct order *order = ward->order;
    ward->parents_lost += ward->parent && ward->parent->state == PARENT_GONE;
    if (ward->parents_lost == MOST_PARENTS_LOST) {
        order_start_plainly(order);
        return;
    }
    struct lodger *lodger = find_parent(nursery, ward);
    struct parent *parent = ward->parent = lodger->parent;
    lodger->is_used = true;
    if (parent->state == PARENT_READY && !parent->unborn) {
        parent_fork(parent, order);
    } else if (parent->state == PARENT_UNFIT) {
        announce(nursery, lodger);
        order_start_plainly(order);
    } else if (parent->state == PARENT_FAILED) {
        settle_as_failed(order, parent->problem);
    } else if (parent->state == PARENT_STOPPED) {
        order->settle(order, (struct order_result){.wait_status = parent->wait_status});
    }
}

static bool needs_attention(const struct ward *ward)
{
    const struct parent *parent = ward->parent;
    return ward->order->is_pending &&
           (!parent || (parent->state != PARENT_IMPORTING && !parent->unborn));
}

static void advance(void *context)
{
    struct nursery *nursery = context;
    for (size_t i = 0; i < nursery->ward_count; i++)
        while (needs_attention(&nursery->wards[i]))
            attend(nursery, &nursery->wards[i]);
}

void nursery_take(struct nursery *nursery, struct order *order)
{
    nursery->wards = mem_grow(nursery->wards, nursery->ward_count, sizeof *nursery->wards);
    struct ward *ward = &nursery->wards[nursery->ward_count++];
    *ward = (struct ward){.order = order};
    char **env = order_environment(order);
    strv_add_array(&ward->env, env);
    free(env);
    advance(nursery);
}

void nursery_cancel(struct nursery *nursery)
{
    if (nursery->ward_count == 0)
        return;
    while (nursery->ward_count)
        strv_free(&nursery->wards[--nursery->ward_count].env);
    size_t kept = 0;
    for (size_t i = 0; i < nursery->lodger_count; i++) {
        struct lodger lodger = nursery->lodgers[i];
        enum parent_state state = lodger.parent->state;
        parent_cancel(lodger.parent);
        if (lodger.is_used && (state == PARENT_READY || state == PARENT_UNFIT))
            nursery->lodgers[kept++] = (struct lodger){lodger.parent, false, lodger.is_announced};
        else
            parent_destroy(lodger.parent);
    }
    nursery->lodger_count = kept;
}

pid_t nursery_stand_in(const struct nursery *nursery, const struct order *order)
{
    for (size_t i = 0; i < nursery->ward_count; i++)
        if (nursery->wards[i].order == order && nursery->wards[i].parent)
            return nursery->wards[i].parent->pid;
    return 0;
}

static struct parent *find_by_id(const struct nursery *nursery, pid_t pid)
{
    for (size_t i = 0; i < nursery->lodger_count; i++)
        if (nursery->lodgers[i].parent->pid == pid)
            return nursery->lodgers[i].parent;
    return NULL;
}

bool nursery_includes(const struct nursery *nursery, pid_t pid)
{
    return find_by_id(nursery, pid) != NULL;
}

void nursery_note_exit(struct nursery *nursery, pid_t pid, int wait_status)
{
    struct parent *parent = find_by_id(nursery, pid);
    if (!parent)
        return;
    parent_note_exit(parent, wait_status);
    advance(nursery);
}

struct nursery *nursery_create(struct loop *loop, struct channel *channel)
{
    struct nursery *nursery = mem_array(1, sizeof *nursery);
    *nursery = (struct nursery){.loop = loop, .channel = channel};
    return nursery;
}

void nursery_destroy(struct nursery *nursery)
{
    nursery_cancel(nursery);
    millis deadline = clock_now() + PARTING_TIME;
    for (size_t i = 0; i < nursery->lodger_count; i++)
        parent_dismiss(nursery->lodgers[i].parent);
    for (size_t i = 0; i < nursery->lodger_count; i++) {
        if (nursery->lodgers[i].parent->pid)
            process_await(nursery->lodgers[i].parent->pid, deadline - clock_now(), NULL);
        parent_destroy(nursery->lodgers[i].parent);
    }
    free(nursery->lodgers);
    free(nursery->wards);
    free(nursery);
}
