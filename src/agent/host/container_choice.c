#include "agent/host/container_choice.h"

#include "agent/host/container_entry.h"
#include "base/env.h"
#include "base/file.h"
#include "base/text.h"

#include <stdlib.h>

enum { LARGEST_PLUGSTACK = 64 << 10 };

/* Every host in a Slurm job has srun, so srun alone does not show that pyxis is installed. */
static bool has_pyxis(const struct strv *env)
{
    const char *slurm_conf = env_get(env, "SLURM_CONF");
    char *directory = slurm_conf ? path_directory(slurm_conf) : str_copy("/etc/slurm/");
    char *stack = str_format("%splugstack.conf", directory);
    char *own = str_format("%splugstack.conf.d/pyxis.conf", directory);
    struct buffer text = {0};
    bool has = path_exists(own) || (file_read(stack, LARGEST_PLUGSTACK, &text) == 0 &&
                                    strstr(buffer_text(&text), "pyxis"));
    buffer_free(&text);
    free(own);
    free(stack);
    free(directory);
    return has;
}

static int refuse_runtimes(const struct container *container, enum container_runtime wanted,
                           enum image_kind image, struct error *err)
{
    struct buffer able = {0};
    bool is_wanted_able = false;
    for (const struct runtime_kind *kind = runtime_kinds; kind->id != RUNTIME_AUTO; kind++) {
        if (kind->images & image)
            buffer_printf(&able, "%s%s%s", able.length ? " or " : "",
                          choice_word(RUNTIME_WORDS, kind->id).text,
                          kind->programs[1] ? " or singularity" : "");
        is_wanted_able = is_wanted_able || (kind->id == wanted && kind->images & image);
    }
    struct choice_word word = choice_word(RUNTIME_WORDS, wanted);
    const char *name = word.text;
    if (wanted == RUNTIME_AUTO)
        error_set(err, "--container %s needs %s, and none is here; load one with --setup",
                  container->image, buffer_text(&able));
    else if (is_wanted_able)
        error_set(err, "--container-runtime %s: %s; load it with --setup, or choose another", name,
                  wanted == RUNTIME_PYXIS ? "it needs srun, on a node of a Slurm job"
                                          : "it is not on PATH");
    else
        error_set(err, "--container-runtime %s cannot run %s; that takes %s", name,
                  container->image, buffer_text(&able));
    buffer_free(&able);
    return -1;
}

int container_choose_runtime(struct container *container, struct exec_env *exec_env,
                             enum image_kind image, struct error *err)
{
    enum container_runtime wanted = exec_env->config->container_runtime;
    wanted = wanted >= RUNTIME_APPTAINER && wanted <= RUNTIME_PODMAN ? wanted : RUNTIME_AUTO;
    for (const struct runtime_kind *kind = runtime_kinds;
         kind->id != RUNTIME_AUTO && !exec_env->program; kind++) {
        bool is_possible =
            kind->id != RUNTIME_PYXIS ||
            (getenv("SLURMD_NODENAME") && (wanted == kind->id || has_pyxis(&exec_env->env)));
        if (kind->images & image && (wanted == RUNTIME_AUTO || wanted == kind->id) && is_possible)
            exec_env->program = path_search(env_get(&exec_env->env, "PATH"), kind->programs);
        container->kind = kind;
    }
    if (!exec_env->program)
        return refuse_runtimes(container, wanted, image, err);
    /* Apptainer also installs itself under the older name. */
    char *real = realpath(exec_env->program, NULL);
    bool is_singularity = real && text_equal(path_last_name(real), "singularity") &&
                          text_equal(path_last_name(exec_env->program), "singularity");
    exec_env->container_prefix = container->kind->holder_function ? CONTAINER_ENTRY_PREFIX
                                 : is_singularity                 ? "SINGULARITYENV_"
                                                                  : "APPTAINERENV_";
    free(real);
    return 0;
}
