#include "control/breakpoints.h"

#include "base/text.h"
#include "job/secrets.h"

#include <stdlib.h>

/* pdb's next and step let a rank go on for a moment. The rank keeps its place for so long. */
#define STEPPING_TIME SECOND

void breakpoints_send_line(struct breakpoint *breakpoint, struct bytes line)
{
    breakpoint->is_prompting = false;
    agent_send(
        breakpoint->agents, breakpoint->plan->ranks[breakpoint->rank].host,
        &(struct message){.type = MSG_DEBUGGER_INPUT, .debugger_input = {breakpoint->rank, line}});
}

/* One line for each prompt, since a line may send the next one to another rank. */
static void pass_typed(struct breakpoints *breakpoints)
{
    struct buffer *typed = &breakpoints->typed;
    const char *end = typed->length ? memchr(typed->data, '\n', typed->length) : NULL;
    if (!breakpoints->count || !breakpoints->items->is_prompting ||
        !(end || breakpoints->has_input_ended))
        return;
    size_t length = end ? (size_t)(end - typed->data) + 1 : 0;
    breakpoints_send_line(breakpoints->items, (struct bytes){typed->data, length});
    buffer_drop_front(typed, length);
}

static void follow_change(struct breakpoints *breakpoints)
{
    struct breakpoint *first = breakpoints->count ? breakpoints->items : NULL;
    struct breakpoint *stopped =
        first && !first->was_announced && !first->resumed_at ? first : NULL;
    if (stopped)
        stopped->was_announced = true;
    console_note_debugger(breakpoints->console,
                          first ? first->plan->ranks_before + first->rank : NO_RANK);
    breakpoints->has_input_ended = breakpoints->has_input_ended && first;
    breakpoints->handlers.changed(breakpoints->handlers.context, stopped);
    pass_typed(breakpoints);
}

static void on_stepping_over(EVENT_ARGS)
{
    struct breakpoints *breakpoints = context;
    size_t kept = 0;
    for (size_t i = 0; i < breakpoints->count; i++) {
        struct breakpoint *own = &breakpoints->items[i];
        if (own->resumed_at && clock_now() - own->resumed_at >= STEPPING_TIME) {
            free(own->place);
            continue;
        }
        if (own->resumed_at)
            timer_start(breakpoints->timer, STEPPING_TIME / 4);
        breakpoints->items[kept++] = *own;
    }
    breakpoints->count = kept;
    follow_change(breakpoints);
}

struct breakpoints *breakpoints_create(struct console *console,
                                       struct breakpoints_handlers handlers)
{
    struct breakpoints *breakpoints = mem_array(1, sizeof *breakpoints);
    *breakpoints = (struct breakpoints){.console = console,
                                        .timer = loop_timer(on_stepping_over, breakpoints),
                                        .handlers = handlers};
    return breakpoints;
}

size_t breakpoints_index_of(const struct breakpoints *breakpoints, size_t launch, uint32_t rank)
{
    size_t index = 0;
    while (index < breakpoints->count &&
           (breakpoints->items[index].launch != launch || breakpoints->items[index].rank != rank))
        index++;
    return index;
}

void breakpoints_note(struct breakpoints *breakpoints, struct breakpoint where,
                      const struct debugger_news *news)
{
    size_t index = breakpoints_index_of(breakpoints, where.launch, where.rank);
    bool is_new = index == breakpoints->count;
    if (is_new && news->state != DEBUGGER_STOPPED)
        return;
    if (is_new) {
        breakpoints->items = mem_resize(breakpoints->items, ++breakpoints->count, sizeof where);
        breakpoints->items[index] = where;
        console_show_rank(breakpoints->console, where.plan->ranks_before + where.rank);
    }
    struct breakpoint *own = &breakpoints->items[index];
    own->is_prompting = news->state == DEBUGGER_PROMPTING;
    own->resumed_at = news->state == DEBUGGER_RESUMED ? clock_now() : 0;
    if (news->state == DEBUGGER_STOPPED) {
        str_replace(&own->place, str_copy(news->place));
        secrets_mask_prose(&own->place, &own->plan->input.job->secrets);
    }
    if (own->resumed_at && !timer_is_running(breakpoints->timer))
        timer_start(breakpoints->timer, STEPPING_TIME);
    follow_change(breakpoints);
}

void breakpoints_forget_typed(struct breakpoints *breakpoints)
{
    breakpoints->has_input_ended = false;
    buffer_free(&breakpoints->typed);
}

void breakpoints_clear(struct breakpoints *breakpoints)
{
    for (size_t i = 0; i < breakpoints->count; i++)
        free(breakpoints->items[i].place);
    breakpoints->count = 0;
    breakpoints_forget_typed(breakpoints);
    event_del(breakpoints->timer);
    console_note_debugger(breakpoints->console, NO_RANK);
}

void breakpoints_destroy(struct breakpoints *breakpoints)
{
    if (!breakpoints)
        return;
    breakpoints_clear(breakpoints);
    event_release(&breakpoints->timer);
    free(breakpoints->items);
    free(breakpoints);
}

void breakpoints_type(struct breakpoints *breakpoints, struct bytes bytes)
{
    struct buffer *typed = &breakpoints->typed;
    breakpoints->has_input_ended = bytes.length == 0;
    buffer_add(typed, bytes.data, bytes.length);
    if (bytes.length == 0 && typed->length && typed->data[typed->length - 1] != '\n')
        buffer_add_text(typed, "\n");
    pass_typed(breakpoints);
}

struct breakpoint *breakpoints_find(const struct breakpoints *breakpoints, const char *role,
                                    uint32_t rank)
{
    for (size_t i = 0; i < breakpoints->count; i++)
        if ((rank == NO_RANK || breakpoints->items[i].rank == rank) &&
            (!*role || text_equal(breakpoints->items[i].plan->input.job->role, role)))
            return &breakpoints->items[i];
    return NULL;
}
