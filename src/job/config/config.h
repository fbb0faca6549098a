/* All that the site profile, the job file and the command line say, as one flat list. */
#pragma once

#include "base/strv.h"
#include "job/config/tree.h"
#include "job/options.h"

/* Weakest first. Parameters are the exception: a site's value beats the job file's default. */
enum layer { LAYER_SITE, LAYER_JOB, LAYER_FLAGS };

/* One value of an option, one word of "command" or "args", or a parameter's value. */
struct setting {
    char *name;
    char *text;                  /* a template, unless it is from the command line */
    const struct option *option; /* NULL for a word or a parameter */
    bool is_parameter;
    bool replaces; /* cancels weaker settings of the same name */
    enum layer layer;
    const char *role; /* NULL for all roles */
    size_t guard;     /* the number of its condition, from 1; 0 for none */
    struct origin origin;
};

struct parameter {
    char *name;
    char *help;
    struct strv choices;
    bool is_required;
    const char *role;
    struct origin origin;
};

/* One line of an "if". */
struct test {
    char *name;
    struct strv values;
    struct origin origin;
};

struct condition {
    struct test *tests;
    size_t count;
    size_t guard; /* of the "when" around it */
    const char *role;
    struct origin origin;
};

/* A role is part of the job if the job file declares the role outside any "when", or in an item of
 * "when" that holds. */
struct declaration {
    const char *role;
    size_t guard;
};

struct job_config {
    struct setting *settings;
    size_t count;
    struct parameter *parameters;
    size_t parameter_count;
    struct condition *conditions;
    size_t condition_count;
    struct declaration *declarations;
    size_t declaration_count;
    struct strv roles; /* every name that is mentioned */
    char *description;
    bool is_for_queue; /* the job is being submitted, so Slurm's variables are not set yet */
    /* By layer; NULL and empty where there is no file: */
    char *files[LAYER_FLAGS];
    struct buffer texts[LAYER_FLAGS];
    char *directory; /* of the job file */
};

/* Copies the name and the text. */
void job_config_add(struct job_config *config, struct setting setting);
void job_config_add_flag(struct job_config *config, const struct option *option, const char *value,
                         const char *role);
/* For --set: [ROLE.]NAME=VALUE. */
int job_config_add_assignment(struct job_config *config, const char *assignment, struct error *err);
void job_config_free(struct job_config *config);

/* Finds only roles that the job file declares. Returns the config's copy of the name, or NULL. */
const char *job_config_find_role(const struct job_config *config, const char *name);
const struct parameter *job_config_find_parameter(const struct job_config *config,
                                                  const char *name);

/* Which names may stand at a place in a file or a flag. Each value allows those before it too. */
enum allowed_names { NAMES_OF_PARAMETERS, NAMES_OF_OPTIONS, NAMES_OF_FORMULAS };

/* Fails because the name is unknown, and suggests the nearest allowed name. */
int job_config_refuse_name(const struct job_config *config, enum allowed_names allowed,
                           const char *name, struct error *err);
/* The option of this name, in which _ may stand for -. NULL for an option that a job file cannot
 * set. */
const struct option *job_config_find_option(const char *name);
/* The option that the name means in ${...}, "if" and --set. A parameter of that name hides the
 * option, so that a new option breaks no file. */
const struct option *job_config_resolve_option(const struct job_config *config, const char *name);
/* The name that the option's settings have. The caller frees the name. */
char *job_config_name_option(const struct option *option);
/* Whether the plan gives the name its value in ${...}. */
bool job_config_is_planned_name(const char *name);
/* Whether no parameter may have the name. */
bool job_config_is_reserved_name(const char *name);
/* Whether the option holds for the whole run, so that a role cannot have its own. */
bool job_config_is_run_wide(const struct option *option);
