#include "job/config/lookup.h"

#include "base/env.h"
#include "base/text.h"
#include "job/secrets.h"

#include <stdlib.h>

enum { LONGEST_CHAIN = 64, MOST_LOOKUPS = 20000 };

struct lookup {
    const struct role_config *view;
    struct expand_options how;
    struct strv chain; /* the names that are being expanded */
    unsigned count;
    bool is_placed; /* `inner` is set, and has its place */
    struct error inner;
};

static int look_up(void *context, const char *name, char **value, struct error *err);

/* Only the innermost error is reported. That error is saved, because each enclosing formula would
 * add its own prefix. */
static int place_error(struct lookup *lookup, struct origin origin, struct error *err)
{
    if (lookup->is_placed) {
        *err = lookup->inner;
        return -1;
    }
    error_locate(err, origin);
    lookup->inner = *err;
    lookup->is_placed = true;
    return -1;
}

static int expand(struct lookup *lookup, const struct setting *setting, bool for_shell,
                  char **value, struct error *err)
{
    if (setting->layer == LAYER_FLAGS) {
        *value = str_copy(setting->text);
        return 0;
    }
    int result = template_expand(setting->text, for_shell, (struct formula_scope){look_up, lookup},
                                 value, err);
    return result < 0 ? place_error(lookup, setting->origin, err) : result;
}

static int check_choice(struct lookup *lookup, const struct setting *setting, const char *value,
                        struct error *err)
{
    const struct job_config *config = lookup->view->config;
    for (const struct parameter *own = config->parameters;
         own < config->parameters + config->parameter_count; own++) {
        bool applies = text_equal(own->name, setting->name) &&
                       (!own->role || text_equal(own->role, lookup->view->role));
        if (!applies || own->choices.count == 0 || strv_contains(&own->choices, value))
            continue;
        char *choices = strv_join(&own->choices, ", ");
        error_set(err, "%s cannot be '%.80s'%s; choose from %.500s", own->name, value,
                  setting->origin.file ? "" : " (from --set)", choices);
        free(choices);
        return place_error(lookup, setting->origin.file ? setting->origin : own->origin, err);
    }
    return 0;
}

static int enter(struct lookup *lookup, const char *name, struct error *err)
{
    bool is_cycle = strv_contains(&lookup->chain, name);
    strv_add(&lookup->chain, name);
    if (is_cycle) {
        char *chain = strv_join(&lookup->chain, " -> ");
        error_set(
            err, "there is a cycle, %.500s; give one of them a value that needs none of the others",
            chain);
        free(chain);
        return -1;
    }
    if (lookup->chain.count > LONGEST_CHAIN || ++lookup->count > MOST_LOOKUPS)
        return fail(err, "its parameters refer to each other too often; simplify them");
    return 0;
}

/* A list's values are joined with commas. */
static int expand_named(struct lookup *lookup, const char *name, char **value, struct error *err)
{
    const struct setting **settings = NULL;
    size_t count = job_config_find_parameter(lookup->view->config, name)
                       ? role_config_select_parameter(lookup->view, name, &settings)
                       : role_config_select(lookup->view, name, &settings);
    struct strv values = {0};
    int result = enter(lookup, name, err);
    for (size_t i = 0; i < count && result == 0; i++) {
        char *item = NULL;
        result = expand(lookup, settings[i], false, &item, err);
        if (result == 0 && settings[i]->is_parameter)
            result = check_choice(lookup, settings[i], item, err);
        if (item && (*item || settings[i]->is_parameter))
            strv_add(&values, item);
        free(item);
    }
    if (result == 0 && values.count)
        *value = strv_join(&values, ",");
    strv_remove(&lookup->chain, lookup->chain.count - 1);
    strv_free(&values);
    free(settings);
    return result;
}

static int find(struct lookup *lookup, const char *name, char **value, struct error *err)
{
    const struct option *option = job_config_resolve_option(lookup->view->config, name);
    int result = expand_named(lookup, option ? option->name : name, value, err);
    if (result || !option)
        return result;
    bool is_on = false;
    if (option->kind == OPTION_FLAG && (!*value || text_to_truth(*value, &is_on)))
        str_replace(value, str_copy(is_on ? "true" : "false"));
    else if (!*value && option->preset)
        *value = str_copy(option->preset);
    return 0;
}

static int read_variable(const struct lookup *lookup, const char *text, char **value,
                         struct error *err)
{
    const char *fallback = strstr(text, ":-");
    char *name = str_slice(text, fallback ? (size_t)(fallback - text) : strlen(text));
    const char *found = getenv(name);
    /* The batch job reads the file again, and then has the true value. */
    if (!found && !fallback && lookup->view->config->is_for_queue && lookup->how.may_wait &&
        text_starts_with(name, "SLURM_"))
        found = "1";
    int result = 0;
    if (name_is_surely_secret(name) && !lookup->how.may_be_secret)
        result = fail(err,
                      "%s looks like a secret, which would show in ps and in the run's record; "
                      "ranks inherit it anyway",
                      name);
    else if (!found && !fallback)
        result = fail(err, "the variable %s is not set; export it, or write ${env.%s:-DEFAULT}",
                      name, name);
    else
        *value = str_copy(fallback && !(found && *found) ? fallback + 2 : found);
    free(name);
    return result;
}

static bool is_known(const struct job_config *config, const char *name)
{
    return text_starts_with(name, "env.") || text_equal(name, "job_dir") ||
           job_config_is_planned_name(name) || job_config_find_option(name) ||
           job_config_find_parameter(config, name);
}

static int refuse_unset(const struct lookup *lookup, const char *name, struct error *err)
{
    if (job_config_find_parameter(lookup->view->config, name))
        return fail(err, "%s has no value; give --set %s=VALUE", name, name);
    if (job_config_is_planned_name(name))
        return fail(err,
                    "%s is not known before the plan, and this value is needed earlier; only "
                    "command, args, env and log can wait for it",
                    name);
    return fail(err, "the option %s is not set; set it%s", name,
                text_equal(name, "ranks") ? ", or write world_size" : "");
}

static int look_up(void *context, const char *name, char **value, struct error *err)
{
    struct lookup *lookup = context;
    const struct job_config *config = lookup->view->config;
    if (!is_known(config, name))
        return job_config_refuse_name(config, NAMES_OF_FORMULAS, name, err);
    if (text_starts_with(name, "env."))
        return read_variable(lookup, name + strlen("env."), value, err);
    if (text_equal(name, "run_id") || text_equal(name, "job_dir")) {
        const char *directory = config->directory ? config->directory : ".";
        *value = str_copy(text_equal(name, "run_id") ? lookup->view->run_id : directory);
        return 0;
    }
    if (job_config_is_planned_name(name) && lookup->how.may_wait) {
        if (!lookup->how.planned)
            return FORMULA_LATER;
        if (!env_get(lookup->how.planned, name))
            return fail(err, "%s differs from rank to rank, and this value is the whole job's",
                        name);
        *value = str_copy(env_get(lookup->how.planned, name));
        return 0;
    }
    int result = find(lookup, name, value, err);
    return result == 0 && !*value ? refuse_unset(lookup, name, err) : result;
}

int lookup_expand(const struct role_config *view, const struct setting *setting,
                  struct expand_options how, char **value, struct error *err)
{
    struct lookup lookup = {.view = view, .how = how};
    int result = expand(&lookup, setting, how.for_shell, value, err);
    strv_free(&lookup.chain);
    return result;
}

int lookup_name(const struct role_config *view, const char *name, struct expand_options how,
                char **value, struct error *err)
{
    struct lookup lookup = {.view = view, .how = how};
    int result = find(&lookup, name, value, err);
    strv_free(&lookup.chain);
    return result;
}

static int check_name(void *context, const char *name, char **value, struct error *err)
{
    (void)value;
    const struct job_config *config = *(const struct job_config **)context;
    return is_known(config, name) ? FORMULA_LATER
                                  : job_config_refuse_name(config, NAMES_OF_FORMULAS, name, err);
}

int lookup_check(const struct job_config *config, const struct setting *setting, struct error *err)
{
    char *value = NULL;
    int result = template_expand(setting->text, false, (struct formula_scope){check_name, &config},
                                 &value, err);
    free(value);
    return result < 0 ? fail_at(setting->origin, err, "%s", err->text) : 0;
}
