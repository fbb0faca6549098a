/* Runs short commands to their end, and keeps what they printed. */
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

struct captured {
    char *failure;   /* with the program's own words; NULL if it exited with 0 in time */
    int wait_status; /* 0 unless it has ended by itself */
    struct buffer out;
    struct buffer err; /* only the end */
};

int capture_run(struct capture capture, struct buffer *out, struct error *err);
/* Runs up to `width` at once. Returns one result for each. */
struct captured *capture_all(const struct capture *captures, size_t count, size_t width);
void captured_free(struct captured *results, size_t count);
