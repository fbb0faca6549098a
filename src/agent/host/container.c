#include "agent/host/container.h"

#include "agent/host/container_choice.h"
#include "agent/host/container_entry.h"
#include "agent/host/container_probe.h"
#include "agent/host/program.h"
#include "agent/warning.h"
#include "base/env.h"
#include "base/file.h"
#include "base/mem.h"
#include "base/regex.h"
#include "base/status.h"
#include "base/strv.h"
#include "base/text.h"
#include "plan/container.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdbool.h>
#include <stdlib.h>
#include <unistd.h>

/* Off a terminal, a runtime says little while it converts a large image. */
#define LONGEST_SILENT_FETCH HOUR
#define PROGRESS_PAUSE (3 * SECOND)
enum { KEPT_OUTPUT = 4 << 20, LINES_SHOWN = 4 };

/* Where Apptainer is not installed setuid, root must ask for a user namespace; and without FUSE an
 * image file must be unpacked. */
enum apptainer_way { AS_INSTALLED, IN_USER_NAMESPACE, UNPACKED };

static char *locate(const struct exec_env *exec_env, const char *path)
{
    char *located = exec_env_locate(exec_env, path);
    str_replace(&located, path_join(exec_env->directory, located));
    return located;
}

static int find_image(struct container *container, struct exec_env *exec_env, struct error *err)
{
    const char *image = exec_env->config->container;
    container->image = locate(exec_env, image);
    bool is_file = access(container->image, R_OK) == 0;
    if (!is_file && !image_is_named(image))
        return fail(err,
                    "--container: cannot read the image %s: %s; check the path, and that it is on "
                    "every host. A name in a registry needs its tag, as in ubuntu:24.04",
                    container->image, strerror(errno));
    if (!is_file)
        str_replace(&container->image, str_copy(image));
    if (container_choose_runtime(container, exec_env, image_kind_of(image, is_file), err) < 0)
        return -1;
    if (!is_file)
        str_replace(&container->image, image_spell(image, container->kind->id));
    return 0;
}

static int add_mount(struct container *container, const struct exec_env *exec_env,
                     const char *mount, struct error *err)
{
    const char *rest = strchrnul(mount, ':');
    char *source = str_slice(mount, (size_t)(rest - mount));
    str_replace(&source, locate(exec_env, source));
    int result =
        path_exists(source)
            ? 0
            : fail(err, "--mount: %s does not exist; check the path, and that it is on every host",
                   source);
    strv_printf(&container->mounts, "%s%s", source, rest);
    free(source);
    return result;
}

static void force(struct exec_env *exec_env, const char *name, const char *value)
{
    char *forced =
        str_format("%s%.*s", exec_env->container_prefix, (int)env_name_length(name), name);
    env_set(&exec_env->env, forced, value);
    free(forced);
}

static void prepend_to_path(struct exec_env *exec_env, const char *directory)
{
    char *forced = str_format("%sPREPEND_PATH", exec_env->container_prefix);
    env_prepend(&exec_env->env, forced, directory);
    free(forced);
}

static void carry_options_inside(struct exec_env *exec_env)
{
    const struct host_config *config = exec_env->config;
    struct strv forced = {0};
    container_force_variables(exec_env->container_prefix, &config->env, &forced);
    env_put_all(&exec_env->env, &forced);
    strv_free(&forced);
    force(exec_env, CONTAINER_PROBE_VARIABLE, config->container);
    if (config->venv) {
        char *bin = path_join(exec_env->venv, "bin");
        prepend_to_path(exec_env, bin);
        free(bin);
    }
    for (size_t i = 0; i < config->prepend.count; i++) {
        const char *entry = config->prepend.items[i];
        char *directory = exec_env_locate(exec_env, strchr(entry, '=') + 1);
        if (text_starts_with(entry, "PATH="))
            prepend_to_path(exec_env, directory);
        free(directory);
    }
}

/* The runtime can extend only PATH. Other variables are set anew, from what the probe saw. */
static void extend_variables(struct exec_env *exec_env, const struct strv *seen)
{
    const struct strv *prepends = &exec_env->config->prepend;
    struct strv inside = {0};
    strv_add_all(&inside, seen);
    for (size_t i = 0; i < prepends->count; i++) {
        const char *entry = prepends->items[i];
        if (text_starts_with(entry, "PATH=") ||
            text_equal(env_get(&inside, entry), env_get(&exec_env->env, entry)))
            continue;
        char *directory = exec_env_locate(exec_env, strchr(entry, '=') + 1);
        env_prepend(&inside, entry, directory);
        force(exec_env, entry, env_get(&inside, entry));
        free(directory);
    }
    exec_env->container_python_path = str_copy_or_null(env_get(&inside, "PYTHONPATH"));
    strv_free(&inside);
}

static void add_command(const struct container *container, const struct exec_env *exec_env,
                        struct strv *argv)
{
    if (container->kind->holder_function) {
        container_entry_add_command(argv, container->holder.pid, exec_env->directory);
        return;
    }
    struct strv arguments = {0};
    if (container->way != AS_INSTALLED)
        strv_add(&arguments, "--userns");
    strv_add_all(&arguments, &exec_env->config->container_args);
    container_add_command(argv, exec_env->program, &arguments, &container->mounts,
                          exec_env->directory,
                          container->local_image ? container->local_image : container->image);
    strv_free(&arguments);
}

static void add_search(const struct exec_env *exec_env, struct strv *argv)
{
    const struct host_config *config = exec_env->config;
    char *program = config->program ? exec_env_locate(exec_env, config->program) : str_copy("sh");
    container_probe_add_command(argv, program_is_script(config) ? program : NULL, exec_env->venv);
    if (config->module || program_is_script(config))
        strv_add_each(argv, "python3", "python");
    else
        strv_add(argv, program);
    free(program);
}

static int start_container_probe(struct container *container, const struct exec_env *exec_env,
                                 struct error *err)
{
    struct strv argv = {0};
    add_command(container, exec_env, &argv);
    add_search(exec_env, &argv);
    container->step = CONTAINER_PROBING;
    container->output_fd = fd_create_memory_file("container");
    struct spawn spawn = {
        .path = exec_env->program,
        .argv = argv.items,
        .envp = exec_env->env.items,
        .fds = {SPAWN_NOTHING, container->output_fd, container->output_fd},
        .fd_count = 3,
        .death_signal = SIGKILL,
        .limits = exec_env->has_limits ? &exec_env->limits : NULL,
    };
    int result =
        subprocess_start(&container->probe, &spawn, container->step_ended, container->context) < 0
            ? fail(err, "cannot start %s: %s", exec_env->program, strerror(errno))
            : 0;
    if (result < 0)
        fd_close(&container->output_fd);
    strv_free(&argv);
    return result;
}

static void schedule_progress(const struct container *container)
{
    timer_start(container->progress_timer,
                min_millis(PROGRESS_PAUSE, container->exec_env->config->start_timeout / 4));
}

/* A progress bar's latest state is its last line. */
static void on_progress_due(EVENT_ARGS)
{
    struct container *container = context;
    if (!text_equal(container->last_output, buffer_text(&container->holder.output))) {
        str_replace(&container->last_output, str_copy(buffer_text(&container->holder.output)));
        container->printed_at = clock_now();
    }
    if (container->holder.has_image || clock_now() - container->printed_at > LONGEST_SILENT_FETCH)
        return;
    struct buffer said = {0};
    buffer_add_text(&said, buffer_text(&container->holder.output));
    exec_env_mask_output(container->exec_env, &said);
    char *last = text_ending(&said, 1);
    char *text =
        str_format("still fetching or unpacking %s, after %s%s%.200s", container->image,
                   duration_round(clock_now() - container->began).text, *last ? ": " : "", last);
    channel_send(container->channel, &(struct message){.type = MSG_FETCHING, .reason = text});
    schedule_progress(container);
    free(text);
    free(last);
    buffer_free(&said);
}

static void report_progress(struct container *container)
{
    if (container->progress_timer)
        return;
    container->began = clock_now();
    container->progress_timer = loop_timer(on_progress_due, container);
    schedule_progress(container);
}

static int start_script(struct container *container, const struct strv *argv,
                        const struct strv *env, struct error *err)
{
    container->holder.settled = container->step_ended;
    container->holder.context = container->context;
    if (container_holder_start(&container->holder, argv, env) < 0)
        return fail(err, "cannot start %s: %s", container->exec_env->program, strerror(errno));
    report_progress(container);
    return 0;
}

static int start_apptainer_function(struct container *container, const char *function,
                                    struct error *err)
{
    const struct exec_env *exec_env = container->exec_env;
    struct strv argv = {0};
    runtime_add_script_command(function, exec_env->program, container->image,
                               exec_env->config->run_id, &argv);
    strv_add_all(&argv, &exec_env->config->container_args);
    container->step = CONTAINER_FETCHING;
    int result = start_script(container, &argv, &exec_env->env, err);
    strv_free(&argv);
    return result;
}

static int start_unpacking(struct container *container, struct error *err)
{
    container->way = UNPACKED;
    return start_apptainer_function(container, "unpack_for_apptainer", err);
}

static bool is_mounted(const struct strv *mounts, const char *path, bool or_above)
{
    bool is_found = false;
    for (size_t i = 0; i < mounts->count && !is_found; i++) {
        const char *colon = strchr(mounts->items[i], ':');
        const char *start = colon ? colon + 1 : mounts->items[i];
        char *inside = str_slice(start, strcspn(start, ":"));
        is_found = or_above ? path_inside(path, inside) != NULL : text_equal(path, inside);
        free(inside);
    }
    return is_found;
}

/* Apptainer mounts these by itself, and a job is to see the same files under every runtime. */
static void list_mounts(const struct container *container, const struct exec_env *exec_env,
                        struct strv *mounts)
{
    const char *usual[] = {"/tmp", "/var/tmp", exec_env->home, exec_env->directory};
    for (size_t i = 0; i < COUNT_OF(usual); i++)
        if (usual[i] && usual[i][1] && path_is_directory(usual[i]) &&
            !is_mounted(mounts, usual[i], true) && !is_mounted(&container->mounts, usual[i], false))
            strv_add(mounts, usual[i]);
    for (size_t i = 0; i < container->mounts.count; i++)
        if (!strv_contains(mounts, container->mounts.items[i]))
            strv_add(mounts, container->mounts.items[i]);
}

static int start_holder(struct container *container, const struct exec_env *exec_env,
                        struct error *err)
{
    static const char *const device_paths[] = {"/dev/infiniband", "/dev/kfd", "/dev/dri",
                                               "/dev/accel"};
    struct strv mounts = {0};
    struct strv devices = {0};
    struct strv argv = {0};
    struct strv env = {0};
    bool may_use_gpus = exec_env->config->may_use_gpus;
    bool has_nvidia = may_use_gpus && path_exists("/dev/nvidiactl");
    for (size_t i = 0; i < COUNT_OF(device_paths); i++)
        if ((i == 0 || may_use_gpus) && path_exists(device_paths[i]))
            strv_add(&devices, device_paths[i]);
    list_mounts(container, exec_env, &mounts);
    runtime_add_holder_command(container->kind,
                               &(struct holder_request){exec_env->program, container->image,
                                                        exec_env->config->run_id, &mounts, &devices,
                                                        &exec_env->config->container_args,
                                                        has_nvidia, container->way},
                               &argv);
    /* enroot's hook for GPUs reads these, and takes them before the image's own. */
    strv_add_all(&env, &exec_env->env);
    env_offer(&env, "NVIDIA_VISIBLE_DEVICES", has_nvidia ? "all" : "void");
    env_offer(&env, "NVIDIA_DRIVER_CAPABILITIES", "compute,utility,video");
    if (getenv("SLURMD_NODENAME"))
        env_set(&env, "SLURMD_NODENAME", getenv("SLURMD_NODENAME"));
    container->step = CONTAINER_HOLDING;
    int result = start_script(container, &argv, &env, err);
    strv_free(&env);
    strv_free(&argv);
    strv_free(&devices);
    strv_free(&mounts);
    return result;
}

int container_begin(struct container *container, struct exec_env *exec_env, struct error *err)
{
    container->exec_env = exec_env;
    if (find_image(container, exec_env, err) < 0)
        return -1;
    for (size_t i = 0; i < exec_env->config->mounts.count; i++)
        if (add_mount(container, exec_env, exec_env->config->mounts.items[i], err) < 0)
            return -1;
    if (exec_env->venv)
        strv_add(&container->mounts, exec_env->venv);
    carry_options_inside(exec_env);
    if (container->kind->holder_function)
        return start_holder(container, exec_env, err);
    if (*container->image != '/')
        return start_apptainer_function(container, "fetch_for_apptainer", err);
    return start_container_probe(container, exec_env, err);
}

static void adopt(struct container *container, struct exec_env *exec_env, const char *name)
{
    const struct host_config *config = exec_env->config;
    struct strv *inside = &container->inside;
    if (config->module || config->program)
        strv_add(inside, name);
    program_add_python_words(exec_env, inside);
    add_command(container, exec_env, &exec_env->argv_start);
    strv_add_all(&exec_env->argv_start, inside);
}

static int read_finding(struct container *container, struct exec_env *exec_env,
                        const struct container_probe *probe, struct error *err)
{
    const struct host_config *config = exec_env->config;
    if (probe->finding == CONTAINER_PROBE_FOUND && probe->program) {
        container->isolates_ranks = probe->has_user_namespace && !container->kind->holder_function;
        container->mpi_library = str_copy_or_null(probe->library);
        /* A host may lack the file that the run's first host has named. */
        if (!container->kind->holder_function && !container->local_image &&
            *container->image != '/' && probe->image_file && path_is_file(probe->image_file))
            container->local_image = str_copy(probe->image_file);
        extend_variables(exec_env, &probe->env);
        adopt(container, exec_env, probe->program);
        return 0;
    }
    if (probe->finding == CONTAINER_PROBE_NO_VARIABLES)
        return fail(err,
                    "%s does not let variables in, so ranks would not know their numbers; it "
                    "lacks /.singularity.d/env/99-base.sh, which 'apptainer build' adds",
                    container->image);
    if (probe->finding == CONTAINER_PROBE_NO_VENV)
        return fail(err,
                    "--venv: the Python that %s was made from is not in the container; make the "
                    "environment inside it",
                    exec_env->venv);
    if (probe->finding == CONTAINER_PROBE_DENIED)
        return fail_with(STATUS_CANNOT_EXECUTE, err,
                         "%s cannot be executed in the container; check its permissions (chmod +x)",
                         config->program);
    if (probe->finding == CONTAINER_PROBE_MISSING && (config->module || program_is_script(config)))
        return fail_with(STATUS_NOT_FOUND, err,
                         "neither python3 nor python is on PATH in the container; choose another "
                         "image, or give --venv");
    return fail_with(STATUS_NOT_FOUND, err,
                     "%s is not in the container; check the path, or bring it in with --mount",
                     config->program);
}

/* Apptainer's complaint about a flag comes before a page of usage. enroot prints only the page. */
static char *pick_complaint(struct buffer *output)
{
    const char *line = strstr(buffer_text(output), "Error for command");
    line = line ? line : strstr(buffer_text(output), "Usage: enroot");
    return line ? str_slice(line, strcspn(line, "\n")) : text_ending(output, LINES_SHOWN);
}

static int try_next_way(struct container *container, const struct exec_env *exec_env,
                        struct buffer *output, struct error *err)
{
    const struct runtime_kind *kind = container->kind;
    exec_env_mask_output(exec_env, output);
    char *fetched = strstr(buffer_text(output), HOLDER_FETCHED "\n");
    if (fetched)
        buffer_drop_front(output, (size_t)(fetched - output->data) + strlen(HOLDER_FETCHED "\n"));
    if (!container->first_failure || kind->holder_function)
        str_replace(&container->first_failure, pick_complaint(output));
    if (!kind->holder_function && container->way == AS_INSTALLED) {
        container->way = IN_USER_NAMESPACE;
        return start_container_probe(container, exec_env, err);
    }
    if (container->holder.has_image && !container->holder.pid && ++container->way < kind->ways)
        return start_holder(container, exec_env, err);
    return fail(
        err,
        "%s cannot start %s; check the image, the mounts and any --container-arg. It said:\n%s",
        kind->holder_function ? choice_word(RUNTIME_WORDS, kind->id).text
                              : path_last_name(exec_env->program),
        container->image, container->first_failure);
}

static int read_probe(struct container *container, struct exec_env *exec_env, struct error *err)
{
    struct buffer output = {0};
    fd_read_end(container->output_fd, KEPT_OUTPUT, &output);
    fd_close(&container->output_fd);
    struct container_probe probe = container_probe_read(buffer_text(&output));
    bool has_run = probe.finding != CONTAINER_PROBE_NEVER_RAN;
    /* Without squashfuse, Apptainer unpacks for itself, and removes the copy at its end. */
    bool must_unpack = has_run ? probe.image_file && !path_exists(probe.image_file)
                               : probe.cannot_mount && container->way == IN_USER_NAMESPACE;
    int result = must_unpack && !container->kind->holder_function && container->way != UNPACKED
                     ? start_unpacking(container, err)
                 : has_run ? read_finding(container, exec_env, &probe, err)
                           : try_next_way(container, exec_env, &output, err);
    strv_free(&probe.env);
    buffer_free(&output);
    return result;
}

/* From here on, the program that the agent starts is its own binary, which enters the container. */
static int follow_holder(struct container *container, struct exec_env *exec_env, struct error *err)
{
    if (!container->holder.pid)
        return try_next_way(container, exec_env, &container->holder.output, err);
    container->image_id =
        regex_capture("(?m)^" IMAGE_ID "([0-9a-f]{12})", buffer_text(&container->holder.output));
    str_replace(&exec_env->program, str_copy(CONTAINER_ENTRY_PROGRAM));
    event_release(&container->progress_timer);
    return start_container_probe(container, exec_env, err);
}

/* Without a local image, Apptainer may still run the name, or unpack for each rank. */
static int follow_fetch(struct container *container, const struct exec_env *exec_env,
                        struct error *err)
{
    container_holder_release(&container->holder);
    str_replace(&container->local_image,
                regex_capture("(?m)^" IMAGE_LOCAL "(.+)", buffer_text(&container->holder.output)));
    if (!container->local_image && container->way == UNPACKED) {
        exec_env_mask_output(exec_env, &container->holder.output);
        str_replace(&container->first_failure, pick_complaint(&container->holder.output));
    }
    if (container->local_image || container->way == UNPACKED)
        event_release(&container->progress_timer);
    return start_container_probe(container, exec_env, err);
}

static void pass_on_warning(struct container *container)
{
    char *warning =
        regex_capture("(?m)^" IMAGE_WARNING "(.+)", buffer_text(&container->holder.output));
    if (warning)
        warning_send(container->channel, "%s", warning);
    free(warning);
}

int container_advance(struct container *container, struct exec_env *exec_env, struct error *err)
{
    if (container->step != CONTAINER_PROBING)
        pass_on_warning(container);
    int result = container->step == CONTAINER_HOLDING    ? follow_holder(container, exec_env, err)
                 : container->step == CONTAINER_FETCHING ? follow_fetch(container, exec_env, err)
                                                         : read_probe(container, exec_env, err);
    if (!container_is_busy(container))
        event_release(&container->progress_timer);
    return result;
}

bool container_is_busy(const struct container *container)
{
    return container->probe.pid || container->holder.timer;
}

void container_forget_step(struct container *container)
{
    if (container->probe.pid)
        fd_close(&container->output_fd);
    subprocess_forget(&container->probe);
    event_release(&container->progress_timer);
    if (!container->holder.pid)
        container_holder_release(&container->holder);
}

void container_free(struct container *container)
{
    container_forget_step(container);
    container_holder_free(&container->holder);
    free(container->first_failure);
    free(container->last_output);
    free(container->image);
    free(container->image_id);
    free(container->local_image);
    free(container->mpi_library);
    strv_free(&container->mounts);
    strv_free(&container->inside);
}
