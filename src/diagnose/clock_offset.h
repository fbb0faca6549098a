/* Bounds how far another clock is ahead of ours, as NTP does: a question cannot arrive before it is
 * sent, and neither can the answer. */
#pragma once

#include "base/duration.h"

/* Zeroed at first. */
struct clock_offset {
    micros least;
    micros most;
    micros updated; /* by our clock; 0 before the first exchange */
};

struct clock_exchange {
    micros asked;    /* by our clock */
    micros heard;    /* by the other clock */
    micros answered; /* by the other clock */
    micros received; /* by our clock */
};

void clock_offset_update(struct clock_offset *offset, struct clock_exchange exchange);
micros clock_offset_estimate(const struct clock_offset *offset);
/* How far the estimate may be off. */
micros clock_offset_error(const struct clock_offset *offset);
