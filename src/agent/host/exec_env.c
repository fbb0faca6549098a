#include "agent/host/exec_env.h"

#include "base/env.h"
#include "base/file.h"
#include "base/text.h"
#include "job/secrets.h"
#include "job/variables.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

char *exec_env_move_home(const char *path, const char *caller_home, const char *home)
{
    const char *rest = path_inside(path, "~");
    if (!rest && caller_home)
        rest = path_inside(path, caller_home);
    if (!rest || !home || *home != '/')
        return str_copy(path);
    /* On a shared disk, another user's login may well see the caller's own files. */
    char *moved = str_format("%s%s", home, rest);
    if (!path_exists(moved) && path_exists(path))
        str_replace(&moved, str_copy(path));
    return moved;
}

char *exec_env_locate(const struct exec_env *exec_env, const char *path)
{
    return exec_env_move_home(path, exec_env->config->caller_home, exec_env->home);
}

static char *locate_each(const struct exec_env *exec_env, const char *path_list)
{
    struct strv paths = {0};
    strv_add_split(&paths, path_list, ':');
    for (size_t i = 0; i < paths.count; i++)
        if (*paths.items[i] == '/')
            str_replace(&paths.items[i], exec_env_locate(exec_env, paths.items[i]));
    char *joined = strv_join(&paths, ":");
    strv_free(&paths);
    return joined;
}

/* A list of devices is among the caller's variables only if the user has narrowed the job's. */
static void add_caller_variables(struct exec_env *exec_env)
{
    const struct host_config *config = exec_env->config;
    bool homes_differ = !text_equal(exec_env->home, config->caller_home);
    for (size_t i = 0; i < config->caller_env.count; i++) {
        const char *entry = config->caller_env.items[i];
        const char *equals = strchr(entry, '=');
        if (config->keeps_steps_variables && !homes_differ && !text_starts_with(entry, "SLURM_") &&
            !variable_describes_host(entry) && env_get(&exec_env->env, entry))
            continue;
        if (homes_differ && equals && variable_holds_paths(entry)) {
            char *paths = locate_each(exec_env, equals + 1);
            env_set(&exec_env->env, entry, paths);
            free(paths);
        } else {
            env_put(&exec_env->env, entry);
        }
    }
}

/* PBS sets the job's CUDA_VISIBLE_DEVICES only in processes that it starts. For others its cgroups
 * hook leaves a file on each host, named like the node file. An empty one means no GPU. */
static void add_pbs_devices(struct strv *env)
{
    enum { LARGEST_FILE = 64 << 10 };
    const char *node_file = env_get(env, "PBS_NODEFILE");
    if (!node_file || getenv("PBS_NODEFILE"))
        return;
    char *path = str_format("%s.env", node_file);
    struct buffer text = {0};
    struct strv entries = {0};
    if (file_read(path, LARGEST_FILE, &text) == 0) {
        strv_add_split(&entries, buffer_text(&text), '\n');
        env_set(env, "CUDA_VISIBLE_DEVICES", env_text(&entries, "CUDA_VISIBLE_DEVICES"));
    }
    strv_free(&entries);
    buffer_free(&text);
    free(path);
}

int exec_env_begin(struct exec_env *exec_env, const struct host_config *config, struct error *err)
{
    exec_env->config = config;
    strv_add_array(&exec_env->env, environ);
    const char *home = env_get(&exec_env->env, "HOME");
    exec_env->home = home && *home == '/' ? str_copy(home) : NULL;
    add_caller_variables(exec_env);
    add_pbs_devices(&exec_env->env);
    env_drop(&exec_env->env, variable_describes_launch);

    exec_env->directory = exec_env_locate(exec_env, config->directory);
    if (chdir(exec_env->directory) < 0)
        return fail(err,
                    "cannot enter the directory %s: %s; create or copy it there, or choose "
                    "another with --chdir",
                    exec_env->directory, strerror(errno));
    env_set(&exec_env->env, "PWD", exec_env->directory);
    return 0;
}

static int activate_venv(struct exec_env *exec_env, struct error *err)
{
    char *located = exec_env_locate(exec_env, exec_env->config->venv);
    char *venv = path_join(exec_env->directory, located);
    char *bin = path_join(venv, "bin");
    char *python = path_search(bin, (const char *const[]){"python3", "python", NULL});
    /* In a container, it may lead to a Python that only the image has. */
    int result = python || (exec_env->config->container && path_exists(bin))
                     ? 0
                     : fail(err,
                            "--venv: %s has no working bin/python; create or copy the "
                            "environment there",
                            venv);
    env_set(&exec_env->env, "VIRTUAL_ENV", venv);
    env_prepend(&exec_env->env, "PATH", bin);
    env_unset(&exec_env->env, "PYTHONHOME");
    free(python);
    free(bin);
    exec_env->venv = venv;
    free(located);
    return result;
}

static void apply_prepends(struct exec_env *exec_env)
{
    const struct strv *prepends = &exec_env->config->prepend;
    for (size_t i = 0; i < prepends->count; i++) {
        const char *equals = strchr(prepends->items[i], '=');
        char *directory = exec_env_locate(exec_env, equals ? equals + 1 : "");
        env_prepend(&exec_env->env, prepends->items[i], directory);
        free(directory);
    }
}

/* These would break a container's runtime, which passes them on under another name. */
static const char *const meant_for_inside[] = {"PATH", "LD_PRELOAD", "LD_LIBRARY_PATH", NULL};

int exec_env_finish(struct exec_env *exec_env, struct error *err)
{
    const struct host_config *config = exec_env->config;
    env_set(&exec_env->env, "PWD", exec_env->directory); /* setup may have gone elsewhere */
    if (config->venv && activate_venv(exec_env, err) < 0)
        return -1;
    for (size_t i = 0; i < config->unset.count; i++)
        env_unset(&exec_env->env, config->unset.items[i]);
    for (size_t i = 0; i < config->env.count; i++)
        if (!config->container || !env_name_matches(config->env.items[i], meant_for_inside))
            env_put(&exec_env->env, config->env.items[i]);
    apply_prepends(exec_env);
    return 0;
}

void exec_env_free(struct exec_env *exec_env)
{
    free(exec_env->home);
    free(exec_env->directory);
    free(exec_env->venv);
    free(exec_env->container_python_path);
    strv_free(&exec_env->env);
    free(exec_env->program);
    strv_free(&exec_env->argv_start);
    strv_free(&exec_env->interpreter);
    *exec_env = (struct exec_env){0};
}

/* A trace shows values without their names, as in "+ wandb login VALUE". */
void exec_env_mask_output(const struct exec_env *exec_env, struct buffer *output)
{
    struct strv secrets = {0};
    secrets_collect_inherited(&secrets, exec_env->env.items);
    secrets_collect_entries(&secrets, &exec_env->config->env);
    secrets_collect_assignments(&secrets, buffer_text(output));
    for (size_t i = 0; i < exec_env->config->setup.count; i++)
        secrets_collect_assignments(&secrets, exec_env->config->setup.items[i]);
    for (size_t i = 0; i < exec_env->config->health_checks.count; i++)
        secrets_collect_assignments(&secrets, exec_env->config->health_checks.items[i]);
    secrets_mask_assignments(output);
    char *text = buffer_take(output);
    secrets_mask_values(&text, &secrets);
    buffer_add_text(output, text);
    free(text);
    strv_free(&secrets);
}
