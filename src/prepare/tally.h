/* How a command that works on every host ends. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"
#include "job/hosts.h"

#include <jansson.h>

/* `problems` has one for each host, or NULL. Returns the exit status, and unless that is 0 sets
 * the error. `what` names the work. */
int tally_conclude(const struct hosts *hosts, const char *const *problems, int stop_signal,
                   const char *what, struct error *err);
/* Appends the JSON of a result with one entry for each host, and releases them. */
void tally_add_json(struct buffer *result, json_t *entries);
