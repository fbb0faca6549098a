#include "control/caller.h"

#include "agent/host/exec_env.h"
#include "agent/host/setup_script.h"
#include "base/env.h"
#include "base/file.h"
#include "base/interrupts.h"
#include "base/loop.h"
#include "base/signals.h"
#include "base/text.h"
#include "job/variables.h"
#include "plan/framework_env.h"
#include "plan/rank_env.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

/* Where the home is a symbolic link, the directory must still be seen to lie in it. */
static char *current_directory(const char *home)
{
    char *directory = get_current_dir_name();
    if (!directory || !home || path_inside(directory, home))
        return directory;
    char *real_home = realpath(home, NULL);
    const char *rest = real_home ? path_inside(directory, real_home) : NULL;
    if (rest)
        str_replace(&directory, str_format("%s%s", home, rest));
    free(real_home);
    return directory;
}

char *caller_path(const char *path, struct error *err)
{
    if (*path == '/' || path_inside(path, "~"))
        return str_copy(path);
    const char *home = getenv("HOME");
    char *here = current_directory(home && *home == '/' ? home : NULL);
    if (here)
        str_replace(&here, path_join(here, path));
    else
        error_set(err,
                  "cannot tell the current directory: %s; cd to one that exists, or give --chdir "
                  "an absolute path",
                  strerror(errno));
    return here;
}

char *caller_locate(const struct job *job, const char *path)
{
    const char *home = getenv("HOME");
    char *directory = exec_env_move_home(job->chdir ? job->chdir : ".", NULL, home);
    char *located = exec_env_move_home(path, NULL, home);
    str_replace(&located, path_join(directory, located));
    free(directory);
    return located;
}

static void warn_if_identity(const struct strv *entries, const char *flag, struct strv *warnings)
{
    for (size_t i = 0; i < entries->count; i++) {
        const char *entry = entries->items[i];
        if (variable_is_identity(entry))
            strv_add_owned(warnings,
                           str_format("%s %.*s has no effect, because rankrun sets that variable%s",
                                      flag, (int)env_name_length(entry), entry,
                                      strncmp(entry, "MASTER_", 7)
                                          ? ""
                                          : "; use --master-addr and --master-port"));
    }
}

static int add_variables(const struct job *job, const struct strv *env, struct host_config *config,
                         struct error *err)
{
    for (char **entry = env->items; entry && *entry; entry++)
        if (strchr(*entry, '=') && !variable_describes_host(*entry) &&
            !variable_describes_launch(*entry))
            strv_add(&config->caller_env, *entry);
    for (size_t i = 0; i < job->env.count; i++) {
        const char *entry = job->env.items[i];
        const char *value = strchr(entry, '=') ? strchr(entry, '=') + 1 : env_get(env, entry);
        if (!value)
            return fail(err,
                        "--env %s: that variable is not set here; export it, or write %s=VALUE",
                        entry, entry);
        env_set(&config->env, entry, value);
    }
    strv_add_all(&config->unset, &job->unset);
    strv_add_all(&config->prepend, &job->prepend);
    for (const char *const *name = watched_variables; *name; name++)
        strv_add(&config->watched, *name);
    return 0;
}

static void add_modules(const struct strv *lists, struct strv *modules)
{
    for (size_t i = 0; i < lists->count; i++)
        strv_add_split(modules, lists->items[i], ',');
    for (size_t i = 0; i < modules->count; i++)
        str_replace(&modules->items[i], text_trimmed(modules->items[i]));
}

int caller_configure(const struct job *job, const struct strv *env, struct host_config *config,
                     struct strv *warnings, struct error *err)
{
    const char *home = getenv("HOME");
    *config = (struct host_config){
        .caller_home = home && *home == '/' ? str_copy(home) : NULL,
        .venv = str_copy_or_null(job->venv),
        .program = job->module || job->command.count == 0 ? NULL : str_copy(job->command.items[0]),
        .module = str_copy_or_null(job->module),
        .container = str_copy_or_null(job->container),
        .run_id = str_copy_or_null(job->run_id),
        .container_runtime = job->container_runtime,
        .inherits_cpus = job->bind == BIND_NONE,
        .iface = str_copy_or_null(job->iface),
        .wants_devices = !job_leaves_devices(job) || job->bind != BIND_NONE || job->container ||
                         job->framework == FRAMEWORK_ACCELERATE,
        .has_python_hook = !job->no_python_hook,
        .moves_compile_caches = true,
        .expects_one_world = job->framework != FRAMEWORK_NONE,
        .expects_mpi_world = job->framework != FRAMEWORK_NONE && !job->no_mpi,
        .master_port = job->master_port,
        .further_ports = job->framework == FRAMEWORK_TENSORFLOW ? FRAMEWORK_PORTS : 0,

        .grace = job->grace,
        .lost_timeout = job->lost_timeout,
        .start_timeout = job->start_timeout,
        .reads_health = !job->no_health_gate,
        .may_use_gpus = job->accelerator != ACCELERATOR_CPU,
        .progress_file = str_copy_or_null(job->progress_file),
        .progress_interval = job_progress_interval(job),
    };
    job_add_arguments(job, &config->arguments);
    strv_add_all(&config->setup, &job->setup);
    strv_add_all(&config->fail_on, &job->fail_on);
    strv_add_all(&config->health_checks, &job->health_checks);
    add_modules(&job->preload, &config->preload);
    strv_add_all(&config->mounts, &job->mounts);
    strv_add_all(&config->container_args, &job->container_args);
    warn_if_identity(&job->env, "--env", warnings);
    warn_if_identity(&job->unset, "--unset", warnings);
    config->directory = caller_path(job->chdir ? job->chdir : "", err);
    return config->directory ? add_variables(job, env, config, err) : -1;
}

struct local_setup {
    struct setup setup;
    int stop_signal;
};

static bool on_interrupt(void *context, const struct interrupt *interrupt)
{
    if (interrupt->kind == INTERRUPT_STOP)
        ((struct local_setup *)context)->stop_signal = interrupt->number;
    return interrupt->kind == INTERRUPT_STOP;
}

static bool is_over(void *context)
{
    const struct local_setup *local = context;
    return local->setup.shell.has_ended || local->stop_signal;
}

static int run_setup_here(struct exec_env *exec_env, millis timeout, struct error *err)
{
    struct local_setup local = {0};
    struct interrupt_listener listener;
    struct buffer output = {0};
    interrupts_listen(&listener, on_interrupt, &local);
    int result = setup_start(&local.setup, exec_env, NULL, NULL, err);
    if (result == 0)
        loop_run(is_over, &local, timeout);
    interrupts_stop_listening(&listener);
    if (result < 0)
        return -1;
    subprocess_kill(&local.setup.shell);
    result = setup_collect(&local.setup, exec_env, &output, err);
    buffer_free(&output);
    if (local.stop_signal)
        return fail_stopped(local.stop_signal, err, "--setup was stopped by %s",
                            signal_name(local.stop_signal).text);
    if (!local.setup.shell.has_ended)
        return fail(err, "--setup was still running after %s (--start-timeout)",
                    duration_format(timeout).text);
    return result;
}

int caller_engine_env(const struct job *job, const struct host_config *config, const char *program,
                      struct strv *env, struct error *err)
{
    char *found = program && config->setup.count ? env_find_program(env, program) : NULL;
    bool needs_setup = program && config->setup.count && !found;
    free(found);
    if (!needs_setup)
        return 0;
    struct exec_env exec_env = {
        .config = config, .directory = str_copy(config->directory), .env = *env};
    int result = run_setup_here(&exec_env, job->start_timeout, err);
    *env = exec_env.env;
    exec_env.env = (struct strv){0};
    exec_env_free(&exec_env);
    return result < 0
               ? fail_within(err, "%s is not on PATH, and on this machine %s", program, err->text)
               : 0;
}
