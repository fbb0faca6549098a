/* Looks for the patterns of --fail-on in every line that a host's ranks print. */
#pragma once

#include "link/channel.h"

struct fail_on;

/* The caller fills in the rank, and zeroes the rest. */
struct rank_lines {
    uint32_t rank;
    struct splitter *splitters[STREAM_COUNT];
};

/* Returns NULL if there is no pattern, which the other functions accept. */
struct fail_on *fail_on_create(struct channel *channel, const struct strv *patterns);
void fail_on_destroy(struct fail_on *fail_on);
/* A NUL follows the bytes. */
void fail_on_read(struct fail_on *fail_on, struct rank_lines *lines, enum stream stream,
                  struct bytes bytes);
/* Reads the unfinished lines of a rank that has ended. */
void fail_on_finish(struct fail_on *fail_on, struct rank_lines *lines);
void rank_lines_free(struct rank_lines *lines);
