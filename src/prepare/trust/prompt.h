/* Asks the user. A password is kept only in a memory file of the controller. */
#pragma once

#include "base/strv.h"

#include <stdbool.h>

/* On the terminal; false without one. */
bool prompt_confirm(const char *question);
/* From the terminal, or else a line of standard input. Makes ssh use it in `env`, for as long as
 * the returned descriptor is open. Returns -1 if there is none. */
int prompt_obtain_password(const char *prompt, struct strv *env);
