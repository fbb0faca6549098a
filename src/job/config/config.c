#include "job/config/config.h"

#include "base/env.h"
#include "base/text.h"

#include <stdlib.h>

static const char *const planned_names[] = {
    "run_id",         "rank",    "local_rank", "world_size", "nodes",
    "ranks_per_node", "threads", "inter_op",   "devices",    NULL};

void job_config_add(struct job_config *config, struct setting setting)
{
    setting.name = str_copy(setting.name);
    setting.text = str_copy(setting.text);
    config->settings = mem_grow(config->settings, config->count, sizeof setting);
    config->settings[config->count++] = setting;
}

char *job_config_name_option(const struct option *option)
{
    return str_format("%s%s", option->is_of_bench ? "bench." : "", option->name);
}

void job_config_add_flag(struct job_config *config, const struct option *option, const char *value,
                         const char *role)
{
    char *name = job_config_name_option(option);
    char *text = str_copy(value);
    job_config_add(config, (struct setting){name, text, option,
                                            .replaces = option->kind != OPTION_LIST || !*value,
                                            .layer = LAYER_FLAGS, .role = role});
    free(text);
    free(name);
}

const char *job_config_find_role(const struct job_config *config, const char *name)
{
    for (size_t i = 0; i < config->declaration_count; i++)
        if (text_equal(config->declarations[i].role, name))
            return config->declarations[i].role;
    return NULL;
}

static int assign(struct job_config *config, const char *role, char *name, char *value,
                  struct error *err)
{
    const struct option *option = job_config_resolve_option(config, name);
    bool is_parameter = job_config_find_parameter(config, name) != NULL;
    if (option && (text_equal(option->name, "site") || (role && job_config_is_run_wide(option))))
        return fail(err, "that cannot be set so; write --%s", option->name);
    if (option)
        job_config_add_flag(config, option, value, role);
    else if (is_parameter || text_equal(name, "args"))
        job_config_add(config, (struct setting){name,
                                                value,
                                                NULL,
                                                is_parameter,
                                                is_parameter || !*value,
                                                LAYER_FLAGS,
                                                role,
                                                0,
                                                {0}});
    else
        return job_config_refuse_name(config, NAMES_OF_OPTIONS, name, err);
    return 0;
}

static int refuse_role(const char *name, struct error *err)
{
    return fail(err, "the job has no role '%.80s'; %s", name,
                text_equal(name, "env") ? "for a variable, write --env NAME=VALUE"
                                        : "'rankrun -f JOB --help' lists the roles");
}

int job_config_add_assignment(struct job_config *config, const char *assignment, struct error *err)
{
    size_t length = env_name_length(assignment);
    char *copy = str_copy(assignment);
    copy[length] = '\0';
    char *dot = strchr(copy, '.');
    if (dot)
        *dot = '\0';
    const char *role = dot ? job_config_find_role(config, copy) : NULL;
    int result = dot && !role ? refuse_role(copy, err)
                              : assign(config, role, dot ? dot + 1 : copy, copy + length + 1, err);
    free(copy);
    return result < 0 ? fail_within(err, "--set %.*s: %s", (int)min_size(length, 80), assignment,
                                    err->text)
                      : 0;
}

void job_config_free(struct job_config *config)
{
    for (size_t i = 0; i < config->count; i++) {
        free(config->settings[i].name);
        free(config->settings[i].text);
    }
    for (size_t i = 0; i < config->parameter_count; i++) {
        free(config->parameters[i].name);
        free(config->parameters[i].help);
        strv_free(&config->parameters[i].choices);
    }
    for (size_t i = 0; i < config->condition_count; i++) {
        for (size_t test = 0; test < config->conditions[i].count; test++) {
            free(config->conditions[i].tests[test].name);
            strv_free(&config->conditions[i].tests[test].values);
        }
        free(config->conditions[i].tests);
    }
    for (size_t layer = 0; layer < LAYER_FLAGS; layer++) {
        free(config->files[layer]);
        buffer_free(&config->texts[layer]);
    }
    free(config->settings);
    free(config->parameters);
    free(config->conditions);
    free(config->declarations);
    free(config->description);
    free(config->directory);
    strv_free(&config->roles);
}

const struct parameter *job_config_find_parameter(const struct job_config *config, const char *name)
{
    for (size_t i = 0; i < config->parameter_count; i++)
        if (text_equal(config->parameters[i].name, name))
            return &config->parameters[i];
    return NULL;
}

static char *respell(const char *name, char old, char new)
{
    char *copy = str_copy(name);
    for (char *at = copy; (at = strchr(at, old));)
        *at = new;
    return copy;
}

static void list_names(const struct job_config *config, enum allowed_names allowed,
                       struct strv *names)
{
    for (size_t i = 0; i < config->parameter_count; i++)
        strv_add(names, config->parameters[i].name);
    for (const char *const *planned = planned_names; allowed == NAMES_OF_FORMULAS && *planned;
         planned++)
        strv_add(names, *planned);
    for (const struct option *option = options; allowed >= NAMES_OF_OPTIONS && option->name;
         option++)
        if (job_config_find_option(option->name))
            strv_add_owned(names, respell(option->name, '-', '_'));
}

int job_config_refuse_name(const struct job_config *config, enum allowed_names allowed,
                           const char *name, struct error *err)
{
    const char *what = allowed == NAMES_OF_PARAMETERS ? "there is no parameter"
                                                      : "there is no parameter or option";
    struct strv known = {0};
    list_names(config, allowed, &known);
    struct suggestion suggestion = {.typed = name};
    for (size_t i = 0; i < known.count; i++)
        suggestion_offer(&suggestion, known.items[i]);
    if (suggestion.best)
        error_set(err, "%s '%.80s'; did you mean %s?", what, name, suggestion.best);
    else if (job_config_is_reserved_name(name))
        error_set(err, "%s '%.80s'; the name is reserved, so use another", what, name);
    else if (allowed == NAMES_OF_FORMULAS && getenv(name))
        error_set(err, "%s '%.80s'; for the variable, write ${env.%s}", what, name, name);
    else
        error_set(err, "%s '%.80s'; declare it under params: at the top of the job file", what,
                  name);
    strv_free(&known);
    return -1;
}

const struct option *job_config_find_option(const char *name)
{
    static const char *const only_flags[] = {"file",   "set",  "help", "all",        "stacks",
                                             "follow", "rank", "tail", "older-than", NULL};
    char *key = respell(name, '_', '-');
    const struct option *option = options;
    while (option->name && !text_equal(option->name, key))
        option++;
    free(key);
    return option->name && !option->is_of_bench && !text_is_among(option->name, only_flags) ? option
                                                                                            : NULL;
}

const struct option *job_config_resolve_option(const struct job_config *config, const char *name)
{
    return job_config_find_parameter(config, name) ? NULL : job_config_find_option(name);
}

bool job_config_is_planned_name(const char *name)
{
    return text_is_among(name, planned_names);
}

bool job_config_is_reserved_name(const char *name)
{
    static const char *const reserved[] = {"env",  "site", "job_dir", "command",
                                           "args", "min",  "max",     NULL};
    return job_config_is_planned_name(name) || text_is_among(name, reserved);
}

bool job_config_is_run_wide(const struct option *option)
{
    static const char *const groups[] = {GROUP_ALLOCATION, GROUP_SUPERVISION, GROUP_OUTPUT,
                                         GROUP_FILES,      (GROUP_FOR "*"),   NULL};
    static const char *const names[] = {"sync",     "overwrite", "exclude-path",
                                        "topology", "link-port", NULL};
    return env_name_matches(option->group, groups) || env_name_matches(option->name, names);
}
