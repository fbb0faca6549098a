#include "job/launchers/inner.h"

#include "base/env.h"
#include "base/text.h"
#include "job/launchers/replacement.h"
#include "job/launchers/table.h"
#include "job/options.h"
#include "job/secrets.h"

#include <stdlib.h>

static const char *const sizes[] = {KEY_RANKS, KEY_RANKS_PER_NODE, "--ranks-per-socket", NULL};

static bool add_line(struct buffer *out, const struct job *job, const struct typed *typed,
                     const struct replacement *replacement)
{
    const struct strv *derived = &replacement->options;
    struct strv settings = {0};
    bool has_size = (env_get(derived, KEY_RANKS) || env_get(derived, KEY_RANKS_PER_NODE)) &&
                    !job->has_varied_ranks;
    for (size_t i = 0; i < typed->options.count; i++)
        if (!has_size || !env_name_matches(typed->options.items[i], sizes))
            strv_add(&settings, typed->options.items[i]);
    for (size_t i = 0; i < derived->count; i++) {
        const char *entry = derived->items[i];
        bool adds =
            env_name_matches(entry, (const char *const[]){"-e", "--prepend", "--unset", NULL});
        if ((has_size || !env_name_matches(entry, sizes)) && !strv_contains(&settings, entry) &&
            (adds || !env_get(&settings, entry)))
            strv_add(&settings, entry);
    }
    buffer_printf(out, "type this instead:\n  rankrun %s", typed->verb);
    bool has_secret = retype_options(out, &settings);
    strv_free(&settings);
    return retype_command(out, &replacement->command) || has_secret;
}

static void add_scalar(struct buffer *out, const char *text)
{
    bool is_plain = *text && !strchr("'\"[{*&!|>%@`", *text) && !strstr(text, ": ") &&
                    !strstr(text, " #") && !strchr(text, '\n');
    buffer_add_text(out, is_plain ? "" : "\"");
    for (const char *at = text; *at; at++) {
        buffer_add_text(out, !is_plain && strchr("\"\\\n", *at) ? "\\" : "");
        buffer_add(out, *at == '\n' ? "n" : at, 1);
    }
    buffer_add_text(out, is_plain ? "" : "\"");
}

static void add_mapping(struct buffer *out, const struct strv *entries)
{
    for (size_t i = 0; i < entries->count; i++) {
        char *entry = secrets_mask_entry(entries->items[i]);
        size_t length = env_name_length(entry);
        buffer_printf(out, "\n    %.*s: ", (int)length, entry);
        add_scalar(out, entry + length + (entry[length] == '='));
        free(entry);
    }
}

static void add_key(struct buffer *out, const struct option *option, const struct strv *settings)
{
    char *flag =
        option->short_name ? str_copy(option->short_name) : str_format("--%s", option->name);
    struct strv values = {0};
    env_list(settings, flag, &values);
    if (strv_contains(settings, flag))
        strv_add(&values, "true");
    if (values.count)
        buffer_printf(out, "\n  %s:", option->name);
    if (values.count && option->value_name && text_starts_with(option->value_name, "NAME=")) {
        add_mapping(out, &values);
    } else if (values.count) {
        buffer_add_text(out, " ");
        add_scalar(out, values.items[values.count - 1]);
    }
    strv_free(&values);
    free(flag);
}

static bool add_keys(struct buffer *out, const struct job *job,
                     const struct replacement *replacement)
{
    struct buffer command = {0};
    bool has_secret = retype_command(&command, &replacement->command);
    char *text = buffer_take(&command);
    secrets_mask_values(&text, &job->secrets);
    buffer_printf(out, "in %s%s, write this in place of its command, args and size:\n  command: ",
                  job->role ? "the role " : "the job file", job->role ? job->role : "");
    add_scalar(out, text + 1);
    for (const struct option *option = options; option->name; option++)
        add_key(out, option, &replacement->options);
    free(text);
    return has_secret;
}

static int refuse(const struct job *job, const struct typed *typed,
                  const struct replacement *replacement, struct error *err)
{
    struct buffer text = {0};
    buffer_printf(&text,
                  "%s starts ranks itself, so each of rankrun's would start a separate job; ",
                  replacement->launcher);
    if (strv_contains(&replacement->command, ":") && strv_contains(&replacement->options, "--mpi"))
        buffer_add_text(&text, MPIRUN_SEVERAL_PROGRAMS);
    else if (typed && typed->has_command ? add_line(&text, job, typed, replacement)
                                         : add_keys(&text, job, replacement))
        buffer_add_text(&text, RETYPE_SECRETS_NOTE);
    if (replacement->keeps_launcher)
        buffer_add_text(&text,
                        "\nThat runs the launcher once on each host, and tells it of the others.");
    if (replacement->counts_all_hosts)
        buffer_add_text(&text, " Its --num_processes counts those of all hosts.");
    char *left_out = strv_join(&replacement->left_out, " ");
    if (*left_out)
        buffer_printf(&text, "\nThese are left out; 'rankrun help run' lists what may serve: %s",
                      left_out);
    retype_fail(err, buffer_text(&text));
    free(left_out);
    buffer_free(&text);
    return -1;
}

int inner_launcher_check(const struct job *job, const struct typed *typed, bool in_allocation,
                         struct error *err)
{
    int result = 0;
    for (size_t i = 0; i < max_size(job->role_count, 1) && result == 0; i++) {
        const struct job *part = job->role_count ? &job->roles[i] : job;
        struct replacement replacement;
        replacement_make(&replacement, part,
                         in_allocation || job_describes_allocation(part) || part->time);
        if (replacement.launcher && part->framework != FRAMEWORK_NONE)
            result = refuse(part, part->role ? NULL : typed, &replacement, err);
        replacement_free(&replacement);
    }
    return result;
}

char *inner_launcher_advise(const struct strv *words)
{
    struct replacement replacement;
    struct buffer text = {0};
    replacement_make(&replacement, &(struct job){.verb = VERB_RUN, .command = *words}, true);
    buffer_add_text(&text, "in place of that launcher's line, have each rank run:\n ");
    bool has_secret = retype_command(&text, &replacement.command);
    if (replacement.options.count)
        buffer_add_text(&text, "\nand give rankrun:");
    has_secret |= retype_options(&text, &replacement.options);
    buffer_add_text(&text, has_secret ? RETYPE_SECRETS_NOTE : "");
    replacement_free(&replacement);
    return buffer_take(&text);
}
