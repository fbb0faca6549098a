#include "cli/arguments.h"

#include "base/text.h"
#include "cli/option_hints.h"
#include "job/launchers/own_options.h"
#include "job/secrets.h"

#include <stdlib.h>

/* Keeps the NAME= of a variable, and nothing of shell lines. */
static void blank_out(const struct option *option, char *value)
{
    char *secret =
        text_starts_with(option->value_name, "NAME=") ? value + strcspn(value, "= :") : value;
    secret += secret != value && *secret;
    memset(secret, '*', strlen(secret));
}

static int apply(const struct option *option, char *value, struct arguments *arguments,
                 struct error *err)
{
    int result = option_apply(
        option, option->is_of_command ? (void *)&arguments->flags : &arguments->job, value, err);
    if (option->is_of_bench || job_config_find_option(option->name))
        job_config_add_flag(&arguments->config, option, value, NULL);
    char *masked = secrets_mask_word(value);
    if (option->may_hold_secret || !text_equal(masked, value))
        blank_out(option, value);
    if (result < 0)
        error_extend(err, "--%s '%.200s': %s", option->name,
                     option->may_hold_secret ? value : masked, err->text);
    free(masked);
    return result;
}

/* Advances *words past the option and its value. */
static int parse_option(char ***words, struct arguments *arguments, struct error *err)
{
    const struct job *job = &arguments->job;
    char *word = *(*words)++;
    size_t value_start = 0;
    const struct option *option = own_option_find(
        job->verb == VERB_LOGS && text_equal(word, "-f") ? "--follow" : word, &value_start);
    char *value = value_start ? word + value_start : NULL;
    if (option && text_equal(option->group, GROUP_ROLES))
        return fail(err, "%s is a key of a role in a job file; from here, give --set ROLE.%s=VALUE",
                    option->name, option->name);
    if (!option || !option_serves(option, job->verb) || (option->kind == OPTION_FLAG && value))
        return option_hint_refuse(word, option, job->verb, err);
    if (option->kind == OPTION_FLAG)
        return apply(option, (char[]){"true"}, arguments, err);
    if (!value && (!**words || (text_starts_with(**words, "--") && !option->passes_through)))
        return fail(err, "%s needs a value, as in '%s %s'", word, word, option->value_name);
    return apply(option, value ? value : *(*words)++, arguments, err);
}

int arguments_parse(char **words, struct arguments *arguments, struct error *err)
{
    struct job *job = &arguments->job;
    /* Such a command's operands are no program, so options may follow them. */
    bool may_mix =
        job->verb == VERB_SYNC || job->verb == VERB_REPORT || verb_is_about_runs(job->verb);
    while (*words && !job->module && !text_equal(*words, "--")) {
        bool is_option = **words == '-' && (*words)[1];
        if (!is_option && !may_mix)
            break;
        if (!is_option)
            strv_add(&job->command, *words++);
        else if (parse_option(&words, arguments, err) < 0)
            return -1;
    }
    arguments->has_dashes = job->module || text_equal(*words, "--");
    if (!job->module && text_equal(*words, "--"))
        words++;
    strv_add_array(&job->command, words);
    return 0;
}
