/* What a rank's last words reveal. */
#pragma once

#include "base/buffer.h"
#include "base/strv.h"
#include "supervise/ailments.h"

#include <stdint.h>

struct symptoms {
    enum symptom symptom;
    const struct ailment *ailment; /* or NULL */
    uint64_t signature;            /* the same for errors that differ only in their numbers; or 0 */
};

/* `errors` is the end of its standard error. If it went on working after those, it survived
 * whatever error of its own they tell of. */
struct symptoms symptoms_read(const struct buffer *errors, int wait_status, bool went_on);
/* The line that ends the last traceback, or SIZE_MAX. */
size_t symptoms_find_exception(const struct strv *lines);
/* The type in such a line. The caller frees it. */
char *symptoms_name_exception(const char *line);
/* The address at which Gloo says that it lost a peer, or NULL. The caller frees it. */
char *symptoms_find_peer(const struct buffer *errors);
