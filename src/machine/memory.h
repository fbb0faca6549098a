/* What the kernel says of free memory, and of OOM kills. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct memory_record {
    uint64_t kills;
    bool is_own;    /* the kills were in our cgroup; otherwise anywhere on the host */
    uint64_t peak;  /* of the cgroup with the tightest limit; 0 if unknown */
    uint64_t limit; /* 0 if there is none */
};

/* `root` is "" except in tests. `wants_limit` also reads `limit` and `peak`, which takes longer. */
struct memory_record memory_read(const char *root, bool wants_limit);

/* The page cache counts as room, as the kernel drops that first. */
struct memory_room {
    uint64_t bytes;
    bool is_of_cgroup; /* a cgroup's limit leaves less than the host does */
    uint64_t used;     /* by that cgroup */
};

struct memory_room memory_read_room(const char *root);
