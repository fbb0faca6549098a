/* What the ranks of one host start in: directory, environment, limits and program. */
#pragma once

#include "base/error.h"
#include "base/process.h"
#include "link/message.h"

struct context {
    const struct briefing *briefing;
    char *home;
    char *directory;
    char *venv; /* absolute; NULL without --venv */
    struct strv env;
    struct process_limits limits;
    bool has_limits; /* setup may have changed them */
    char *program;
    struct strv argv_start;
    size_t python_position;       /* in those words; only with --preload */
    struct strv interpreter;      /* or else the words of the program's #! line */
    const char *container_prefix; /* of the variables that beat an image's; NULL without one */
};

/* The steps before setup: lays the caller's variables over the login's, and enters the job's
 * directory. The briefing must outlive the context. */
int context_begin(struct context *context, const struct briefing *briefing, struct error *err);
/* The steps after setup: --venv, --unset, --env and --prepend. */
int context_finish(struct context *context, struct error *err);
void context_free(struct context *context);

/* Where this host keeps what the caller calls `path`. The caller frees it. */
char *context_locate(const struct context *context, const char *path);
/* The same without a context. Either home may be NULL. */
char *context_move_home(const char *path, const char *caller_home, const char *home);
