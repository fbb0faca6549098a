/* One directory's sync with all hosts: what is known of each source and of each copy. */
#pragma once

#include "prepare/sync/exchange.h"
#include "prepare/sync/folder.h"
#include "prepare/sync/transfer.h"

struct source {
    const char *directory; /* NULL if nothing is copied from it */
    char *place;           /* the directory, and under --pull its host */
    char *problem;
    struct step_answer listing;
    /* One of each for every entry of the listing: */
    bool *is_wanted;
    struct entry *inspected;
};

/* A file of the source that is not copied, because it was changed at the destination. */
struct kept_file {
    size_t index;          /* in the source's listing */
    struct entry *present; /* at the destination */
};

struct copy {
    const char *sharer;      /* the machine whose directory this host shares, or NULL */
    const char *destination; /* NULL if there is nothing to copy to */
    struct source *source;
    struct step_answer comparison;
    char *decisions; /* one for each of the source's entries; NULL until they are made */
    struct kept_file *kept;
    size_t kept_count;
    struct manifest extras; /* borrowed from the comparison */
};

struct copies {
    struct remote_exec *remote;
    const struct folder *folder;
    struct strv *claims;
    /* One of each for every host. Without --pull, all have the first source. */
    struct source *sources;
    struct copy *items;
    struct transfer *transfers;
};

/* Finds out where each host keeps the directory, and which hosts share it. */
void copies_open(struct copies *copies, struct remote_exec *remote, const struct run_spec *spec,
                 const struct folder *folder);
void copies_close(struct copies *copies);
/* Whether the host's copy has been compared, and has not failed since. */
bool copies_can_go_on(const struct copies *copies, size_t host);

/* Returns an empty call for each host. */
struct step_call *copies_new_calls(const struct copies *copies);
/* Makes the call a step in the host's destination. */
void copies_begin_step(struct copies *copies, size_t host, const char *name,
                       struct step_call *call);
void copies_run_steps(struct copies *copies, struct step_call *calls);
void copies_list_sources(struct copies *copies);
/* Fills in `inspected` for the entries that have `is_wanted`, and clears that flag. */
void copies_inspect_sources(struct copies *copies, const char *digest);
