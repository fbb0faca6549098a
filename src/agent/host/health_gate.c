#include "agent/host/health_gate.h"

#include "agent/warning.h"
#include "base/env.h"
#include "base/signals.h"
#include "base/status.h"
#include "base/text.h"
#include "machine/health_state.h"
#include "plan/health.h"

#include <stdlib.h>
#include <sys/statvfs.h>

#define READING_PAUSE (SECOND / 10)
#define COMMAND_VARIABLE "RANKRUN_HEALTH_CHECK"
enum { LINES_SHOWN = 3 };

/* The readings and then the commands must together leave time for the rest of the start. */
static millis find_patience(const struct health_gate *gate)
{
    return gate->config->start_timeout / 4;
}

static void stop_reading_state(struct health_gate *gate)
{
    worker_forget(&gate->state_reader);
    event_release(&gate->state_timer);
    event_release(&gate->pause_timer);
}

static void stop_reading_directory(struct health_gate *gate)
{
    worker_forget(&gate->directory_reader);
    event_release(&gate->directory_timer);
}

static void pass_if_all_is_read(const struct health_gate *gate)
{
    if (!gate->directory_timer && !gate->state_timer)
        gate->done(gate->context, NULL);
}

/* A client answers stat from its cache, but must ask the file server for statvfs. */
static void touch_directory(const struct strv *words, struct buffer *result)
{
    (void)result;
    char *path = exec_env_move_home(words->items[0], *words->items[1] ? words->items[1] : NULL,
                                    words->items[2]);
    statvfs(path, &(struct statvfs){0});
    free(path);
}

static void on_directory_read(void *context, const char *result)
{
    (void)result;
    stop_reading_directory(context);
    pass_if_all_is_read(context);
}

static void on_directory_overdue(EVENT_ARGS)
{
    struct health_gate *gate = context;
    char *fault =
        str_format("the directory %s has not answered for %s, so its file system hangs",
                   gate->config->directory, duration_format(2 * find_patience(gate)).text);
    health_gate_abandon(gate);
    gate->done(gate->context, fault);
    free(fault);
}

static void read_state(const struct strv *words, struct buffer *result)
{
    health_state_read(words->count > 0, result);
}

static void start_reading_state(struct health_gate *gate)
{
    worker_start(&gate->state_reader, read_state,
                 (char *[]){gate->config->may_use_gpus ? "with GPUs" : NULL, NULL});
}

static void on_pause_over(EVENT_ARGS)
{
    start_reading_state(context);
}

static void on_state_read(void *context, const char *result)
{
    struct health_gate *gate = context;
    str_replace(&gate->state, *result ? str_copy(result) : NULL);
    if (gate->state && health_awaits_memory(gate->state, gate->config->first_health)) {
        timer_start(gate->pause_timer, READING_PAUSE);
        return;
    }
    stop_reading_state(gate);
    pass_if_all_is_read(gate);
}

static void on_state_overdue(EVENT_ARGS)
{
    struct health_gate *gate = context;
    if (!gate->state)
        warning_send(gate->channel,
                     "the drivers have not told their devices' health within %s; the host "
                     "is used all the same",
                     duration_format(find_patience(gate)).text);
    stop_reading_state(gate);
    pass_if_all_is_read(gate);
}

void health_gate_read(struct health_gate *gate, health_gate_fn *done)
{
    const struct host_config *config = gate->config;
    gate->done = done;
    if (!config->reads_health) {
        done(gate->context, NULL);
        return;
    }
    gate->directory_reader = (struct worker){.done = on_directory_read, .context = gate};
    gate->state_reader = (struct worker){.done = on_state_read, .context = gate};
    gate->directory_timer = loop_timer(on_directory_overdue, gate);
    gate->state_timer = loop_timer(on_state_overdue, gate);
    gate->pause_timer = loop_timer(on_pause_over, gate);
    timer_start(gate->directory_timer, 2 * find_patience(gate));
    timer_start(gate->state_timer, find_patience(gate));
    char *home = getenv("HOME");
    worker_start(&gate->directory_reader, touch_directory,
                 (char *[]){config->directory, config->caller_home ? config->caller_home : "",
                            home ? home : "", NULL});
    start_reading_state(gate);
    if (!gate->directory_reader.readable) { /* for want of descriptors */
        health_gate_abandon(gate);
        done(gate->context, NULL);
    }
}

/* The caller frees it. */
static char *describe_end(const struct health_gate *gate, struct captured *result)
{
    struct buffer text = {0};
    struct buffer *output = result->err.length ? &result->err : &result->out;
    exec_env_mask_output(gate->exec_env, output);
    char *said = text_ending(output, LINES_SHOWN);
    buffer_printf(&text, "--health-check %s%s%.1000s",
                  signal_describe_end(result->wait_status).text, *said ? ": " : "", said);
    free(said);
    return buffer_take(&text);
}

/* Returns the host's fault, or NULL. */
static char *judge_command(const struct health_gate *gate, struct captured *result)
{
    if (!result->failure)
        return NULL;
    if (result->wait_status == 0) {
        warning_send(gate->channel,
                     "--health-check was ended, as it had not finished within %s (a "
                     "quarter of --start-timeout); the host is used all the same",
                     duration_format(find_patience(gate)).text);
        return NULL;
    }
    char *text = describe_end(gate, result);
    int status = status_of_end(result->wait_status);
    if (status != STATUS_CANNOT_EXECUTE && status != STATUS_NOT_FOUND)
        return text;
    warning_send(gate->channel, "%s; the check could not run, so the host is used all the same",
                 text);
    free(text);
    return NULL;
}

static void on_commands_ended(void *context, struct captured *results)
{
    struct health_gate *gate = context;
    char *fault = NULL;
    for (size_t i = 0; i < gate->config->health_checks.count && !fault; i++)
        fault = judge_command(gate, &results[i]);
    gate->done(gate->context, fault);
    free(fault);
}

/* A command travels in a variable, so that a secret in it shows in no process's arguments. */
void health_gate_run_commands(struct health_gate *gate, const struct exec_env *exec_env,
                              health_gate_fn *done)
{
    const struct strv *commands = &gate->config->health_checks;
    gate->done = done;
    gate->exec_env = exec_env;
    if (commands->count == 0) {
        done(gate->context, NULL);
        return;
    }
    struct strv argv = {0};
    struct strv *envs = mem_array(commands->count, sizeof *envs);
    struct capture *captures = mem_array(commands->count, sizeof *captures);
    strv_add_each(&argv, "/bin/sh", "-c", "eval \"$" COMMAND_VARIABLE "\"");
    for (size_t i = 0; i < commands->count; i++) {
        strv_add_all(&envs[i], &exec_env->env);
        env_set(&envs[i], COMMAND_VARIABLE, commands->items[i]);
        env_set(&envs[i], "RANKRUN_HOST", gate->config->label ? gate->config->label : "");
        captures[i] = (struct capture){&argv, &envs[i], NULL, find_patience(gate)};
    }
    capture_start(&gate->commands, captures, commands->count, commands->count, on_commands_ended,
                  gate);
    for (size_t i = 0; i < commands->count; i++)
        strv_free(&envs[i]);
    free(captures);
    free(envs);
    strv_free(&argv);
}

void health_gate_abandon(struct health_gate *gate)
{
    stop_reading_directory(gate);
    stop_reading_state(gate);
    capture_cancel(&gate->commands);
}
