/* Gives the names in ${...} their values. */
#pragma once

#include "job/config/role_config.h"
#include "job/config/template.h"

struct expand_options {
    bool may_wait; /* for the plan; if not, `nodes` and the like mean the options */
    bool for_shell;
    bool may_be_secret;         /* the result is kept out of records and arguments */
    const struct strv *planned; /* the plan's values as NAME=VALUE, once there is one */
};

/* These return 0, FORMULA_LATER or -1, as formula_evaluate does. The error starts with the place of
 * the faulty value. */
int lookup_expand(const struct role_config *view, const struct setting *setting,
                  struct expand_options how, char **value, struct error *err);
/* Expands a parameter or an option. *value stays NULL if the name is unset. */
int lookup_name(const struct role_config *view, const char *name, struct expand_options how,
                char **value, struct error *err);
/* Checks only the setting's syntax and names. That finds mistakes also in a "when" that does not
 * hold. */
int lookup_check(const struct job_config *config, const struct setting *setting, struct error *err);
