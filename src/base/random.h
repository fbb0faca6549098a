#pragma once

#include <stddef.h>
#include <stdint.h>

uint32_t random_below(uint32_t limit);
/* The caller frees it. */
char *random_hex(size_t digits);
