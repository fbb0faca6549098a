/* The order of a sweep's runs, and how long the rest will take. */
#pragma once

#include "base/duration.h"

#include <stddef.h>

struct turn {
    size_t case_index;
    size_t repeat; /* from 1 */
};

/* Every case has its first run before any has its second, and every other round goes backwards, so
 * that drift favours none. */
struct turn schedule_turn(size_t number, size_t case_count);

/* One for each case. */
struct pace {
    size_t left;
    size_t timed;
    millis spent;
};

/* A case that has not been timed is taken to be like the others. NEVER if none has. */
millis schedule_time_left(const struct pace *paces, size_t case_count, millis pause);
