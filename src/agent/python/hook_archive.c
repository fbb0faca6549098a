#include "agent/python/hook_archive.h"

#include "base/env.h"
#include "base/file.h"
#include "base/regex.h"
#include "base/text.h"
#include "job/launchers/wrappers.h"

#include <stdlib.h>

enum { LARGEST_SCRIPT = 256 << 10 };

static const unsigned char modules[] = {
#include "python_hook.inc"
};

/* A script may extend PYTHONPATH. A script that tests the variable would take another branch, and a
 * container could not open the archive. */
static bool script_would_notice(const char *text)
{
    return regex_matches("(?m)^(?!.*PYTHONPATH=)[^#\\n]*\\$\\{?PYTHONPATH", text) ||
           regex_matches("\\$\\{PYTHONPATH:?(?:[=+]|-[^}])", text) ||
           regex_matches("(?:\\[|test).*\\$\\{?PYTHONPATH", text) ||
           regex_matches("\\b(?:apptainer|singularity|docker|podman) ", text);
}

static bool file_suits(const char *path, bool is_shell_script)
{
    char start[3] = "";
    if (!is_shell_script &&
        (file_read_start(path, start, sizeof start) < 0 || !text_equal(start, "#!")))
        return false;
    struct buffer text = {0};
    if (path_is_file(path))
        file_read(path, LARGEST_SCRIPT, &text);
    bool suits = regex_matches("^#!.*python", buffer_text(&text)) ||
                 !script_would_notice(buffer_text(&text));
    buffer_free(&text);
    return suits;
}

/* With -E, -I or -S, Python runs no hook, and its child programs would be taken for the rank. */
static bool python_loads_hook(const struct strv *words, size_t python)
{
    for (size_t i = python + 1; i < words->count && *words->items[i] == '-'; i++) {
        if (regex_matches("^-[^-WXcm]*[EIS]", words->items[i]))
            return false;
        if (regex_matches("^-[^-WX]*[cm]", words->items[i]))
            break;
        i += regex_matches("^-[^-]*[WX]$", words->items[i]);
    }
    return true;
}

bool hook_archive_suits(const struct exec_env *exec_env, const struct strv *words)
{
    struct command_target target = wrappers_find_target(words);
    if (target.kind == TARGET_SHELL_TEXT)
        return !script_would_notice(target.name);
    if (target.kind == TARGET_SHELL_FILE)
        return file_suits(target.name, true);
    for (size_t i = 0; i < words->count; i++) {
        if (text_lists_word("apptainer singularity docker podman", path_last_name(words->items[i]),
                            strlen(path_last_name(words->items[i]))))
            return false;
        if (wrappers_is_python(words->items[i]))
            return python_loads_hook(words, i);
    }
    if (target.kind != TARGET_PROGRAM)
        return target.kind != TARGET_NONE;
    char *path = strchr(target.name, '/') ? str_copy(target.name)
                                          : env_find_program(&exec_env->env, target.name);
    /* A program that is not to be found may be in the environment of a wrapper, such as uv run. */
    bool suits = path && path_exists(path) ? file_suits(path, false)
                                           : target.start > 0 || exec_env->container_prefix;
    free(path);
    return suits;
}

int hook_archive_create(const struct host_config *config, const char *socket_name,
                        const char *python_path)
{
    const char *if_set = python_path && *python_path ? "set" : "empty";
    struct buffer archive = {0};
    buffer_printf(&archive, "%s %s%s%s\n", socket_name ? socket_name : "-",
                  python_path ? if_set : "unset", config->expects_one_world ? " one-world" : "",
                  config->expects_mpi_world ? " mpi-world" : "");
    buffer_add(&archive, modules, sizeof modules);
    int fd = fd_create_memory_file("python-hook");
    if (fd_write_all(fd, archive.data, archive.length) < archive.length)
        fd_close(&fd);
    buffer_free(&archive);
    return fd;
}
