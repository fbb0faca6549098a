#include "base/capture.h"

#include "base/env.h"
#include "base/file.h"
#include "base/interrupts.h"
#include "base/loop.h"
#include "base/signals.h"
#include "base/subprocess.h"
#include "base/text.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

enum { LARGEST_OUTPUT = 64 << 20, KEPT_STDERR_TAIL = 4096, LINES_SHOWN = 6, STREAMS = 3 };

struct captured_command {
    struct capture_batch *batch;
    struct capture capture;
    struct strv argv;
    struct subprocess child;
    struct event *timer; /* NULL unless it is running */
    int fds[STREAMS];
};

struct capture_batch {
    struct capture_batch **handle;
    struct captured_command *commands;
    struct captured *results;
    size_t count;
    size_t width;
    size_t started;
    size_t running;
    struct event *done_timer;
    void (*done)(void *context, struct captured *results);
    void *context;
};

static void release(struct captured_command *command)
{
    subprocess_kill(&command->child);
    for (int i = 0; i < STREAMS && command->timer; i++)
        fd_close(&command->fds[i]);
    command->batch->running -= command->timer != NULL;
    event_release(&command->timer);
}

static char *explain(const struct captured_command *command, const struct captured *result)
{
    const char *name = path_last_name(command->argv.items[0]);
    if (!command->child.has_ended)
        return str_format("%s did not answer within %s", name,
                          duration_format(command->capture.timeout).text);
    char *lines = text_ending(result->err.length ? &result->err : &result->out, LINES_SHOWN);
    str_replace(&lines, str_format("%s %s%s%s", name, signal_describe_end(result->wait_status).text,
                                   *lines ? ":\n" : "", lines));
    return lines;
}

static void start_those_due(struct capture_batch *batch);

static void collect(void *context)
{
    struct captured_command *command = context;
    struct capture_batch *batch = command->batch;
    struct captured *result = &batch->results[command - batch->commands];
    fd_read_end(command->fds[STDOUT_FILENO], LARGEST_OUTPUT, &result->out);
    fd_read_end(command->fds[STDERR_FILENO], KEPT_STDERR_TAIL, &result->err);
    result->wait_status = command->child.wait_status;
    if (!command->child.has_ended || result->wait_status)
        result->failure = explain(command, result);
    release(command);
    start_those_due(batch);
}

static void on_overdue(EVENT_ARGS)
{
    collect(context);
}

static void start(struct captured_command *command, struct captured *result)
{
    const struct capture *capture = &command->capture;
    const char *name = command->argv.items[0];
    char *path = strchr(name, '/') ? str_copy(name) : env_find_program(capture->env, name);
    if (!path) {
        result->failure = str_format("%s is not on PATH", name);
        return;
    }
    struct spawn spawn = {.path = path,
                          .argv = command->argv.items,
                          .envp = capture->env->items,
                          .fd_count = STREAMS,
                          .death_signal = SIGKILL};
    for (int i = 0; i < STREAMS; i++)
        spawn.fds[i] = command->fds[i] = fd_create_memory_file("capture");
    if (capture->input)
        fd_write_all(spawn.fds[STDIN_FILENO], capture->input, strlen(capture->input));
    lseek(spawn.fds[STDIN_FILENO], 0, SEEK_SET);
    command->batch->running++;
    command->timer = loop_timer(on_overdue, command);
    timer_start(command->timer, capture->timeout);
    if (subprocess_start(&command->child, &spawn, collect, command) < 0) {
        result->failure = str_format("cannot start %s: %s", path, strerror(errno));
        release(command);
    }
    free(path);
}

static void start_those_due(struct capture_batch *batch)
{
    for (; batch->started < batch->count && batch->running < batch->width; batch->started++)
        start(&batch->commands[batch->started], &batch->results[batch->started]);
    if (batch->running == 0)
        timer_start(batch->done_timer, 0);
}

/* The handle is cleared first, because `done` may start another batch with the same handle. */
static void on_done(EVENT_ARGS)
{
    struct capture_batch *batch = context;
    *batch->handle = NULL;
    batch->done(batch->context, batch->results);
    capture_cancel(&batch);
}

void capture_start(struct capture_batch **handle, const struct capture *captures, size_t count,
                   size_t width, void (*done)(void *context, struct captured *results),
                   void *context)
{
    struct capture_batch *batch = *handle = mem_array(1, sizeof *batch);
    *batch = (struct capture_batch){.handle = handle,
                                    .commands = mem_array(count, sizeof *batch->commands),
                                    .results = mem_array(count, sizeof *batch->results),
                                    .count = count,
                                    .width = width,
                                    .done_timer = loop_timer(on_done, batch),
                                    .done = done,
                                    .context = context};
    for (size_t i = 0; i < count; i++) {
        batch->commands[i] = (struct captured_command){.batch = batch, .capture = captures[i]};
        strv_add_all(&batch->commands[i].argv, captures[i].argv);
    }
    start_those_due(batch);
}

void capture_cancel(struct capture_batch **handle)
{
    struct capture_batch *batch = *handle;
    if (!batch)
        return;
    for (size_t i = 0; i < batch->count; i++) {
        release(&batch->commands[i]);
        strv_free(&batch->commands[i].argv);
    }
    captured_free(batch->results, batch->count);
    event_release(&batch->done_timer);
    free(batch->commands);
    free(batch);
    *handle = NULL;
}

void captured_free(struct captured *results, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        free(results[i].failure);
        buffer_free(&results[i].out);
        buffer_free(&results[i].err);
    }
    free(results);
}

struct awaited_batch {
    struct capture_batch *batch;
    struct captured *results;
    size_t count;
};

static void take_results(void *context, struct captured *results)
{
    struct awaited_batch *awaited = context;
    memcpy(awaited->results, results, awaited->count * sizeof *results);
    memset(results, 0, awaited->count * sizeof *results);
}

static bool is_over(void *context)
{
    return !((struct awaited_batch *)context)->batch || interrupts_kept_stop();
}

struct captured *capture_all(const struct capture *captures, size_t count, size_t width)
{
    struct awaited_batch awaited = {NULL, mem_array(count, sizeof(struct captured)), count};
    capture_start(&awaited.batch, captures, count, interrupts_kept_stop() ? 0 : width, take_results,
                  &awaited);
    loop_run(is_over, &awaited, NEVER);
    for (size_t i = 0; i < count && awaited.batch; i++)
        awaited.results[i].failure =
            str_format("%s was stopped by %s", path_last_name(captures[i].argv->items[0]),
                       signal_name(interrupts_kept_stop()).text);
    capture_cancel(&awaited.batch);
    return awaited.results;
}

static int give_answer(const struct captured *result, struct buffer *out, struct error *err)
{
    buffer_add(out, result->out.data, result->out.length);
    return result->failure ? fail(err, "%s", result->failure) : 0;
}

int capture_run(struct capture capture, struct buffer *out, struct error *err)
{
    struct captured *result = capture_all(&capture, 1, 1);
    int outcome = give_answer(result, out, err);
    if (outcome < 0 && interrupts_kept_stop())
        error_mark_stopped(err, interrupts_kept_stop());
    captured_free(result, 1);
    return outcome;
}

static void cache_answer(void *context, struct captured *results)
{
    struct capture_cache *cache = context;
    cache->answers[cache->questions.count - 1] = *results;
    *results = (struct captured){0};
    cache->answered(cache->context);
}

int capture_ask(struct capture_cache *cache, struct capture capture, struct buffer *out,
                struct error *err)
{
    if (!cache)
        return capture_run(capture, out, err);
    char *question = text_command_line(capture.argv);
    size_t known = 0;
    while (known < cache->questions.count && !text_equal(cache->questions.items[known], question))
        known++;
    if (!cache->running && known == cache->questions.count) {
        cache->answers = mem_grow(cache->answers, known, sizeof *cache->answers);
        strv_add(&cache->questions, question);
        capture_start(&cache->running, &capture, 1, 1, cache_answer, cache);
    }
    free(question);
    return cache->running ? fail(err, "%s has not answered yet", capture.argv->items[0])
                          : give_answer(&cache->answers[known], out, err);
}

void capture_cache_free(struct capture_cache *cache)
{
    capture_cancel(&cache->running);
    captured_free(cache->answers, cache->questions.count);
    cache->answers = NULL;
    strv_free(&cache->questions);
}
