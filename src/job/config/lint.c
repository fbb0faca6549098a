#include "job/config/lint.h"

#include "base/text.h"
#include "job/config/role_config.h"
#include "job/identity.h"

#include <stdlib.h>

static const struct setting *find_command(const struct job *job)
{
    const struct setting **settings = NULL;
    const struct setting *first =
        role_config_select(job->view, "command", &settings) ? *settings : NULL;
    free(settings);
    return first;
}

static int check_command_is_used(const struct job *job, struct error *err)
{
    const struct setting *command = job->role_count ? find_command(job) : NULL;
    for (size_t i = 0; command && i < job->role_count; i++)
        if (find_command(&job->roles[i]) == command)
            return 0;
    return command
               ? fail_at(
                     command->origin, err,
                     "only roles run, and none of them has this command; make it a role of its own")
               : 0;
}

static bool is_mentioned(const struct job_config *config, const char *name)
{
    for (size_t i = 0; i < config->count; i++)
        if (strstr(config->settings[i].text, name))
            return true;
    for (size_t i = 0; i < config->condition_count; i++)
        for (size_t test = 0; test < config->conditions[i].count; test++)
            if (text_equal(config->conditions[i].tests[test].name, name))
                return true;
    return false;
}

/* An unused parameter with an option's name was probably meant to set the option. If the option
 * gives the job's size, that is an error: after a mere warning, a smaller job would succeed. */
static int check_hidden_option(struct job *job, const struct parameter *parameter,
                               struct error *err)
{
    const struct option *option = job_config_find_option(parameter->name);
    if (!option || is_mentioned(job->view->config, parameter->name))
        return 0;
    struct error mistake;
    error_set(&mistake,
              "nothing uses the parameter %s, and it does not set the option of that name; make "
              "it a key outside params:",
              parameter->name);
    if (identity_is_size(option->name))
        return fail_at(parameter->origin, err, "%s", mistake.text);
    strv_printf(&job->warnings, "%s:%u: %s", parameter->origin.file, parameter->origin.line,
                mistake.text);
    return 0;
}

/* A site serves many jobs, so a site's parameter that this job lacks is no error. */
static void warn_of_misspelling(struct job *job, const struct parameter *parameter)
{
    const struct job_config *config = job->view->config;
    struct suggestion suggestion = {.typed = parameter->name};
    for (size_t i = 0; i < config->parameter_count; i++)
        if (config->parameters[i].origin.file == config->files[LAYER_JOB])
            suggestion_offer(&suggestion, config->parameters[i].name);
    if (suggestion.best && !text_equal(suggestion.best, parameter->name) &&
        !is_mentioned(config, parameter->name))
        strv_printf(&job->warnings, "%s:%u: nothing uses the parameter %s; did you mean %s?",
                    parameter->origin.file, parameter->origin.line, parameter->name,
                    suggestion.best);
}

int config_lint_check(struct job *job, struct error *err)
{
    const struct job_config *config = job->view->config;
    for (size_t i = 0; i < config->parameter_count; i++) {
        if (config->parameters[i].origin.file == config->files[LAYER_SITE])
            warn_of_misspelling(job, &config->parameters[i]);
        if (check_hidden_option(job, &config->parameters[i], err) < 0)
            return -1;
    }
    return check_command_is_used(job, err);
}
