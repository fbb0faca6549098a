/* A list of problems with a job's hosts. Each finding has its hosts and a remedy. */
#pragma once

#include "base/strv.h"
#include "job/hosts.h"

/* The strings are literals. */
struct check_id {
    const char *check;
    bool is_error;
    const char *remedy;
};

struct finding {
    struct check_id check;
    struct strv hosts;
    char *message;
};

struct findings {
    const struct hosts *hosts;
    struct finding *items;
    size_t count;
    struct strv facts; /* each is SUBJECT, a tab, and the hosts' values */
};

/* Takes over the message, and returns the finding so that hosts can be added. */
struct finding *findings_add(struct findings *findings, struct check_id check, char *message);

/* The functions below take one text or NULL for each host, free the texts, and leave all NULL. */
char **findings_make_texts(const struct findings *findings);
/* Hosts with the same text share a finding. */
void findings_add_each(struct findings *findings, struct check_id check, char **texts);
/* Adds the hosts' values to `facts`. If the hosts differ, also adds a finding for those outside the
 * largest group. */
void findings_compare(struct findings *findings, struct check_id check, const char *subject,
                      char **texts);

size_t findings_count_errors(const struct findings *findings);
void findings_free(struct findings *findings);
