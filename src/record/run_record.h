/* run.json: what a run was and how it ended. */
#pragma once

#include "base/buffer.h"
#include "record/verdict.h"

#include <time.h>

struct run_record {
    const char *run_id;
    const char *controller_host;
    const char *directory; /* may be NULL */
    struct timespec started;
    struct timespec ended;
    uint32_t attempts;
    struct buffer plan;            /* as JSON; empty until there is one */
    const struct verdict *verdict; /* NULL while it runs */
};

/* One line. The caller frees it. */
char *run_record_json(const struct run_record *record);
/* Does nothing without a directory. Returns -1 with errno set. */
int run_record_save(const struct run_record *record);
