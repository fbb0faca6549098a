/* What each host must be told, and must try, for all to reach each other. No I/O. */
#pragma once

#include "plan/facts.h"

/* All borrowed. */
struct peer {
    const char *label;
    const char *typed_name;
    const struct strv *settings;    /* what this machine's "ssh -G" says of the peer */
    const struct strv *description; /* from account_describe_remote_op; empty after a failure */
    const struct interfaces *interfaces;
};

/* Every name and address of one peer, as known_hosts spells it. `port` is the one it listens on. */
void mesh_add_names(const struct peer *peers, size_t count, size_t peer, const char *port,
                    struct strv *names);
/* Entries for keys_record_hosts: every name and address of one peer, with each of its keys. */
void mesh_add_host_keys(const struct peer *peers, size_t count, size_t peer, struct strv *entries);
/* Words for the remote operation that proves logins: to the peer's name, and to its address. */
void mesh_add_logins(const struct peer *peer, struct strv *words);
