#include "agent/host/setup_script.h"

#include "base/env.h"
#include "base/file.h"
#include "base/signals.h"
#include "base/status.h"
#include "base/text.h"
#include "job/secrets.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

enum { SCRIPT_FD = 3, RESULT_FD = 4, KEPT_OUTPUT = 4096, LINES_SHOWN = 8 };

/* One word that holds a slash or ends in .sh is meant as a file, even where it is missing. */
static bool looks_like_file(const char *text)
{
    return !strpbrk(text, " \t\n;=$") && (strchr(text, '/') || text_ends_with(text, ".sh"));
}

static int add_step(struct buffer *script, const struct exec_env *exec_env, const char *step,
                    struct error *err)
{
    char *located = exec_env_locate(exec_env, step);
    char *file = path_join(exec_env->directory, located);
    bool is_file = path_is_file(file);
    int result = 0;
    if (!is_file && looks_like_file(step))
        result = fail(err,
                      "--setup: %s does not exist; check the path, and that the file is on "
                      "every host",
                      file);
    buffer_add_text(script, is_file ? ". " : "eval ");
    text_add_quoted(script, is_file ? file : step);
    /* Not "|| exit", which would switch off a "set -e" inside. The redirections leave our
     * descriptors' numbers free for the user's use. */
    buffer_printf(script, " %d<&- %d>&-\ncase $? in 0) ;; *) exit ;; esac\n", SCRIPT_FD, RESULT_FD);
    free(file);
    free(located);
    return result;
}

static int write_script(int fd, const struct exec_env *exec_env, struct error *err)
{
    struct buffer script = {0};
    int result = 0;
    for (size_t i = 0; i < exec_env->config->setup.count && result == 0; i++)
        result = add_step(&script, exec_env, exec_env->config->setup.items[i], err);
    char *self = process_own_binary();
    buffer_printf(&script, "exec %s agent --report >&%d\n", self, RESULT_FD);
    fd_write_all(fd, script.data, script.length);
    free(self);
    buffer_free(&script);
    return result;
}

static int start_shell(struct setup *setup, const struct exec_env *exec_env, int script_fd,
                       void (*ended)(void *context), void *context, struct error *err)
{
    /* Environment modules and conda are written for bash. */
    char *bash = path_search(NULL, (const char *const[]){"bash", NULL});
    char *argv[] = {bash ? "bash" : "sh", "/dev/fd/3", NULL};
    struct spawn spawn = {
        .path = bash ? bash : "/bin/sh",
        .argv = argv,
        .envp = exec_env->env.items,
        .fds = {SPAWN_NOTHING, setup->output_fd, setup->output_fd, script_fd, setup->result_fd},
        .fd_count = RESULT_FD + 1,
        .death_signal = SIGKILL,
    };
    int result = subprocess_start(&setup->shell, &spawn, ended, context) < 0
                     ? fail(err, "--setup: cannot start %s: %s", spawn.path, strerror(errno))
                     : 0;
    free(bash);
    return result;
}

static void close_files(struct setup *setup)
{
    subprocess_forget(&setup->shell);
    fd_close(&setup->output_fd);
    fd_close(&setup->result_fd);
}

void setup_abandon(struct setup *setup)
{
    if (setup->shell.pid)
        close_files(setup);
}

int setup_start(struct setup *setup, const struct exec_env *exec_env, void (*ended)(void *context),
                void *context, struct error *err)
{
    int script_fd = fd_create_memory_file("setup");
    setup->output_fd = fd_create_memory_file("setup-output");
    setup->result_fd = fd_create_memory_file("setup-result");
    int result = write_script(script_fd, exec_env, err);
    if (result == 0)
        result = start_shell(setup, exec_env, script_fd, ended, context, err);
    fd_close(&script_fd);
    if (result < 0)
        close_files(setup);
    return result;
}

int setup_report(void)
{
    struct process_limits limits = {0};
    process_read_limits(&limits);
    bool whole = fd_write_all(STDOUT_FILENO, (char *)&limits, sizeof limits) == sizeof limits &&
                 fd_write_packed(STDOUT_FILENO, environ);
    return whole ? 0 : STATUS_OWN_FAILURE;
}

static void adopt_report(struct exec_env *exec_env, struct buffer *report)
{
    memcpy(&exec_env->limits, report->data, sizeof exec_env->limits);
    exec_env->has_limits = true;
    strv_free(&exec_env->env);
    strv_add_packed(&exec_env->env, buffer_text(report) + sizeof exec_env->limits,
                    report->length - sizeof exec_env->limits);
}

static int explain_failure(int wait_status, const struct buffer *output, struct error *err)
{
    struct strv lines = {0};
    text_last_lines(output, LINES_SHOWN, &lines);
    char *last_lines = strv_join(&lines, "\n");
    if (wait_status == 0)
        error_set(err, "--setup called exit or exec, which loses its environment; use return");
    else
        error_set(err, "--setup %s; its last command has to succeed%s%s",
                  signal_describe_end(wait_status).text, lines.count ? "\n" : "", last_lines);
    free(last_lines);
    strv_free(&lines);
    return -1;
}

int setup_collect(struct setup *setup, struct exec_env *exec_env, struct buffer *output,
                  struct error *err)
{
    int wait_status = setup->shell.wait_status;
    struct buffer report = {0};
    fd_read_end(setup->output_fd, KEPT_OUTPUT, output);
    if (output->length)
        exec_env_mask_output(exec_env, output);
    fd_read_end(setup->result_fd, FRAME_MAX_PAYLOAD, &report);
    close_files(setup);
    bool succeeded = wait_status == 0 && report.length >= sizeof exec_env->limits;
    if (succeeded)
        adopt_report(exec_env, &report);
    buffer_free(&report);
    return succeeded ? 0 : explain_failure(wait_status, output, err);
}
