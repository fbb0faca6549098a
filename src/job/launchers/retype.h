/* Writes the command line that the user is to type in place of a refused one. */
#pragma once

#include "base/buffer.h"
#include "job/job.h"

struct typed {
    const char *verb;    /* as in "run", or "submit bench" */
    struct strv options; /* as own_options_read gives them */
    bool has_command;    /* the program was typed, and is not from a job file */
};

/* Adds the job's program or "-m MODULE", and the arguments. */
void retype_add_command(const struct job *job, struct strv *words);
/* These two append words for a shell, each after a space. They return whether they left out a
 * secret. */
bool retype_options(struct buffer *line, const struct strv *settings);
bool retype_command(struct buffer *line, const struct strv *words);
/* Makes the text the error, and returns -1. A text that is too long for an error ends with a
 * notice, so that nobody runs half a line. */
int retype_fail(struct error *err, const char *text);

#define RETYPE_SECRETS_NOTE                                                                        \
    "\nSecrets are left out: export each variable that -e only names, and fill in any ***."
