#include "agent/fork_server/interpreter.h"

#include "base/env.h"
#include "base/file.h"
#include "base/text.h"
#include "job/launchers/wrappers.h"

#include <fcntl.h>
#include <unistd.h>

static void read_first_line(const char *path, struct strv *words)
{
    char head[256] = "";
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd >= 0 && read(fd, head, sizeof head - 1) > 0 && text_starts_with(head, "#!")) {
        head[strcspn(head, "\n")] = '\0';
        strv_add_words(words, head + 2);
    }
    fd_close(&fd);
}

/* The kernel passes all that follows the interpreter as one argument, so two words are the most. */
static bool is_python_line(const struct strv *words)
{
    if (words->count == 2 && text_equal(path_last_name(words->items[0]), "env"))
        return wrappers_is_python(words->items[1]);
    return (words->count == 1 || words->count == 2) && wrappers_is_python(words->items[0]);
}

int interpreter_find(struct exec_env *exec_env, size_t wrapper_length, struct error *err)
{
    if (wrapper_length == exec_env->argv_start.count) /* a plan can do without a program */
        return 0;
    const char *program = exec_env->argv_start.items[wrapper_length];
    exec_env->python_position = wrapper_length;
    if (wrappers_is_python(program))
        return 0;
    if (wrapper_length == 0)
        read_first_line(exec_env->program, &exec_env->interpreter);
    if (is_python_line(&exec_env->interpreter))
        return 0;
    return fail(err,
                "--preload is for Python programs, and %s is not known to be one; give a .py file, "
                "-m or python itself, with any shell lines in --setup, or drop the option",
                program);
}

const char *interpreter_insert(const struct exec_env *exec_env, const struct strv *argv,
                               const char *code, struct strv *words)
{
    bool is_script = exec_env->interpreter.count > 0;
    strv_add_all(words, &exec_env->interpreter);
    for (size_t i = 0; !is_script && i <= exec_env->python_position; i++)
        strv_add(words, argv->items[i]);
    strv_add(words, "-c");
    strv_add(words, code);
    if (is_script)
        strv_add(words, exec_env->program);
    strv_add_array(words, argv->items + exec_env->python_position + 1);
    return is_script ? exec_env->interpreter.items[0] : exec_env->program;
}
