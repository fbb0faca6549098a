/* Finds what a command really runs, behind env, uv run, python -m, sh -c and their like. */
#pragma once

#include "base/strv.h"

struct command_target {
    enum {
        TARGET_NONE, /* as in a bare "env", or python -c */
        TARGET_PROGRAM,
        TARGET_PYTHON_FILE,
        TARGET_PYTHON_MODULE,
        TARGET_SHELL_FILE,
        TARGET_SHELL_TEXT,
    } kind;
    size_t start;     /* the first word after the wrappers, which may be an interpreter */
    size_t at;        /* the word that holds `name` */
    const char *name; /* of the program, file or module; or the text */
};

struct command_target wrappers_find_target(const struct strv *words);
/* The .py file that the words run, or that an unknown program has as its first argument;
 * or NULL. */
const char *wrappers_find_script(const struct strv *words);
/* Whether the path's last name is that of a Python, such as python3.13t or
 * RHEL's platform-python. */
bool wrappers_is_python(const char *path);
