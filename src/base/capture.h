/* Runs a short command to its end, and keeps what it printed. */
#pragma once

#include "base/buffer.h"
#include "base/duration.h"
#include "base/error.h"
#include "base/strv.h"

struct capture {
    const struct strv *argv; /* the first word is looked up on the PATH of `env` */
    const struct strv *env;
    const char *input; /* or NULL */
    millis timeout;
};

/* Fails unless it exits with 0 in time; the error then has the program's own words. */
int capture_run(struct capture capture, struct buffer *out, struct error *err);
