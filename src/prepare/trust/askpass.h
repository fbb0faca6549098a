/* Asks the user, and gives ssh the password. That is kept only in a memory file of the controller,
 * which ssh reads by running rankrun as its SSH_ASKPASS. */
#pragma once

#include "base/strv.h"

#include <stdbool.h>

/* On the terminal; false without one. */
bool askpass_confirm(const char *question);
/* From the terminal, or else a line of standard input. Makes ssh use it in `env`, for as long as
 * the returned descriptor is open. Returns -1 if there is none. */
int askpass_obtain(const char *prompt, struct strv *env);

/* Whether ssh has started this process, with these arguments, to ask for something. */
bool askpass_is_meant(char **words);
int askpass_run(const char *prompt);
