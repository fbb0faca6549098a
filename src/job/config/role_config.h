/* A config as one role or the top-level job sees it: which settings count, and in what order. */
#pragma once

#include "job/config/config.h"

struct role_config {
    const struct job_config *config;
    const char *role;
    const char *run_id;
    bool *holds;                  /* for each guard; the first is for settings that have none */
    const struct setting **order; /* weakest first */
    size_t count;
};

/* The caller has filled in `config`, `role` and `run_id`. The view is to be freed even after a
 * failure. */
int role_config_open(struct role_config *view, struct strv *warnings, struct error *err);
void role_config_free(struct role_config *view);

/* The settings of that name that count, weakest first. The caller frees the array. */
size_t role_config_select(const struct role_config *view, const char *name,
                          const struct setting ***selected);
/* The same search for a parameter. A parameter may have the name of an option. */
size_t role_config_select_parameter(const struct role_config *view, const char *name,
                                    const struct setting ***selected);
