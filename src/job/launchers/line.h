/* A command that runs a launcher, taken apart. */
#pragma once

#include "job/launchers/table.h"
#include "job/launchers/wrappers.h"

struct launcher_line {
    const struct launcher_kind *kind;
    char *name;                   /* as in "accelerate launch" */
    struct command_target target; /* where the launcher stands among the words */
    size_t first_flag;
    size_t program;       /* the first word of what the launcher is to start */
    struct strv settings; /* the flags' meanings, as KEY=VALUE or KEY */
};

/* Returns false if the words run no launcher, or give it nothing to start, as with --version.
 * Otherwise the caller frees the line. */
bool launcher_line_read(const struct strv *words, struct launcher_line *line);
/* The largest number of hosts that the line's flags allow; 1 if no flag gives a number. */
unsigned long launcher_line_nodes(const struct launcher_line *line);
void launcher_line_free(struct launcher_line *line);
