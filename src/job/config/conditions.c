#include "job/config/conditions.h"

#include "base/file.h"
#include "base/text.h"
#include "job/config/lookup.h"

#include <stdlib.h>

enum { MOST_ROUNDS = 64 };

static void list_choices(const struct job_config *config, const char *name, struct strv *choices)
{
    const struct option *option = job_config_resolve_option(config, name);
    const struct parameter *parameter = job_config_find_parameter(config, name);
    if (option && (option->kind == OPTION_CHOICE || option->kind == OPTION_FLAG))
        strv_add_split(choices, option->kind == OPTION_FLAG ? "true|false" : option->value_name,
                       '|');
    else if (parameter)
        strv_add_all(choices, &parameter->choices);
}

/* A test for the empty value asks whether the name is unset. */
static bool may_be_unset(const struct job_config *config, const char *name)
{
    const struct option *option = job_config_resolve_option(config, name);
    return !option || (option->kind != OPTION_FLAG && !option->preset);
}

/* A site serves many jobs, so a site may test a parameter that this job lacks. */
static int check_test(const struct job_config *config, const struct test *test, struct error *err)
{
    bool is_in_site = test->origin.file == config->files[LAYER_SITE];
    if (!job_config_find_option(test->name) && job_config_is_planned_name(test->name))
        return fail_at(test->origin, err,
                       "%s is not known before the plan; test an option or a parameter",
                       test->name);
    if (!job_config_find_option(test->name) && !job_config_find_parameter(config, test->name) &&
        !is_in_site) {
        job_config_refuse_name(config, NAMES_OF_OPTIONS, test->name, err);
        return fail_at(test->origin, err, "%s", err->text);
    }
    struct strv choices = {0};
    list_choices(config, test->name, &choices);
    char *list = strv_join(&choices, ", ");
    int result = 0;
    for (size_t i = 0; choices.count && !is_in_site && i < test->values.count; i++)
        if (!strv_contains(&choices, test->values.items[i]) &&
            !template_has_formula(test->values.items[i]) &&
            (*test->values.items[i] || !may_be_unset(config, test->name)))
            result = fail_at(test->origin, err, "%s is never '%.80s'; choose from %.500s",
                             test->name, test->values.items[i], list);
    free(list);
    strv_free(&choices);
    return result;
}

/* A profile is known by its name, also where its path was given. */
static bool is_file_of_site(const char *path, const char *site)
{
    const char *name = path_last_name(path);
    return text_starts_with(name, site) &&
           (text_equal(name + strlen(site), ".yaml") || text_equal(name + strlen(site), ".yml"));
}

static bool matches(const char *name, const char *value, const char *wanted)
{
    bool truth = false;
    value = value ? value : "";
    if (text_equal(name, "accelerator") && text_equal(wanted, "gpu") &&
        (text_equal(value, "cuda") || text_equal(value, "rocm")))
        return true;
    if ((text_equal(wanted, "true") || text_equal(wanted, "false")) && text_to_truth(value, &truth))
        return truth == text_equal(wanted, "true");
    return text_equal(value, wanted) ||
           (text_equal(name, "site") && is_file_of_site(value, wanted));
}

/* Returns 1 if the test passes, 0 if not, or -1 with the error set. */
static int run_test(const struct role_config *view, const struct test *test, struct error *err)
{
    char *value = NULL;
    int result = lookup_name(view, test->name, (struct expand_options){0}, &value, err);
    for (size_t i = 0; i < test->values.count && result == 0; i++) {
        struct setting setting = {
            .text = test->values.items[i], .layer = LAYER_JOB, .origin = test->origin};
        char *wanted = NULL;
        result = lookup_expand(view, &setting, (struct expand_options){0}, &wanted, err) < 0
                     ? -1
                     : matches(test->name, value, wanted);
        free(wanted);
    }
    free(value);
    return result;
}

static int evaluate(const struct role_config *view, const struct condition *condition,
                    struct error *err)
{
    int result = view->holds[condition->guard] &&
                 (!condition->role || text_equal(condition->role, view->role));
    for (size_t i = 0; i < condition->count && result > 0; i++)
        result = run_test(view, &condition->tests[i], err);
    return result;
}

/* People expect such a test to see what the plan chooses, but the plan is made later. */
static void warn_of_auto(const struct role_config *view, const struct test *test,
                         struct strv *warnings)
{
    static const char *const derived[] = {"accelerator",    "engine",  "nodes", "ranks",
                                          "ranks-per-node", "threads", NULL};
    const struct option *option = job_config_resolve_option(view->config, test->name);
    char *value = NULL;
    if (!option || !text_is_among(option->name, derived) || strv_contains(&test->values, "auto") ||
        strv_contains(&test->values, "") ||
        lookup_name(view, test->name, (struct expand_options){0}, &value, &(struct error){0}) < 0)
        return;
    char *text = str_format(
        "%s:%u tests %s, which is %s, so it fails whatever the hosts have; give --%s",
        test->origin.file, test->origin.line, test->name, value ? "auto" : "not set", option->name);
    if ((!value || text_equal(value, "auto")) && !strv_contains(warnings, text))
        strv_add(warnings, text);
    free(text);
    free(value);
}

/* Evaluates every condition once. An error does not end the round, because another condition may
 * yet supply the missing value. Sets *changed to a condition whose result has changed, or to NULL.
 * Returns -1 if any condition had an error. */
static int evaluate_all(struct role_config *view, const struct condition **changed,
                        struct error *err)
{
    int outcome = 0;
    *changed = NULL;
    for (size_t i = 0; i < view->config->condition_count; i++) {
        int result = evaluate(view, &view->config->conditions[i], err);
        outcome = result < 0 ? -1 : outcome;
        if (view->holds[i + 1] != (result > 0))
            *changed = &view->config->conditions[i];
        view->holds[i + 1] = result > 0;
    }
    return outcome;
}

int conditions_settle(struct role_config *view, struct strv *warnings, struct error *err)
{
    const struct job_config *config = view->config;
    const struct condition *changed = NULL;
    int result = evaluate_all(view, &changed, err);
    for (unsigned round = 1; changed && round < MOST_ROUNDS; round++)
        result = evaluate_all(view, &changed, err);
    for (const struct condition *condition = config->conditions;
         condition < config->conditions + config->condition_count; condition++) {
        for (size_t i = 0; i < condition->count; i++) {
            if (check_test(config, &condition->tests[i], err) < 0)
                return -1;
            if (!condition->role || text_equal(condition->role, view->role))
                warn_of_auto(view, &condition->tests[i], warnings);
        }
    }
    if (changed)
        return fail_at(changed->origin, err,
                       "there is a cycle: whether this holds changes what it tests; test a "
                       "parameter that no when sets");
    return result;
}
