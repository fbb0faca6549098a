#include "output/console.h"

#include "base/file.h"
#include "job/values.h"
#include "output/display.h"
#include "output/event_text.h"
#include "output/events.h"
#include "plan/planned.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#define LONGEST_SETTLING SECOND

enum { OUT, ERR, LOG, DISPLAY_COUNT };

struct console {
    const struct job *job;
    enum console_mode mode;
    enum log_level least_level;
    struct subscriber subscriber;
    /* OUT is NULL if both streams lead to one place, where two writers would mix their lines. */
    struct display *displays[DISPLAY_COUNT];
    bool error_reported[DISPLAY_COUNT];
    struct log_budget *budget;
    char *log_path;
    bool *shown;            /* per rank */
    bool allows_prompts;    /* of rank 0 */
    uint32_t debugged_rank; /* or NO_RANK */
    void (*changed)(void *context);
    void *context;
};

static struct display *stdout_display(const struct console *console)
{
    return console->displays[console->displays[OUT] ? OUT : ERR];
}

static struct display *display_for(const struct console *console, uint32_t stream)
{
    return stream == STREAM_OUT && !console->job->json ? stdout_display(console)
                                                       : console->displays[ERR];
}

static const char *name_of(const struct console *console, size_t display)
{
    const char *names[] = {"standard output", "standard error", console->log_path};
    return names[display];
}

static void on_sink_changed(void *context)
{
    struct console *console = context;
    for (size_t i = 0; i < DISPLAY_COUNT; i++) {
        int error = console->displays[i] ? console->displays[i]->target.error : 0;
        if (!error || console->error_reported[i])
            continue;
        console->error_reported[i] = true;
        if (console->displays[i]->target.log)
            note(LEVEL_WARNING,
                 "%s cannot grow (%s); the job goes on, and that log keeps its start and its end",
                 name_of(console, i), log_file_explain(error));
        else
            note(LEVEL_WARNING,
                 "cannot write to %s: %s; the job goes on, and the run "
                 "directory still gets its output",
                 name_of(console, i), strerror(error));
    }
    console->changed(console->context);
}

static int open_log(const char *path, struct error *err)
{
    path_make_parent(path, PRIVATE_DIRECTORY);
    int fd = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | O_NONBLOCK, PRIVATE_FILE);
    if (fd < 0)
        return fail(err, "cannot open the --log file %s: %s; choose another", path,
                    strerror(errno));
    return fd;
}

/* A pipe or a device fills no disk, and cannot be cut. */
static void hold_to_budget(struct console *console, struct display *display)
{
    struct stat info;
    if (fstat(display->target.fd, &info) == 0 && S_ISREG(info.st_mode))
        display->target.log = log_file_create(console->budget);
}

static void add_log(struct console *console, int fd)
{
    console->displays[LOG] = display_create(fd, console->job->timestamps, on_sink_changed, console);
    console->displays[LOG]->is_log = true;
    hold_to_budget(console, console->displays[LOG]);
    log_budget_expect(console->budget, console->displays[LOG]->target.log != NULL);
}

static void on_event(void *context, const struct run_event *event);

struct console *console_create(const struct job *job, enum console_mode mode,
                               struct log_budget *budget, void (*changed)(void *context),
                               void *context, struct error *err)
{
    bool has_log = job->log && mode == CONSOLE_FULL;
    int log_fd = has_log ? open_log(job->log, err) : -1;
    if (has_log && log_fd < 0)
        return NULL;
    struct console *console = mem_array(1, sizeof *console);
    *console = (struct console){
        .job = job,
        .mode = mode,
        .least_level = events_level_of(job),
        .subscriber = {.receive = on_event, .context = console, .shows_words = true},
        .budget = budget,
        .debugged_rank = NO_RANK,
        .log_path = has_log ? str_copy(job->log) : NULL,
        .changed = changed,
        .context = context};
    console->displays[ERR] =
        display_create(STDERR_FILENO, job->timestamps, on_sink_changed, console);
    if (!fds_lead_to_one_place(STDOUT_FILENO, STDERR_FILENO))
        console->displays[OUT] =
            display_create(STDOUT_FILENO, job->timestamps, on_sink_changed, console);
    if (has_log)
        add_log(console, log_fd);
    log_budget_expect(budget, job->detach);
    events_subscribe(&console->subscriber);
    return console;
}

void console_destroy(struct console *console)
{
    if (!console)
        return;
    events_unsubscribe(&console->subscriber);
    for (size_t i = 0; i < DISPLAY_COUNT; i++)
        display_destroy(console->displays[i]);
    free(console->log_path);
    free(console->shown);
    free(console);
}

static int open_planned_log(struct console *console, const struct plan *plan, struct error *err)
{
    if (console->log_path)
        return 0;
    if (planned_log(console->job, plan, &console->log_path, err) < 0)
        return -1;
    if (!console->log_path || console->mode != CONSOLE_FULL)
        return 0;
    int fd = open_log(console->log_path, err);
    if (fd >= 0)
        add_log(console, fd);
    return fd < 0 ? -1 : 0;
}

int console_add_ranks(struct console *console, struct plan *const *plans, size_t count,
                      struct error *err)
{
    const char *list = console->job->show_ranks ? console->job->show_ranks : "all";
    size_t largest = 0;
    for (size_t i = 0; i < count; i++)
        largest = max_size(largest, plans[i]->world_size);
    list = console->job->detach ? "none" : list;
    /* An elastic job may have a rank later that it lacks now. */
    size_t possible = job_is_elastic(console->job) ? MAX_RANKS : largest;
    bool *chosen = mem_array(possible, sizeof *chosen);
    int result = value_read_rank_list(list, (uint32_t)possible, chosen, err) < 0
                     ? fail_within(err, "--show-ranks '%s': %s", list, err->text)
                     : open_planned_log(console, plans[0], err);
    /* Under --engine join, each host shows only its own ranks. */
    size_t own_count = plans[0]->input.hosts->items->node_rank ? 0 : plans[0]->hosts[0].rank_count;
    for (size_t i = own_count; job_is_joined(console->job) && i < largest; i++)
        chosen[i] = false;
    free(console->shown);
    console->shown =
        mem_array(plans[count - 1]->ranks_before + plans[count - 1]->world_size, sizeof *chosen);
    for (size_t i = 0; i < count; i++)
        memcpy(console->shown + plans[i]->ranks_before, chosen,
               plans[i]->world_size * sizeof *chosen);
    for (size_t i = 0; i < DISPLAY_COUNT; i++)
        if (console->displays[i])
            display_label_ranks(console->displays[i], plans, count);
    free(chosen);
    return result;
}

void console_write(struct console *console, const struct output *output)
{
    if (console->shown[output->rank])
        display_write(display_for(console, output->stream), output);
    if (console->displays[LOG])
        display_write(console->displays[LOG], output);
}

bool console_has_room(struct console *console, uint32_t rank, uint32_t stream)
{
    if (console->shown[rank] && !display_has_room(display_for(console, stream)))
        return false;
    return !console->displays[LOG] || display_has_room(console->displays[LOG]);
}

static void say(struct console *console, enum log_level level, const char *text)
{
    for (size_t i = ERR; i <= LOG && console->displays[i] && level >= console->least_level; i++) {
        char *line = note_format(level, text, console->displays[i]->has_colour);
        display_say(console->displays[i], line);
        free(line);
    }
}

static void on_event(void *context, const struct run_event *event)
{
    struct console *console = context;
    enum log_level level = LEVEL_NEWS;
    char *text = console->mode == CONSOLE_SILENT ? NULL : event_text(event, &level);
    if (text)
        say(console, level, text);
    free(text);
}

void console_print(struct console *console, const char *text)
{
    display_note(stdout_display(console), text);
}

static void choose_prompting_rank(struct console *console)
{
    uint32_t rank =
        console->debugged_rank == NO_RANK && console->allows_prompts ? 0 : console->debugged_rank;
    display_allow_prompts(stdout_display(console), rank);
    display_allow_prompts(console->displays[ERR], rank);
}

void console_allow_prompts(struct console *console, bool allowed)
{
    console->allows_prompts = allowed;
    choose_prompting_rank(console);
}

void console_note_debugger(struct console *console, uint32_t rank)
{
    console->debugged_rank = rank;
    choose_prompting_rank(console);
}

void console_show_rank(struct console *console, uint32_t rank)
{
    console->shown[rank] = !console->job->detach;
}

void console_note_enter(struct console *console)
{
    display_note_enter(stdout_display(console));
    display_note_enter(console->displays[ERR]);
}

void console_flush(struct console *console)
{
    for (size_t i = 0; i < DISPLAY_COUNT; i++)
        if (console->displays[i])
            display_flush(console->displays[i]);
}

void console_note_detached(struct console *console)
{
    hold_to_budget(console, console->displays[ERR]);
}

void console_finish_logs(struct console *console)
{
    for (size_t i = ERR; i <= LOG && console->displays[i]; i++)
        sink_finish_log(console->displays[i]->sink, &console->displays[i]->target);
}

/* A reader that has left, or a terminal that was closed, wants no more. */
static bool has_lost(const struct display *display)
{
    return display && target_missing(&display->target) && display->target.error != EPIPE &&
           !(display->target.error == EIO && !display->target.log);
}

void console_report_losses(struct console *console)
{
    struct display *errors = console->displays[ERR];
    for (size_t i = 0; i < DISPLAY_COUNT && !console->job->quiet; i++) {
        if (i == ERR || !has_lost(console->displays[i]))
            continue;
        const struct target *target = &console->displays[i]->target;
        char *text = str_format("%" PRIu64 " bytes are missing from %s: %s", target_missing(target),
                                name_of(console, i), log_file_explain(target->error));
        str_replace(&text, note_format(LEVEL_WARNING, text, errors->has_colour));
        display_note(errors, text);
        free(text);
    }
}

const char *console_name_blocked(const struct console *console)
{
    for (size_t i = 0; i < DISPLAY_COUNT; i++)
        if (console->displays[i] && spool_is_full(&console->displays[i]->backlog))
            return name_of(console, console->displays[i] == stdout_display(console) ? OUT : i);
    return NULL;
}

bool console_has_backlog(const struct console *console)
{
    for (size_t i = 0; i < DISPLAY_COUNT; i++)
        if (console->displays[i] && spool_length(&console->displays[i]->backlog))
            return true;
    return false;
}

void console_skip_backlog(struct console *console, bool only_of_terminals)
{
    uint64_t skipped[DISPLAY_COUNT] = {0};
    for (size_t i = 0; i < DISPLAY_COUNT; i++)
        if (console->displays[i] && (!only_of_terminals || isatty(console->displays[i]->target.fd)))
            skipped[i] = display_skip_backlog(console->displays[i]);
    for (size_t i = 0; i < DISPLAY_COUNT; i++)
        if (skipped[i])
            note(LEVEL_WARNING,
                 "%" PRIu64 " bytes that %s had not caught up with are left out; the ranks' logs "
                 "have their output",
                 skipped[i],
                 name_of(console, console->displays[i] == stdout_display(console) ? OUT : i));
}

bool console_has_lost_result(const struct console *console)
{
    return has_lost(stdout_display(console));
}

bool console_is_drained(struct console *console)
{
    for (size_t i = 0; i < DISPLAY_COUNT; i++)
        if (console->displays[i] && !display_is_drained(console->displays[i]))
            return false;
    return true;
}

void console_settle(struct console *console)
{
    sink_wait(console->displays[ERR]->sink, LONGEST_SETTLING);
}
