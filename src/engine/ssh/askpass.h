/* ssh runs rankrun as its SSH_ASKPASS. BatchMode does not reach the ssh that serves a jump host,
 * which would open a dialog, or else try empty passwords until the account is locked. */
#pragma once

#include "base/strv.h"

#include <stdbool.h>

/* Appears in ssh's standard error after a question that rankrun could not answer. */
#define ASKPASS_DECLINED "rankrun has no answer to"

/* Makes ssh ask rankrun, unless it does already. `password_fd` is a memory file, or -1. */
void askpass_install(struct strv *env, int password_fd);
/* Whether ssh has started this process, which has these arguments, to ask for something. */
bool askpass_is_meant(char **argv);
int askpass_run(const char *prompt);
