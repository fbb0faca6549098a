/* Modules explain a failure here and return -1; only the command prints it.
 * A message gives the place and the cause, then a remedy after a semicolon. */
#pragma once

#include "base/mem.h"

struct error {
    char text[8192];
};

/* The arguments may point into err->text, so that a caller can add the place. */
PRINTF_LIKE(2) void error_set(struct error *err, const char *format, ...);

#define fail(err, ...) (error_set(err, __VA_ARGS__), -1)
/* For those that return an exit status instead. */
#define fail_with(status, err, ...) (error_set(err, __VA_ARGS__), (status))
