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
    CONSOLE_WITHOUT_LOG, /* opens no --log file, because no rank will run */
    CONSOLE_SILENT,      /* also prints no event, because another subscriber reports the run */
};

/* `changed` is called when there may be room again, or nothing left to write. */
struct console *console_create(const struct job *job, enum console_mode mode,
                               struct log_budget *budget, void (*changed)(void *context),
                               void *context, struct error *err);
void console_destroy(struct console *console);
/* Called for each attempt. Fails if --show-ranks names a rank that no plan has. The functions below
 * number the ranks through all the plans. */
int console_add_ranks(struct console *console, struct plan *const *plans, size_t count,
                      struct error *err);

void console_write(struct console *console, const struct output *output);
bool console_has_room(struct console *console, uint32_t rank, uint32_t stream);
/* A destination whose backlog has used up its room on disk, or NULL. */
const char *console_name_blocked(const struct console *console);
bool console_has_backlog(const struct console *console);
/* Drops the output that slow readers have not taken, and warns how much that was. */
void console_skip_backlog(struct console *console, bool only_of_terminals);
/* For a command's result, on stdout. */
void console_print(struct console *console, const char *text);

void console_allow_prompts(struct console *console, bool allowed);
/* The rank's debugger now gets the user's input. With NO_RANK, rank 0 gets the input again. */
void console_note_debugger(struct console *console, uint32_t rank);
/* For the rest of the attempt, whatever --show-ranks says. */
void console_show_rank(struct console *console, uint32_t rank);
void console_note_enter(struct console *console);
/* Writes out unfinished lines. */
void console_flush(struct console *console);
/* Standard error has become a log in the run directory. */
void console_note_detached(struct console *console);
/* Makes room in the logs for the output that a full disk has held back. */
void console_finish_logs(struct console *console);
/* Warns of the bytes that are missing from standard output and the --log file. */
void console_report_losses(struct console *console);
/* Whether standard output has refused some of what was printed. */
bool console_has_lost_result(const struct console *console);
bool console_is_drained(struct console *console);
/* Waits briefly for rankrun's messages to be written, before the process is suspended. */
void console_settle(struct console *console);
