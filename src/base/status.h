/* The exit statuses that rankrun gives of its own, as a shell and timeout(1) use them. */
#pragma once

#include <sys/wait.h>

enum {
    STATUS_TIME_UP = 124,
    STATUS_OWN_FAILURE = 125,
    STATUS_CANNOT_EXECUTE = 126,
    STATUS_NOT_FOUND = 127,
    STATUS_SIGNAL_BASE = 128,
    STATUS_SSH_FAILED = 255, /* ssh itself has failed; the ssh shim gives this too */
};

/* What a shell would make of a status from waitpid. */
static inline int status_of_end(int wait_status)
{
    return WIFSIGNALED(wait_status) ? STATUS_SIGNAL_BASE + WTERMSIG(wait_status)
                                    : WEXITSTATUS(wait_status);
}
