/* Reads the main thread's stack from what py-spy or faulthandler prints. */
#pragma once

#include "base/strv.h"

/* Each adds frames as "FILE:LINE in FUNCTION", the innermost first. */
void stacks_read_pyspy(const char *text, struct strv *frames);
void stacks_read_faulthandler(const char *text, struct strv *frames);

/* Whether the innermost frame is in a library's call that needs the other ranks. */
bool stacks_wait_for_peers(const struct strv *frames);
/* Likewise for a send, a receive or a wait for one, which Gloo's Flight Recorder leaves out. */
bool stacks_wait_in_transfer(const struct strv *frames);
/* The innermost frame of the user's own code, and the library's function that it is in. The caller
 * frees it. */
char *stacks_summarise(const struct strv *frames);
