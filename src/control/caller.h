/* What the caller's surroundings contribute to a job: directory, home and variables. */
#pragma once

#include "job/job.h"
#include "link/message.h"

/* Fills in what is the same for every host. Adds to `warnings` the options that cannot apply. */
int caller_configure(const struct job *job, const struct strv *env, struct host_config *config,
                     struct strv *warnings, struct error *err);
/* Makes a relative path absolute. If the home is a symbolic link, a path inside the home is spelled
 * by that link. Returns NULL with the error set if there is no current directory. The caller frees
 * the result. */
char *caller_path(const char *path, struct error *err);
/* Where this machine has a path of the job: "~" is the home, and a relative path starts at --chdir.
 * The caller frees the result. */
char *caller_locate(const struct job *job, const char *path);
/* Makes `env` the environment in which to find and run an engine's `program`, which may be NULL.
 * If the program is not on PATH, --setup runs here first, since "module load" may provide the
 * program. */
int caller_engine_env(const struct job *job, const struct host_config *config, const char *program,
                      struct strv *env, struct error *err);
