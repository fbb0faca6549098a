/* The commit that the working directory is at, and whether its tracked files are unchanged. */
#pragma once

#include "base/strv.h"

#include <jansson.h>

/* Adds git's command. Returns false, and adds nothing, outside a repository. */
bool git_state_add_command(struct strv *argv);
/* {"commit": ..., "is_clean": ...} from what that command has printed, or JSON's null. */
json_t *git_state_parse(const char *printed);
/* Runs the command, and waits. */
json_t *git_state_read(void);
