/* Groups the hosts that have the same message, so that a thousand hosts take one line. */
#pragma once

#include "base/buffer.h"
#include "job/hosts.h"

struct host_group {
    const char *text; /* borrowed */
    struct strv labels;
    size_t first; /* the index of the group's first host */
};

/* `texts` has one per host, or NULL to leave it out. Groups come in order of first appearance. */
size_t host_groups_make(const struct hosts *hosts, const char *const *texts,
                        struct host_group **groups);
void host_groups_free(struct host_group *groups, size_t count);
/* Appends a line "\n  HOSTS: TEXT" for each group. */
void host_groups_add_lines(struct buffer *out, const struct hosts *hosts, const char *const *texts);

/* The hosts that have a text, as one host list. The caller frees it. */
char *host_groups_fold(const struct hosts *hosts, const char *const *texts);
