/* Runs the rsyncs that copy one directory to or from the hosts, some at a time. */
#pragma once

#include "base/subprocess.h"
#include "prepare/sync/manifest.h"
#include "prepare/sync/rsync.h"
#include "prepare/sync/tunnel.h"

struct transfer {
    char *local; /* NULL if nothing is copied for this host */
    const char *remote;
    bool is_due;
    const struct manifest *listing; /* of the source */
    const char *decisions;          /* one for each of its entries */
    const struct strv *filters;     /* if not NULL, all that these let through is copied instead */
    /* The result: */
    bool has_succeeded;
    char *problem;
    struct rsync_figures figures;
    /* While it runs: */
    struct subprocess rsync;
    struct event *output;
    struct evbuffer *lines;
    int stderr_tail_fd;
    struct tunnel tunnel;
};

/* `transfers` has one item for each host, with the fields before the result filled in. */
void transfers_run(struct remote_exec *remote, struct transfer *transfers, bool pulls,
                   const char *title);
void transfers_free(struct transfer *transfers, size_t count);
