/* The exit statuses that rankrun gives of its own, as a shell and timeout(1) use them. */
#pragma once

enum {
    STATUS_TIME_UP = 124,
    STATUS_OWN_FAILURE = 125,
    STATUS_CANNOT_EXECUTE = 126,
    STATUS_NOT_FOUND = 127,
    STATUS_SIGNAL_BASE = 128,
};
