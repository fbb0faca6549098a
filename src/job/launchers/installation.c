#include "job/launchers/installation.h"

#include "base/env.h"
#include "base/file.h"
#include "base/text.h"

#include <stdlib.h>

char *installation_name_python(const char *launcher, bool is_elsewhere)
{
    if (!strchr(launcher, '/'))
        return NULL;
    char *python = path_directory(launcher);
    str_replace(&python, str_format("%spython", python));
    if (!is_elsewhere && path_exists(launcher) && !path_exists(python))
        str_replace(&python, NULL);
    return python;
}

void installation_add_mpi_path(const char *launcher, struct strv *options)
{
    char *directory = path_directory(launcher);
    if (*directory && !text_equal(directory, "/usr/bin/"))
        strv_printf(options, "--prepend=PATH=%s", directory);
    free(directory);
}

char *installation_name_accelerate_config(const struct strv *env)
{
    const char *cache = env_get(env, "XDG_CACHE_HOME");
    char *path = cache ? str_format("%s/huggingface", cache)
                       : str_format("%s/.cache/huggingface", env_text(env, "HOME"));
    if (env_get(env, "HF_HOME"))
        str_replace(&path, str_copy(env_get(env, "HF_HOME")));
    str_replace(&path, path_join(path, "accelerate/default_config.yaml"));
    return path;
}
