/* The cases of a sweep, from --vary and --case. */
#pragma once

#include "job/config/config.h"

/* Each is a list of NAME=VALUE. */
struct cases {
    struct strv *items;
    size_t count;
};

/* Combines each --case with every value of each --vary. Free `cases` even after a failure. */
int cases_list(const struct job_config *config, const struct strv *varied,
               const struct strv *chosen, struct cases *cases, struct error *err);
void cases_free(struct cases *cases);
/* The caller frees these. */
char *cases_name(const struct strv *assignments);
char *cases_name_masked(const struct strv *assignments);
