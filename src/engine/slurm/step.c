#include "engine/slurm/step.h"

#include "base/file.h"
#include "base/text.h"
#include "engine/slurm/gpus.h"
#include "engine/slurm/srun.h"
#include "job/ranges.h"

#include <errno.h>
#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#define NODE_MARK "rankrun-node:"
enum { LONGEST_LINE = 16 << 10, LINES_SHOWN = 3 };

static void add_task(struct step *step, size_t agent)
{
    step->tasks = mem_grow(step->tasks, step->task_count, sizeof *step->tasks);
    step->tasks[step->task_count++].agent = agent;
}

static int compare_places(const void *left, const void *right, void *context)
{
    const struct host *hosts = context;
    uint32_t a = hosts[((const struct task *)left)->agent].place;
    uint32_t b = hosts[((const struct task *)right)->agent].place;
    return (a > b) - (a < b);
}

size_t steps_make(const struct hosts *hosts, struct step **steps)
{
    struct step common = {0};
    size_t count = 0;
    *steps = mem_array(hosts->count, sizeof **steps);
    for (size_t i = 0; i < hosts->count; i++)
        add_task(gpus_need_own_step(&hosts->items[i]) ? &(*steps)[count++] : &common, i);
    if (common.task_count) {
        qsort_r(common.tasks, common.task_count, sizeof *common.tasks, compare_places,
                hosts->items);
        (*steps)[count++] = common;
    }
    *steps = mem_resize(*steps, count, sizeof **steps);
    for (struct step *step = *steps; step < *steps + count; step++)
        for (size_t i = 0; i < step->task_count; i++)
            step->tasks[i] = (struct task){.agent = step->tasks[i].agent,
                                           .node = hosts->items[step->tasks[i].agent].name,
                                           .label = i};
    return count;
}

void steps_free(struct step *steps, size_t count)
{
    for (struct step *step = steps; step < steps + count; step++) {
        guarded_process_free(&step->srun);
        if (step->stream)
            bufferevent_free(step->stream);
        for (size_t i = 0; i < step->task_count; i++)
            free(step->tasks[i].failure);
        free(step->tasks);
    }
    free(steps);
}

void step_add_arguments(const struct step *step, const struct job *job, const struct hosts *hosts,
                        struct strv *argv)
{
    struct strv names = {0};
    for (size_t i = 0; i < step->task_count; i++)
        strv_add(&names, hosts->items[step->tasks[i].agent].name);
    char *nodes = ranges_fold(&names);
    strv_printf(argv, "--nodelist=%s", nodes);
    strv_printf(argv, "--nodes=%zu", step->task_count);
    strv_printf(argv, "--ntasks=%zu", step->task_count);
    strv_add_each(argv, "--ntasks-per-node=1", "--job-name=rankrun", "--label");
    const struct host *first = &hosts->items[step->tasks[0].agent];
    (first->avoids_overlap ? srun_add_flags_but_overlap : srun_add_flags)(argv);
    if (first->gpu_request)
        strv_add_each(argv, first->gpu_request, "--gpu-bind=none");
    /* The ranks live in this step, so it needs the arguments also where another srun
     * provides MPI. */
    if (!job_names_launcher(job))
        strv_add_all(argv, &job->engine_args);
    strv_add_each(argv, "--mpi=none", "/bin/sh", "-c");
    strv_printf(argv, "echo " NODE_MARK "$SLURMD_NODENAME; %s", bootstrap_task_command);
    free(nodes);
    strv_free(&names);
}

static void send_all(struct step *step, const struct buffer *bytes)
{
    if (bytes->length)
        bufferevent_write(step->stream, bytes->data, bytes->length);
}

/* Returns what follows the " 7: " of --label, or NULL for a line of srun's own. */
static const char *read_label(const char *line, size_t *task)
{
    char *end = NULL;
    *task = strtoul(line, &end, 10);
    return end != line && text_starts_with(end, ": ") ? end + 2 : NULL;
}

static struct task *find_labelled(const struct step *step, size_t label)
{
    struct task *task = &step->tasks[label];
    for (size_t i = 0; task->label != label; i++)
        task = &step->tasks[i];
    return task;
}

/* Slurm may order a step's nodes by the network's topology. */
static void note_node(const struct step *step, struct task *assumed, const char *node)
{
    for (struct task *task = step->tasks;
         !text_equal(assumed->node, node) && task < step->tasks + step->task_count; task++) {
        if (text_equal(task->node, node)) {
            size_t label = assumed->label;
            assumed->label = task->label;
            task->label = label;
        }
    }
}

static void answer(struct step *step, const char *line)
{
    size_t index = 0;
    const char *text = read_label(line, &index);
    if (!text || index >= step->task_count)
        return;
    struct task *task = find_labelled(step, index);
    if (text_starts_with(text, NODE_MARK)) {
        note_node(step, task, text + strlen(NODE_MARK));
        return;
    }
    struct error err;
    enum bootstrap_step wanted = bootstrap_read_line(text, &err);
    if (wanted == BOOTSTRAP_WANTS_BINARY && ++task->copies_wanted > step->copies_sent) {
        step->copies_sent++;
        send_all(step, &step->bootstrap->binary);
    } else if (wanted == BOOTSTRAP_FAILED) {
        str_replace(&task->failure, str_copy(err.text));
        step->finished(step->context, task->agent);
    }
}

static void on_readable(struct bufferevent *stream, void *context)
{
    struct evbuffer *heard = bufferevent_get_input(stream);
    for (char *line; (line = evbuffer_readln(heard, NULL, EVBUFFER_EOL_LF)); free(line))
        answer(context, line);
    if (evbuffer_get_length(heard) > LONGEST_LINE)
        evbuffer_drain(heard, evbuffer_get_length(heard));
}

static void on_srun_ended(void *context)
{
    struct step *step = context;
    struct buffer rest = {0}; /* which may say why a task has failed */
    fd_read_all(bufferevent_getfd(step->stream), SIZE_MAX / 2, &rest);
    struct evbuffer *heard = bufferevent_get_input(step->stream);
    evbuffer_unfreeze(heard, false);
    evbuffer_add(heard, buffer_text(&rest), rest.length);
    buffer_free(&rest);
    on_readable(step->stream, step);
    for (size_t i = 0; i < step->task_count; i++)
        step->finished(step->context, step->tasks[i].agent);
}

int step_start(struct step *step, struct guarded_command command, const struct ticket *ticket,
               struct error *err)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return fail(err, "cannot make a socket for srun: %s; check ulimit -n", strerror(errno));
    step->stream = loop_stream(ends[0], true);
    bufferevent_setcb(step->stream, on_readable, NULL, NULL, step);
    bufferevent_enable(step->stream, EV_READ);
    char *line = ticket_write(ticket);
    evbuffer_add_printf(bufferevent_get_output(step->stream), "%s\n", line);
    free(line);
    send_all(step, &step->bootstrap->script);
    step->srun = (struct guarded_process){.ended = on_srun_ended, .context = step};
    command.stream_fd = ends[1];
    int result = guarded_process_start(&step->srun, command, err);
    close(ends[1]);
    return result;
}

static bool concerns(const char *line, const char *node)
{
    char *mention = str_format(" %s: ", node);
    bool does = !strstr(line, ": task") || strstr(line, mention);
    free(mention);
    return does;
}

void step_add_stderr_tail(const struct step *step, size_t task, const char *node,
                          struct strv *lines)
{
    struct buffer output = {0};
    struct strv all = {0};
    struct buffer own = {0};
    struct buffer general = {0};
    guarded_process_read_output(&step->srun, &output);
    strv_add_split(&all, buffer_text(&output), '\n');
    for (size_t i = 0; i < all.count; i++) {
        size_t label = 0;
        const char *text = read_label(all.items[i], &label);
        if (text ? label == step->tasks[task].label : concerns(all.items[i], node))
            buffer_printf(text ? &own : &general, "%s\n", text ? text : all.items[i]);
    }
    text_last_lines(own.length ? &own : &general, LINES_SHOWN, lines);
    buffer_free(&general);
    buffer_free(&own);
    strv_free(&all);
    buffer_free(&output);
}
