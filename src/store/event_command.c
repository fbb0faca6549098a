#include "store/event_command.h"

#include "base/file.h"
#include "base/loop.h"
#include "base/signals.h"
#include "base/subprocess.h"
#include "base/text.h"
#include "job/secrets.h"
#include "output/events.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

/* The next command starts when a command ends, or after this long. So a quick command gets the
 * events in their order, and a slow one delays no later event for long. */
#define HEAD_START SECOND
#define LONGEST_COMMAND MINUTE
/* At the run's end this is waited twice: for the queued events, and then for the last command. */
#define LAST_WAIT (3 * SECOND)
enum { MOST_RUNNING = 8, MOST_WAITING = 1000, MOST_COMPLAINTS = 3, KEPT_OUTPUT = 1000 };

struct running_command {
    struct event_command *runner;
    struct subprocess child;
    struct event *timer;
    char *name; /* of its event */
    int output_fd;
};

struct event_command {
    const struct job *job;
    struct strv waiting_names; /* of the events whose commands have not started */
    struct strv waiting_texts;
    struct strv waiting_commands;
    struct running_command running[MOST_RUNNING];
    struct event *head_start_timer;
    unsigned complaints;
};

/* The command itself is not quoted, as it may hold the address of a webhook. */
static void complain(struct event_command *runner, const char *name, const char *problem,
                     int output_fd)
{
    if (++runner->complaints > MOST_COMPLAINTS)
        return;
    struct buffer output = {0};
    if (output_fd >= 0)
        fd_read_end(output_fd, KEPT_OUTPUT, &output);
    char *words = text_ending(&output, 1);
    secrets_mask_prose(&words, &runner->job->secrets);
    note(LEVEL_WARNING, "the command of --on-event %s, for the event '%s'%s%s%s", problem, name,
         *words ? ": " : "", words,
         runner->complaints == MOST_COMPLAINTS ? "; further failures will not be reported" : "");
    free(words);
    buffer_free(&output);
}

static void release(struct running_command *command, const char *problem)
{
    if (problem)
        complain(command->runner, command->name, problem, command->output_fd);
    subprocess_kill(&command->child);
    event_release(&command->timer);
    fd_close(&command->output_fd);
    str_replace(&command->name, NULL);
}

static void forget_oldest(struct event_command *runner)
{
    strv_remove(&runner->waiting_names, 0);
    strv_remove(&runner->waiting_texts, 0);
    strv_remove(&runner->waiting_commands, 0);
}

static void start_due(struct event_command *runner);

static void on_ended(void *context)
{
    struct running_command *command = context;
    int status = command->child.wait_status;
    release(command, status ? signal_describe_end(status).text : NULL);
    event_del(command->runner->head_start_timer);
    start_due(command->runner);
}

static void on_overdue(EVENT_ARGS)
{
    struct running_command *command = context;
    release(command, "was killed after a minute");
    start_due(command->runner);
}

/* Starts the command for the oldest queued event. */
static void start(struct event_command *runner, struct running_command *command)
{
    const char *name = *runner->waiting_names.items;
    const char *json = *runner->waiting_texts.items;
    int input_fd = fd_create_memory_file("event");
    fd_write_all(input_fd, json, strlen(json));
    lseek(input_fd, 0, SEEK_SET);
    *command = (struct running_command){.runner = runner,
                                        .timer = loop_timer(on_overdue, command),
                                        .name = str_copy(name),
                                        .output_fd = fd_create_memory_file("on-event")};
    const char *const argv[] = {"sh", "-c", *runner->waiting_commands.items, NULL};
    struct spawn spawn = {.path = "/bin/sh",
                          .argv = (char *const *)argv,
                          .envp = environ,
                          .fds = {input_fd, SPAWN_NOTHING, command->output_fd},
                          .fd_count = 3,
                          .death_signal = SIGKILL};
    if (subprocess_start(&command->child, &spawn, on_ended, command) < 0) {
        char *problem = str_format("could not start (%s)", strerror(errno));
        release(command, problem);
        free(problem);
    } else {
        timer_start(command->timer, LONGEST_COMMAND);
        timer_start(runner->head_start_timer, HEAD_START);
    }
    fd_close(&input_fd);
}

static void start_due(struct event_command *runner)
{
    for (struct running_command *command = runner->running;
         command < runner->running + MOST_RUNNING && runner->waiting_names.count &&
         !timer_is_running(runner->head_start_timer);
         command++) {
        if (command->name)
            continue;
        start(runner, command);
        forget_oldest(runner);
    }
}

static void on_head_start_over(EVENT_ARGS)
{
    start_due(context);
}

struct event_command *event_command_create(const struct job *job)
{
    if (!job || !job->on_event.count)
        return NULL;
    struct event_command *runner = mem_array(1, sizeof *runner);
    runner->job = job;
    runner->head_start_timer = loop_timer(on_head_start_over, runner);
    return runner;
}

static void drop_oldest(struct event_command *runner)
{
    complain(runner, runner->waiting_names.items[0], "was too slow to be run", -1);
    forget_oldest(runner);
}

void event_command_send(struct event_command *runner, const char *name, const char *json)
{
    if (!runner)
        return;
    for (size_t i = 0; i < runner->job->on_event.count; i++) {
        if (runner->waiting_names.count >= MOST_WAITING)
            drop_oldest(runner);
        strv_add(&runner->waiting_names, name);
        strv_add(&runner->waiting_texts, json);
        strv_add(&runner->waiting_commands, runner->job->on_event.items[i]);
    }
    start_due(runner);
}

static bool is_idle(void *context)
{
    const struct event_command *runner = context;
    for (size_t i = 0; i < MOST_RUNNING; i++)
        if (runner->running[i].name)
            return false;
    return runner->waiting_names.count == 0;
}

static void kill_running(struct event_command *runner)
{
    for (size_t i = 0; i < MOST_RUNNING; i++)
        if (runner->running[i].name)
            release(&runner->running[i], "was killed, as the run was over");
}

void event_command_finish(struct event_command *runner)
{
    if (!runner)
        return;
    /* The last event matters most, so the command gets that one even if it is far behind. */
    if (!loop_run(is_idle, runner, LAST_WAIT) && runner->waiting_names.count) {
        while (runner->waiting_names.count > runner->job->on_event.count)
            drop_oldest(runner);
        for (size_t i = 0; i < MOST_RUNNING && runner->waiting_names.count; i++) {
            if (runner->running[i].name)
                release(&runner->running[i], "was killed, as the run was over");
            start(runner, &runner->running[i]);
            forget_oldest(runner);
        }
    }
    loop_run(is_idle, runner, LAST_WAIT);
    kill_running(runner);
    event_release(&runner->head_start_timer);
    strv_free(&runner->waiting_names);
    strv_free(&runner->waiting_texts);
    strv_free(&runner->waiting_commands);
    free(runner);
}

void event_command_tell(const struct job *job, const char *name, const char *json)
{
    struct event_command *runner = event_command_create(job);
    event_command_send(runner, name, json);
    event_command_finish(runner);
}
