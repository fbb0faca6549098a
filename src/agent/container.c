#include "agent/container.h"

#include "agent/program.h"
#include "agent/trial.h"
#include "base/env.h"
#include "base/file.h"
#include "base/status.h"
#include "base/text.h"
#include "plan/container.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

enum { KEPT_OUTPUT = 4 << 20, LINES_SHOWN = 4 };

/* Where the runtime is not installed setuid, root must ask for a user namespace; and without FUSE
 * an image file must be unpacked. */
static char *const ways[][3] = {{NULL}, {"--userns", NULL}, {"--userns", "--unsquash", NULL}};

static int find_runtime(struct context *context, struct error *err)
{
    context->program = path_search(env_get(&context->env, "PATH"),
                                   (const char *const[]){"apptainer", "singularity", NULL});
    if (!context->program)
        return fail(err, "--container needs apptainer or singularity, and neither is on PATH; load "
                         "one with --setup");
    /* Apptainer also installs itself under the older name. */
    char *real = realpath(context->program, NULL);
    bool is_singularity = real && text_equal(path_last_name(real), "singularity") &&
                          text_equal(path_last_name(context->program), "singularity");
    context->container_prefix = is_singularity ? "SINGULARITYENV_" : "APPTAINERENV_";
    free(real);
    return 0;
}

static char *locate(const struct context *context, const char *path)
{
    char *located = context_locate(context, path);
    str_replace(&located, path_join(context->directory, located));
    return located;
}

static int find_image(struct container *container, const struct context *context, struct error *err)
{
    const char *image = context->briefing->container;
    bool is_uri = strstr(image, "://") || text_starts_with(image, "docker-") ||
                  text_starts_with(image, "oci");
    container->image = locate(context, image);
    if (access(container->image, R_OK) == 0)
        return 0;
    if (!is_uri || !strchr(image, ':'))
        return fail(err,
                    "--container: cannot read the image %s: %s; check the path, and that it is on "
                    "every host",
                    container->image, strerror(errno));
    str_replace(&container->image, str_copy(image));
    return 0;
}

static int add_mount(struct container *container, const struct context *context, const char *mount,
                     struct error *err)
{
    const char *rest = strchrnul(mount, ':');
    char *source = str_slice(mount, (size_t)(rest - mount));
    str_replace(&source, locate(context, source));
    int result =
        path_exists(source)
            ? 0
            : fail(err, "--mount: %s does not exist; check the path, and that it is on every host",
                   source);
    strv_printf(&container->mounts, "%s%s", source, rest);
    free(source);
    return result;
}

static void force(struct context *context, const char *name, const char *value)
{
    char *forced =
        str_format("%s%.*s", context->container_prefix, (int)env_name_length(name), name);
    env_set(&context->env, forced, value);
    free(forced);
}

static void prepend_to_path(struct context *context, const char *directory)
{
    char *forced = str_format("%sPREPEND_PATH", context->container_prefix);
    env_prepend(&context->env, forced, directory);
    free(forced);
}

static void carry_options_inside(struct context *context)
{
    const struct briefing *briefing = context->briefing;
    struct strv forced = {0};
    container_force_variables(context->container_prefix, &briefing->env, &forced);
    env_put_all(&context->env, &forced);
    strv_free(&forced);
    force(context, TRIAL_VARIABLE, briefing->container);
    if (briefing->venv) {
        char *bin = path_join(context->venv, "bin");
        prepend_to_path(context, bin);
        free(bin);
    }
    for (size_t i = 0; i < briefing->prepend.count; i++) {
        const char *entry = briefing->prepend.items[i];
        char *directory = context_locate(context, strchr(entry, '=') + 1);
        if (text_starts_with(entry, "PATH="))
            prepend_to_path(context, directory);
        free(directory);
    }
}

/* The runtime can extend only PATH. Other variables are set anew, from what the trial saw. */
static void extend_variables(struct context *context, const struct strv *seen)
{
    const struct strv *prepends = &context->briefing->prepend;
    struct strv inside = {0};
    strv_add_all(&inside, seen);
    for (size_t i = 0; i < prepends->count; i++) {
        const char *entry = prepends->items[i];
        if (text_starts_with(entry, "PATH=") ||
            text_equal(env_get(&inside, entry), env_get(&context->env, entry)))
            continue;
        char *directory = context_locate(context, strchr(entry, '=') + 1);
        env_prepend(&inside, entry, directory);
        force(context, entry, env_get(&inside, entry));
        free(directory);
    }
    strv_free(&inside);
}

static void add_command(const struct container *container, const struct context *context,
                        struct strv *argv)
{
    struct strv arguments = {0};
    strv_add_array(&arguments, ways[container->way]);
    strv_add_all(&arguments, &context->briefing->container_args);
    container_add_command(argv, context->program, &arguments, &container->mounts,
                          context->directory, container->image);
    strv_free(&arguments);
}

static void add_search(const struct context *context, struct strv *argv)
{
    const struct briefing *briefing = context->briefing;
    char *program = briefing->program ? context_locate(context, briefing->program) : str_copy("sh");
    trial_add_command(argv, program_is_script(briefing) ? program : NULL, context->venv);
    if (briefing->module || program_is_script(briefing))
        strv_add_each(argv, "python3", "python");
    else
        strv_add(argv, program);
    free(program);
}

static int start_trial(struct container *container, const struct context *context,
                       struct error *err)
{
    struct strv argv = {0};
    add_command(container, context, &argv);
    add_search(context, &argv);
    container->output_fd = fd_create_memory_file("container");
    struct spawn spawn = {
        .path = context->program,
        .argv = argv.items,
        .envp = context->env.items,
        .fds = {SPAWN_NOTHING, container->output_fd, container->output_fd},
        .fd_count = 3,
        .death_signal = SIGKILL,
        .limits = context->has_limits ? &context->limits : NULL,
    };
    pid_t pid = process_spawn(&spawn);
    container->pid = pid < 0 ? 0 : pid;
    int status = pid < 0 ? fail_with(STATUS_OWN_FAILURE, err, "cannot start %s: %s",
                                     context->program, strerror(errno))
                         : 0;
    if (pid < 0)
        fd_close(&container->output_fd);
    strv_free(&argv);
    return status;
}

int container_begin(struct container *container, struct context *context, struct error *err)
{
    if (find_runtime(context, err) < 0 || find_image(container, context, err) < 0)
        return STATUS_OWN_FAILURE;
    for (size_t i = 0; i < context->briefing->mounts.count; i++)
        if (add_mount(container, context, context->briefing->mounts.items[i], err) < 0)
            return STATUS_OWN_FAILURE;
    if (context->venv)
        strv_add(&container->mounts, context->venv);
    carry_options_inside(context);
    return start_trial(container, context, err);
}

static void adopt(struct container *container, struct context *context, const char *name)
{
    const struct briefing *briefing = context->briefing;
    struct strv *inside = &container->inside;
    if (briefing->module || briefing->program)
        strv_add(inside, name);
    program_add_python_words(context, inside);
    add_command(container, context, &context->argv_start);
    strv_add_all(&context->argv_start, inside);
}

static int read_finding(struct container *container, struct context *context,
                        const struct trial *trial, struct error *err)
{
    const struct briefing *briefing = context->briefing;
    if (trial->finding == TRIAL_FOUND && trial->program) {
        container->isolates_ranks = trial->has_user_namespace;
        container->mpi_library = str_copy_or_null(trial->library);
        extend_variables(context, &trial->env);
        adopt(container, context, trial->program);
        return 0;
    }
    if (trial->finding == TRIAL_NO_VARIABLES)
        return fail_with(STATUS_OWN_FAILURE, err,
                         "%s does not let variables in, so ranks would not know their numbers; it "
                         "lacks /.singularity.d/env/99-base.sh, which 'apptainer build' adds",
                         container->image);
    if (trial->finding == TRIAL_NO_VENV)
        return fail_with(
            STATUS_OWN_FAILURE, err,
            "--venv: the Python that %s was made from is not in the container; make the "
            "environment inside it",
            context->venv);
    if (trial->finding == TRIAL_DENIED)
        return fail_with(STATUS_CANNOT_EXECUTE, err,
                         "%s cannot be executed in the container; check its permissions (chmod +x)",
                         briefing->program);
    if (trial->finding == TRIAL_MISSING && (briefing->module || program_is_script(briefing)))
        return fail_with(STATUS_NOT_FOUND, err,
                         "neither python3 nor python is on PATH in the container; choose another "
                         "image, or give --venv");
    return fail_with(STATUS_NOT_FOUND, err,
                     "%s is not in the container; check the path, or bring it in with --mount",
                     briefing->program);
}

/* A complaint about a flag comes before a page of usage. */
static char *pick_complaint(struct buffer *output)
{
    const char *line = strstr(buffer_text(output), "Error for command");
    return line ? str_slice(line, strcspn(line, "\n")) : text_ending(output, LINES_SHOWN);
}

static int try_next_way(struct container *container, const struct context *context,
                        struct buffer *output, struct error *err)
{
    if (!container->first_failure)
        container->first_failure = pick_complaint(output);
    if (++container->way < COUNT_OF(ways))
        return start_trial(container, context, err);
    return fail_with(STATUS_OWN_FAILURE, err,
                     "%s cannot start %s; check the image and the mounts. It said:\n%s",
                     path_last_name(context->program), container->image, container->first_failure);
}

int container_note_exit(struct container *container, struct context *context, struct error *err)
{
    struct buffer output = {0};
    fd_read_end(container->output_fd, KEPT_OUTPUT, &output);
    container_forget_trial(container);
    struct trial trial = trial_read(buffer_text(&output));
    int status = trial.finding == TRIAL_NEVER_RAN ? try_next_way(container, context, &output, err)
                                                  : read_finding(container, context, &trial, err);
    strv_free(&trial.env);
    buffer_free(&output);
    return status;
}

void container_forget_trial(struct container *container)
{
    if (container->pid)
        fd_close(&container->output_fd);
    container->pid = 0;
}

void container_free(struct container *container)
{
    free(container->first_failure);
    free(container->image);
    free(container->mpi_library);
    strv_free(&container->mounts);
    strv_free(&container->inside);
}
