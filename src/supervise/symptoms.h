/* What a rank's last words reveal. */
#pragma once

#include "base/buffer.h"

enum symptom {
    SYMPTOM_NONE,
    SYMPTOM_OWN_ERROR,   /* a traceback that has nothing to do with its peers */
    SYMPTOM_ABORTED,     /* it called MPI_Abort */
    SYMPTOM_BLAMES_PEER, /* another rank went away, or never answered */
};

/* `errors` is the end of its standard error. */
enum symptom symptoms_read(const struct buffer *errors, int wait_status);
