/* The ranks that are in their debuggers, and which of them gets what the user types. */
#pragma once

#include "control/agent_pool.h"
#include "output/console.h"

/* The pointers are borrowed, until breakpoints_clear. */
struct breakpoint {
    struct agent_group *agents;
    const struct plan *plan;
    size_t launch;
    uint32_t rank;
    bool is_prompting; /* false while the debugger works on a line, or the rank runs */
    millis resumed_at; /* or 0 */
    char *place;
    bool was_announced;
};

struct breakpoints_handlers {
    /* `stopped` is a rank whose turn has newly come, or NULL after any other change. */
    void (*changed)(void *context, const struct breakpoint *stopped);
    void *context;
};

/* Other files only read these fields. */
struct breakpoints {
    struct breakpoint *items; /* the first one gets what the user types */
    size_t count;
    struct buffer typed; /* input that no debugger has taken yet */
    bool has_input_ended;
    struct console *console;
    struct event *timer;
    struct breakpoints_handlers handlers;
};

struct breakpoints *breakpoints_create(struct console *console,
                                       struct breakpoints_handlers handlers);
void breakpoints_destroy(struct breakpoints *breakpoints);
/* Of `where`, the first four fields are filled in. */
void breakpoints_note(struct breakpoints *breakpoints, struct breakpoint where,
                      const struct debugger_news *news);
/* The attempt is over. */
void breakpoints_clear(struct breakpoints *breakpoints);

/* Passes standard input to the first breakpoint. No bytes means end of file. */
void breakpoints_type(struct breakpoints *breakpoints, struct bytes bytes);
void breakpoints_forget_typed(struct breakpoints *breakpoints);
/* Returns the count if that rank is at no breakpoint. */
size_t breakpoints_index_of(const struct breakpoints *breakpoints, size_t launch, uint32_t rank);
/* The first breakpoint of that rank in that role; or NULL. "" and NO_RANK stand for any. */
struct breakpoint *breakpoints_find(const struct breakpoints *breakpoints, const char *role,
                                    uint32_t rank);
/* The breakpoint's debugger must be prompting. */
void breakpoints_send_line(struct breakpoint *breakpoint, struct bytes line);
