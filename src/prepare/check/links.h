/* Finds the odd host in measurements between pairs of hosts. No I/O. */
#pragma once

#include "plan/findings.h"

struct link {
    size_t from;
    size_t to;
    char *problem; /* NULL if it connected */
    double trip;   /* the round trip; both are in seconds */
    double lead;   /* how far the clock of `to` is ahead */
    /* Measured only from each host to the next: */
    bool was_loaded;
    double rate; /* bytes a second */
    unsigned mtu;
    bool drops_large_packets;
};

struct links {
    struct link *items;
    size_t count;
};

size_t links_count_broken(const struct links *links);
void links_judge(const struct links *links, struct findings *findings);
void links_free(struct links *links);
