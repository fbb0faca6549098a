/* Sends ranks' output and the words for the run's events to stdout, stderr and the --log file. */
#pragma once

#include "base/log_budget.h"
#include "base/loop.h"
#include "link/message.h"
#include "output/notes.h"
#include "plan/plan.h"

struct console;

enum console_mode {
    CONSOLE_FULL,
    CONSOLE_WITHOUT_LOG, /* as no rank will run */
    CONSOLE_SILENT,      /* likewise, and another subscriber speaks for the run */
};

/* `changed` is called when there may be room again, or nothing left to write. */
struct console *console_create(const struct job *job, enum console_mode mode,
                               struct log_budget *budget, void (*changed)(void *context),
                               void *context, struct error *err);
void console_destroy(struct console *console);
/* Fails if --show-ranks names a rank that no plan has. From here on, ranks are counted through all
 * the plans. Each attempt calls it anew. */
int console_add_ranks(struct console *console, struct plan *const *plans, size_t count,
                      struct error *err);

void console_write(struct console *console, const struct output *output);
bool console_has_room(struct console *console, uint32_t rank, uint32_t stream);
/* A destination whose backlog has used up its room on disk, or NULL. */
const char *console_name_blocked(const struct console *console);
bool console_has_backlog(const struct console *console);
/* Says how much is skipped. */
void console_skip_backlog(struct console *console, bool only_of_terminals);
/* For a command's result, on stdout. */
void console_print(struct console *console, const char *text);

void console_allow_prompts(struct console *console, bool allowed);
/* That rank's debugger has the user's input; or with NO_RANK, rank 0 has it again. */
void console_note_debugger(struct console *console, uint32_t rank);
/* For the rest of the attempt, whatever --show-ranks says. */
void console_show_rank(struct console *console, uint32_t rank);
void console_note_enter(struct console *console);
/* Writes out unfinished lines. */
void console_flush(struct console *console);
/* Standard error has become a log in the run directory. */
void console_note_detached(struct console *console);
/* What a full disk has kept waiting is given room in the logs. */
void console_finish_logs(struct console *console);
/* Says what standard output and the --log file lack. */
void console_report_losses(struct console *console);
/* Whether standard output has refused some of what was printed. */
bool console_has_lost_result(const struct console *console);
bool console_is_drained(struct console *console);
/* Gives what was said a moment to appear, before the process is suspended. */
void console_settle(struct console *console);
