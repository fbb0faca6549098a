/* A module describes a failure in a `struct error` and returns -1. Only the command prints the
 * error.
 *
 * A message gives the place and the cause, then a remedy after a semicolon. Code that acts on an
 * error reads the other fields, and never parses the text. */
#pragma once

#include "base/mem.h"

/* A place in one of the user's files. If `file` is NULL, the place is the command line. */
struct origin {
    const char *file;
    unsigned line;
    unsigned column;
};

struct error {
    enum error_kind {
        ERROR_FAILED,
        ERROR_STOPPED,   /* a signal has ended the work, and nothing is wrong */
        ERROR_OTHER_KEY, /* whoever answers at that port does not have our key */
    } kind;
    int status; /* the exit status that goes with the error; 0 for STATUS_OWN_FAILURE */
    struct origin origin;
    const char *options; /* the names of the options at fault, between spaces; or NULL */
    char hosts[1024];    /* the hosts at fault, as a host list; or "" */
    char text[8192];     /* the whole message */
    char remedy[256];    /* a part of `text`, or "" */
};

/* Starts a new error. The remedy is what follows the last "; " of the format. */
PRINTF_LIKE(2) void error_set(struct error *err, const char *format, ...);
/* Rewords the error and keeps its other fields. The arguments may point into err->text. */
PRINTF_LIKE(2) void error_extend(struct error *err, const char *format, ...);
/* Puts FILE:LINE:COLUMN before the text, if the origin is in a file. */
void error_locate(struct error *err, struct origin origin);
/* For work that `signal_number` has ended. */
void error_mark_stopped(struct error *err, int signal_number);
int error_exit_status(const struct error *err);

/* Each of these sets the error and gives -1. fail_within rewords the current error.
 * fail_for_options also names the options at fault. */
#define fail(err, ...) (error_set(err, __VA_ARGS__), -1)
#define fail_within(err, ...) (error_extend(err, __VA_ARGS__), -1)
#define fail_at(place, err, ...) (error_set(err, __VA_ARGS__), error_locate(err, place), -1)
#define fail_with(exit_status, err, ...)                                                           \
    (error_set(err, __VA_ARGS__), (err)->status = (exit_status), -1)
#define fail_stopped(number, err, ...)                                                             \
    (error_set(err, __VA_ARGS__), error_mark_stopped(err, number), -1)
#define fail_for_options(names, err, ...)                                                          \
    (error_set(err, __VA_ARGS__), (err)->options = (names), -1)
