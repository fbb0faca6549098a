#include "job/identity.h"

#include "base/digest.h"
#include "base/env.h"
#include "base/text.h"
#include "job/config/role_config.h"
#include "job/secrets.h"

#include <inttypes.h>
#include <stdlib.h>

bool identity_counts_option(const struct option *option)
{
    static const char *const groups[] = {GROUP_OUTPUT, GROUP_SUPERVISION, GROUP_FILES,
                                         (GROUP_FOR "*"), NULL};
    static const char *const names[] = {"time",      "account",    "exclude", "qos",
                                        "ssh-*",     "agent-path", "link-*",  "master-port",
                                        "overwrite", NULL};
    return !env_name_matches(option->group, groups) && !env_name_matches(option->name, names);
}

bool identity_is_size(const char *name)
{
    static const char *const names[] = {"ranks",    "nodes",    "node-step", "ranks-per-node",
                                        "hosts",    "hostfile", "exclude",   "devices",
                                        "replicas", NULL};
    return env_name_matches(name, names);
}

void identity_add(struct strv *parts, const char *name, const char *text)
{
    char *both = str_format("%s%s", env_text(parts, name), text);
    str_replace(&both, str_format("%016" PRIx64, digest_bytes(both, strlen(both))));
    env_set(parts, name, both);
    free(both);
}

/* A default is left out, so that a later release may add options. A token is left out because
 * tokens get renewed. job_finish has copied --qos, which does not count, into --slurm-arg. */
static bool counts_value(const struct option *option, const struct job *job, const char *value)
{
    if (text_equal(option->name, "env"))
        return !name_is_surely_secret(value);
    if (text_equal(option->name, "slurm-arg") && text_starts_with(value, "--qos="))
        return !text_equal(value + strlen("--qos="), job->qos);
    return !text_equal(value, option->preset);
}

static void add_option(struct strv *parts, const struct option *option, const struct job *job)
{
    struct strv values = {0};
    if (identity_counts_option(option))
        option_list_values(option, job, &values);
    for (size_t i = 0; i < values.count; i++)
        if (counts_value(option, job, values.items[i]))
            identity_add(parts, option->name, values.items[i]);
    strv_free(&values);
}

static void add_own(struct strv *parts, const struct job *job)
{
    for (const struct option *option = options; option->name; option++)
        add_option(parts, option, job);
    for (size_t i = 0; i < job->command.count; i++)
        identity_add(parts, "command", job->command.items[i]);
    /* A value that waits for the plan is not in the job yet. Its template and the parameters count
     * in its place, except the parameter that numbers a sweep's runs. */
    for (const struct job_source *source = job->sources;
         job->deferred_count && source < job->sources + job->source_count; source++)
        if (text_equal(source->name, "env") ||
            !(job_config_resolve_option(job->view->config, source->name) ||
              text_equal(source->name, "repeat")))
            identity_add(parts, source->name, source->value);
}

void identity_add_job(struct strv *parts, const struct job *job)
{
    add_own(parts, job);
    for (size_t i = 0; i < job->role_count; i++)
        add_own(parts, &job->roles[i]);
}

char *identity_digest(const struct job *job)
{
    struct strv parts = {0};
    struct strv whole = {0};
    identity_add_job(&parts, job);
    for (size_t i = 0; i < parts.count; i++)
        if (!identity_is_size(parts.items[i]))
            identity_add(&whole, "job", parts.items[i]);
    char *digest = str_copy(env_text(&whole, "job"));
    strv_free(&whole);
    strv_free(&parts);
    return digest;
}
