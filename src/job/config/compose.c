#include "job/config/compose.h"

#include "base/text.h"
#include "job/bounds.h"
#include "job/config/command.h"
#include "job/config/deferred.h"
#include "job/config/lint.h"
#include "job/config/lookup.h"
#include "job/config/sources.h"
#include "job/secrets.h"

#include <stdlib.h>

static bool launches_files_command(const struct job *job)
{
    return job->verb == VERB_RUN || job->verb == VERB_PLAN || job->verb == VERB_SUBMIT ||
           job->verb == VERB_CHECK;
}

static int apply(struct job *job, void *owner, const struct setting *setting, const char *value,
                 struct error *err)
{
    const struct option *option = setting->option;
    bool is_on = true;
    if (option->kind == OPTION_FLAG && !text_to_truth(value, &is_on))
        error_set(err, "expected true or false");
    else if (job->env.count > MAX_FILE_VARIABLES)
        error_set(err,
                  "the job sets over %d variables, which is the limit; put them in a setup file",
                  MAX_FILE_VARIABLES);
    else if (!is_on || option_apply(option, owner, value, err) == 0)
        return 0;
    char *shown = sources_mask(setting, value);
    int result = fail_at(setting->origin, err, "%s%s '%.200s': %s",
                         setting->origin.file ? "" : "--set ", option->name, shown, err->text);
    free(shown);
    return result;
}

/* A setup of one word names a file. A parameter's value may hold spaces or symbols, and must still
 * be sourced as a file and not run as shell lines. */
static void keep_as_file(const struct setting *setting, char **value)
{
    if (!**value || !template_has_formula(setting->text) || !setting->origin.file)
        return;
    struct buffer line = {0};
    buffer_printf(&line, "%s%s", strchr(*value, '/') ? "" : "./", *value);
    str_replace(value, buffer_take(&line));
    buffer_add_text(&line, ". ");
    text_add_quoted(&line, *value);
    if (strpbrk(*value, " \t\n;=$"))
        str_replace(value, buffer_take(&line));
    buffer_free(&line);
}

static bool is_one_word(const char *text)
{
    struct strv words = {0};
    bool is = template_split(text, &words, &(struct error){0}) == 0 && words.count == 1 &&
              !strchr(text, '=');
    strv_free(&words);
    return is;
}

static int add_value(struct job *job, void *owner, const struct setting *setting, struct error *err)
{
    bool is_env = text_equal(setting->name, "env");
    bool is_setup = text_equal(setting->name, "setup");
    bool is_file = is_setup && is_one_word(setting->text);
    struct expand_options how = {.may_wait = is_env || text_equal(setting->name, "log"),
                                 .for_shell = is_setup && !is_file,
                                 .may_be_secret =
                                     is_setup || (is_env && name_is_secret(setting->text))};
    char *value = NULL;
    int result = lookup_expand(job->view, setting, how, &value, err);
    if (result == FORMULA_LATER)
        deferred_add(job, is_env ? DEFERRED_VARIABLE : DEFERRED_LOG, setting, how);
    if (result == 0 && is_file)
        keep_as_file(setting, &value);
    if (result == 0 && *value)
        result = apply(job, owner, setting, value, err);
    if (result >= 0 && (!value || *value))
        sources_note(job, setting->name, sources_mask(setting, value ? value : setting->text),
                     setting->origin);
    free(value);
    return result < 0 ? -1 : 0;
}

/* A sweep's own job holds only the options of the sweep. The job that runs is composed anew for
 * each case. */
static bool is_sweep(const struct job *job)
{
    return job->verb == VERB_BENCH;
}

static bool has_use_for(const struct job *job, const struct option *option)
{
    if (is_sweep(job))
        return option->is_of_bench || text_equal(option->group, GROUP_OUTPUT);
    return option_serves(option, job->verb) && !(job->role && text_equal(option->name, "log")) &&
           (launches_files_command(job) || !text_equal(option->name, "module"));
}

static int add_option(struct job *job, struct command_flags *flags, const struct option *option,
                      struct error *err)
{
    void *owner = option->is_of_command ? (void *)flags : job;
    if (!owner || !has_use_for(job, option))
        return 0;
    const struct setting **settings = NULL;
    char *name = job_config_name_option(option);
    size_t count = role_config_select(job->view, name, &settings);
    int result = 0;
    for (size_t i = 0; i < count && result == 0; i++)
        if (!is_sweep(job) || option->is_of_bench || settings[i]->layer == LAYER_FLAGS)
            result = add_value(job, owner, settings[i], err);
    free(name);
    free(settings);
    return result;
}

static int add_parameter(struct job *job, const struct parameter *parameter, bool enforces,
                         struct error *err)
{
    const struct role_config *view = job->view;
    const struct setting **settings = NULL;
    size_t count = role_config_select_parameter(view, parameter->name, &settings);
    const struct setting *setting = count ? settings[count - 1] : NULL;
    free(settings);
    bool is_blank = !setting || (setting->layer == LAYER_FLAGS && !*setting->text);
    if (is_blank && enforces && parameter->is_required)
        return fail_at(parameter->origin, err, "%s is required%s%.300s%s; give --set %s=VALUE",
                       parameter->name, parameter->help ? " (" : "",
                       parameter->help ? parameter->help : "", parameter->help ? ")" : "",
                       parameter->name);
    char *value = NULL;
    int result =
        lookup_name(view, parameter->name, (struct expand_options){.may_wait = true}, &value, err);
    /* A value that cannot be expanded is an error only where the value is used. A parameter with
     * choices is always checked. */
    if (result < 0 && parameter->choices.count)
        return -1;
    if (value && name_is_secret(parameter->name))
        strv_add(&job->secrets, value);
    else if (value)
        secrets_collect(&job->secrets, "", value);
    if (setting && job_config_find_parameter(view->config, parameter->name) == parameter)
        sources_note(job, setting->name,
                     sources_mask(setting, value && !strstr(setting->text, "${env.")
                                               ? value
                                               : setting->text),
                     setting->origin);
    free(value);
    return 0;
}

/* job_finish names options by their flags. For each such option that a file has set, this adds the
 * file and line to the error. */
static int finish(struct job *job, struct error *err)
{
    if (job_finish(job, err) == 0)
        return 0;
    struct strv names = {0};
    strv_add_words(&names, err->options ? err->options : "");
    for (const struct job_source *source = job->sources; source < job->sources + job->source_count;
         source++) {
        if (!source->file || !strv_contains(&names, source->name))
            continue;
        err->origin = (struct origin){source->file, source->line, 1};
        error_extend(err, "%s\n  --%s is from %s:%u", err->text, source->name, source->file,
                     source->line);
    }
    strv_free(&names);
    return job->role ? fail_within(err, "role %s: %s", job->role, err->text) : -1;
}

static int fill(struct job *job, struct command_flags *flags, const struct strv *operands,
                bool follow_dashes, struct error *err)
{
    const struct job_config *config = job->view->config;
    bool launches = launches_files_command(job) && job->role_count == 0;
    for (const struct parameter *own = config->parameters;
         own < config->parameters + config->parameter_count; own++)
        if (!is_sweep(job) && (!own->role || text_equal(own->role, job->role)) &&
            add_parameter(job, own, launches, err) < 0)
            return -1;
    for (const struct option *option = options; option->name; option++)
        if (add_option(job, flags, option, err) < 0)
            return -1;
    if (!launches_files_command(job))
        strv_add_all(&job->command, operands);
    if (launches && command_compose(job, operands, follow_dashes, err) < 0)
        return -1;
    int result = finish(job, err);
    for (size_t i = 0; i < job->source_count; i++)
        secrets_mask_values(&job->sources[i].value, &job->secrets);
    return result;
}

static int open_role_config(const struct job_config *config, struct job *job, struct strv *warnings,
                            struct error *err)
{
    job->view = mem_array(1, sizeof *job->view);
    *job->view = (struct role_config){.config = config, .role = job->role, .run_id = job->run_id};
    return role_config_open(job->view, warnings, err);
}

static void list_roles(const struct job_config *config, struct job *job)
{
    job->roles = mem_array(config->roles.count, sizeof *job->roles);
    for (size_t i = 0; i < config->roles.count; i++) {
        bool is_declared = false;
        for (const struct declaration *own = config->declarations;
             own < config->declarations + config->declaration_count; own++)
            is_declared = is_declared ||
                          (own->role == config->roles.items[i] && job->view->holds[own->guard]);
        if (!is_declared)
            continue;
        struct job *role = &job->roles[job->role_count++];
        job_init(role, job->verb, job->run_id);
        role->role = config->roles.items[i];
    }
}

static bool any_role_has_port(const struct job *job, uint32_t port)
{
    for (size_t i = 0; i < job->role_count; i++)
        if (job->roles[i].master_port == port)
            return true;
    return false;
}

/* The first role that inherits the top-level port keeps that port. Each later one gets the next
 * port that no role has. */
static void separate_ports(struct job *job)
{
    bool is_first = true;
    for (size_t i = 0; job->master_port && i < job->role_count; i++) {
        if (job->roles[i].master_port != job->master_port)
            continue;
        uint32_t port = job->master_port;
        while (!is_first && any_role_has_port(job, port))
            port++;
        if (port <= MAX_PORT)
            job->roles[i].master_port = port;
        is_first = false;
    }
}

int compose_job(const struct job_config *config, const struct strv *operands, bool follow_dashes,
                struct job *job, struct command_flags *flags, struct error *err)
{
    job->has_dashes = follow_dashes;
    for (size_t i = 0; i < config->count; i++)
        if (config->settings[i].layer == LAYER_JOB &&
            lookup_check(config, &config->settings[i], err) < 0)
            return -1;
    if (open_role_config(config, job, &job->warnings, err) < 0)
        return -1;
    if (launches_files_command(job))
        list_roles(config, job);
    if (job->role_count > 1 && operands->count)
        return fail(
            err,
            "the job has several roles, so '%.80s' could be for any; give --set ROLE.args=WORD",
            operands->items[0]);
    for (struct job *role = job->roles; role < job->roles + job->role_count; role++)
        if (open_role_config(config, role, &job->warnings, err) < 0 ||
            fill(role, NULL, operands, follow_dashes, err) < 0)
            return -1;
    if (fill(job, flags, operands, follow_dashes, err) < 0)
        return -1;
    separate_ports(job);
    return config_lint_check(job, err);
}
