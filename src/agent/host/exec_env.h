/* What the ranks of one host start in: directory, environment, limits and program. */
#pragma once

#include "base/error.h"
#include "base/process.h"
#include "link/message.h"

struct exec_env {
    const struct host_config *config;
    char *home;
    char *directory;
    char *venv; /* absolute; NULL without --venv */
    struct strv env;
    struct process_limits limits;
    bool has_limits; /* --setup has run, and `limits` are those that it left */
    char *program;
    struct strv argv_start;       /* a rank's words before the program's arguments */
    size_t python_position;       /* in argv_start; only with --preload */
    struct strv interpreter;      /* the words of the program's #! line; only with --preload */
    const char *container_prefix; /* of the variables that beat an image's; NULL without one */
    char *container_python_path;  /* PYTHONPATH inside the container, or NULL */
    bool gets_python_hook;
};

/* The steps before setup: lays the caller's variables over the login's, and enters the job's
 * directory. The host config must outlive `exec_env`. */
int exec_env_begin(struct exec_env *exec_env, const struct host_config *config, struct error *err);
/* The steps after setup: --venv, --unset, --env and --prepend. */
int exec_env_finish(struct exec_env *exec_env, struct error *err);
void exec_env_free(struct exec_env *exec_env);

/* Where this host keeps what the caller calls `path`. The caller frees it. */
char *exec_env_locate(const struct exec_env *exec_env, const char *path);
/* The same without an exec_env. Either home may be NULL. */
char *exec_env_move_home(const char *path, const char *caller_home, const char *home);

/* Masks the secrets in what --setup or --health-check has printed. */
void exec_env_mask_output(const struct exec_env *exec_env, struct buffer *output);
