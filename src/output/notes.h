/* How rankrun's own words look. */
#pragma once

#include "supervise/run_event.h"

/* Returns a line such as "rankrun: warning: text\n", with secrets masked and control characters
 * escaped. The caller frees the line. */
char *note_format(enum log_level level, const char *text, bool has_colour);
/* Straight to stderr, whatever -q says. It may block, so it is not for callbacks. */
void note_print(enum log_level level, const char *text);

bool fd_is_capable_terminal(int fd);
bool fd_wants_colour(int fd);
