#include "control/salloc.h"

#include "base/capture.h"
#include "base/env.h"
#include "base/file.h"
#include "base/interrupts.h"
#include "base/loop.h"
#include "base/process.h"
#include "base/signals.h"
#include "base/status.h"
#include "base/text.h"
#include "engine/slurm/gpu_share.h"
#include "engine/slurm/request.h"
#include "job/secrets.h"
#include "output/events.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

enum { READ_SIZE = 16 << 10, LINES_SHOWN = 6 };
#define FIRST_NEWS ((millis)250)
#define RAREST_NEWS (10 * MINUTE)
#define SLURM_TIMEOUT (10 * SECOND)
/* After SIGTERM salloc may spin for ever, if its command exits at the same moment. */
#define SIGNAL_GIVE_UP SIGHUP

struct queue_wait {
    struct salloc *salloc;
    const struct job *job;
    const struct strv *env;
    struct event *holder;
    struct event *news_timer;
    struct buffer variables; /* each ends with a NUL, and an empty one ends them */
    millis began;
    millis news_interval;
    unsigned long queued_id; /* once salloc has said that it must wait */
    int stop_signal;
    struct capture_batch *question;
};

static bool is_granted(const struct queue_wait *waiting)
{
    const struct buffer *variables = &waiting->variables;
    return variables->length >= 2 && memcmp(variables->data + variables->length - 2, "\0", 2) == 0;
}

static void on_holder(EVENT_ARGS)
{
    struct queue_wait *waiting = context;
    ssize_t got = read(event_fd, buffer_reserve(&waiting->variables, READ_SIZE), READ_SIZE);
    if (got > 0)
        waiting->variables.length += (size_t)got;
    else
        event_del(waiting->holder);
}

static bool on_interrupt(void *context, const struct interrupt *interrupt)
{
    if (interrupt->kind == INTERRUPT_STOP)
        ((struct queue_wait *)context)->stop_signal = interrupt->number;
    return interrupt->kind == INTERRUPT_STOP;
}

static bool is_over(void *context)
{
    const struct queue_wait *waiting = context;
    return is_granted(waiting) || waiting->salloc->process.has_ended || waiting->stop_signal;
}

static unsigned long read_queued_id(const struct salloc *salloc)
{
    static const char sign[] = "Pending job allocation ";
    struct buffer said = {0};
    fd_read_end(salloc->stderr_fd, READ_SIZE, &said);
    const char *found = strstr(buffer_text(&said), sign);
    unsigned long id = found ? strtoul(found + strlen(sign), NULL, 10) : 0;
    buffer_free(&said);
    return id;
}

static void on_reason(void *context, struct captured *answer)
{
    struct queue_wait *waiting = context;
    char *why = text_ending(&answer->out, 1);
    millis waited = (clock_now() - waiting->began) / SECOND * SECOND;
    note(LEVEL_NEWS, "Slurm job %lu is waiting in the queue%s%s%s%s", waiting->queued_id,
         waited ? ", after " : "", waited ? duration_format(waited).text : "", *why ? "; " : "",
         why);
    free(why);
    waiting->news_interval = min_millis((waiting->news_interval * 2) + (30 * SECOND), RAREST_NEWS);
    timer_start(waiting->news_timer, waiting->news_interval);
}

static void on_news_due(EVENT_ARGS)
{
    struct queue_wait *waiting = context;
    waiting->queued_id = read_queued_id(waiting->salloc);
    if (!waiting->queued_id) {
        timer_start(waiting->news_timer, waiting->news_interval);
        return;
    }
    struct strv argv = {0};
    strv_add_each(&argv, "squeue", "--noheader", "--format=reason: %r; expected start: %S");
    strv_printf(&argv, "--jobs=%lu", waiting->queued_id);
    capture_start(&waiting->question, &(struct capture){&argv, waiting->env, NULL, SLURM_TIMEOUT},
                  1, 1, on_reason, waiting);
    strv_free(&argv);
}

static int explain_refusal(const struct salloc *salloc, struct error *err)
{
    struct buffer said = {0};
    fd_read_end(salloc->stderr_fd, READ_SIZE, &said);
    char *lines = text_ending(&said, LINES_SHOWN);
    error_set(err, "Slurm gave no allocation for: %s\n%s", salloc->request, lines);
    free(lines);
    buffer_free(&said);
    return -1;
}

static int conclude(struct queue_wait *waiting, struct error *err)
{
    struct salloc *salloc = waiting->salloc;
    if (waiting->stop_signal) {
        if (salloc->process.pid)
            kill(salloc->process.pid, SIGNAL_GIVE_UP);
        return fail_stopped(waiting->stop_signal, err,
                            "stopped by %s while waiting for an allocation",
                            signal_name(waiting->stop_signal).text);
    }
    if (!is_granted(waiting))
        return explain_refusal(salloc, err);
    strv_add_packed(&salloc->variables, waiting->variables.data, waiting->variables.length - 1);
    strv_add_all(&salloc->engine_env, waiting->env);
    env_put_all(&salloc->engine_env, &salloc->variables);
    if (waiting->queued_id || isatty(STDERR_FILENO) || waiting->job->verbose)
        note(LEVEL_NEWS, "got Slurm job %s, on %.200s",
             env_text(&salloc->variables, "SLURM_JOB_ID"),
             env_text(&salloc->variables, "SLURM_JOB_NODELIST"));
    return 0;
}

static int start_salloc(struct salloc *salloc, struct strv *argv, const struct strv *env,
                        struct error *err)
{
    char *path = env_find_program(env, "salloc");
    if (!path)
        return fail(err, "salloc is not on PATH, and --engine slurm, --partition, --account, "
                         "--time and --slurm-arg ask Slurm for "
                         "an allocation; load Slurm with --setup, or drop them");
    strv_add(argv, "--kill-command=TERM");
    strv_add_owned(argv, process_own_binary());
    strv_add_each(argv, "agent", "--hold");
    int ends[2] = {-1, -1};
    salloc->stderr_fd = fd_create_memory_file("salloc");
    int result = socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends);
    struct spawn spawn = {.path = path,
                          .argv = argv->items,
                          .envp = env->items,
                          .fds = {ends[1], ends[1], salloc->stderr_fd},
                          .fd_count = 3,
                          .death_signal = SIGNAL_GIVE_UP};
    if (result < 0 || subprocess_start(&salloc->process, &spawn, NULL, NULL) < 0)
        result = fail(err, "cannot start %s: %s", path, strerror(errno));
    salloc->holder_fd = ends[0];
    fd_close(&ends[1]);
    free(path);
    return result;
}

static int request(struct salloc *salloc, const struct job *job, const struct strv *env,
                   struct error *err)
{
    struct strv argv = {0};
    struct strv masked = {0};
    strv_add(&argv, "salloc");
    int result = request_add_flags(job, false, &argv, err);
    if (result == 0)
        gpu_share_add_flags(&argv, env);
    secrets_mask_arguments(&masked, &argv);
    salloc->request = text_command_line(&masked);
    if (result == 0)
        result = start_salloc(salloc, &argv, env, err);
    strv_free(&masked);
    strv_free(&argv);
    return result;
}

int salloc_obtain(struct salloc *salloc, const struct job *job, const struct strv *env,
                  struct error *err)
{
    *salloc = (struct salloc){.holder_fd = -1, .stderr_fd = -1, .requested = clock_wall()};
    if (request(salloc, job, env, err) < 0)
        return -1;
    struct interrupt_listener listener;
    struct queue_wait waiting = {.salloc = salloc,
                                 .job = job,
                                 .env = env,
                                 .holder =
                                     loop_watcher(salloc->holder_fd, EV_READ, on_holder, &waiting),
                                 .news_timer = loop_timer(on_news_due, &waiting),
                                 .began = clock_now(),
                                 .news_interval = FIRST_NEWS};
    interrupts_listen(&listener, on_interrupt, &waiting);
    event_add(waiting.holder, NULL);
    timer_start(waiting.news_timer, FIRST_NEWS);
    loop_run(is_over, &waiting, NEVER);
    int result = conclude(&waiting, err);
    interrupts_stop_listening(&listener);
    capture_cancel(&waiting.question);
    event_release(&waiting.holder);
    event_release(&waiting.news_timer);
    buffer_free(&waiting.variables);
    return result;
}

void salloc_release(struct salloc *salloc)
{
    fd_close(&salloc->holder_fd);
    subprocess_wait(&salloc->process, SLURM_TIMEOUT);
    fd_close(&salloc->stderr_fd);
    strv_free(&salloc->variables);
    strv_free(&salloc->engine_env);
    free(salloc->request);
}

int salloc_hold(void)
{
    prctl(PR_SET_NAME, "rankrun-holder");
    for (char **entry = environ; *entry; entry++)
        if (text_starts_with(*entry, "SLURM_") || text_starts_with(*entry, "_SLURM_"))
            fd_write_all(STDOUT_FILENO, *entry, strlen(*entry) + 1);
    fd_write_all(STDOUT_FILENO, "", 1);
    for (char byte = 0; read(STDIN_FILENO, &byte, 1) > 0;)
        continue;
    return 0;
}
