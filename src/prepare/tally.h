/* How a command that works on every host ends. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"
#include "job/hosts.h"

#include <jansson.h>

/* `problems` has a text or NULL for each host. Returns the exit status, and sets the error unless
 * the status is 0. `what` names the work in the message. */
int tally_conclude(const struct hosts *hosts, const char *const *problems, int stop_signal,
                   const char *what, struct error *err);
/* Appends the JSON of a result with one entry for each host. Releases `entries`. */
void tally_add_json(struct buffer *result, json_t *entries);
