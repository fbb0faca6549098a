#include "job/launchers/retype.h"

#include "base/env.h"
#include "base/text.h"
#include "job/launchers/shell_words.h"
#include "job/launchers/wrappers.h"
#include "job/secrets.h"

#include <stdlib.h>

void retype_add_command(const struct job *job, struct strv *words)
{
    if (job->module)
        strv_add_each(words, "-m", job->module);
    strv_add_all(words, &job->command);
}

/* Each command in shell text may have secrets among its arguments. */
static char *mask_shell_text(const char *text)
{
    struct strv secrets = {0};
    struct shell_command command;
    for (size_t offset = 0; shell_read_command(text, &offset, &command);) {
        secrets_collect_arguments(&secrets, &command.words);
        shell_command_free(&command);
    }
    char *masked = secrets_mask_text(text);
    secrets_mask_values(&masked, &secrets);
    strv_free(&secrets);
    return masked;
}

static char *mask_option_value(const char *option, const char *value)
{
    if (text_equal(option, "-e"))
        return secrets_found_in_entry(value) ? str_slice(value, env_name_length(value))
                                             : str_copy(value);
    char *masked = mask_shell_text(value);
    if (!text_equal(option, "--setup"))
        str_replace(&masked, secrets_mask_entry(masked));
    return masked;
}

static bool add_option(struct buffer *line, const char *entry)
{
    char *option = str_slice(entry, env_name_length(entry));
    const char *value = strchr(entry, '=');
    bool has_secret = false;
    buffer_printf(line, " %s", option);
    if (value++) {
        char *shown = mask_option_value(option, value);
        buffer_add_text(line, *shown == '-' ? "=" : " ");
        text_add_quoted(line, shown);
        has_secret = !text_equal(shown, value);
        free(shown);
    }
    free(option);
    return has_secret;
}

bool retype_options(struct buffer *line, const struct strv *settings)
{
    bool has_secret = false;
    for (size_t i = 0; i < settings->count; i++)
        has_secret |= add_option(line, settings->items[i]);
    return has_secret;
}

bool retype_command(struct buffer *line, const struct strv *words)
{
    struct strv masked = {0};
    struct command_target target = wrappers_find_target(words);
    bool has_secret = false;
    secrets_mask_arguments(&masked, words);
    if (words->count && *words->items[0] == '-' && !text_equal(words->items[0], "-m"))
        buffer_add_text(line, " --");
    for (size_t i = 0; i < masked.count; i++) {
        if (target.kind == TARGET_SHELL_TEXT && i == target.at)
            str_replace(&masked.items[i], mask_shell_text(words->items[i]));
        has_secret = has_secret || !text_equal(masked.items[i], words->items[i]);
        buffer_add_text(line, " ");
        text_add_quoted(line, masked.items[i]);
    }
    strv_free(&masked);
    return has_secret;
}

int retype_fail(struct error *err, const char *text)
{
    static const char notice[] =
        "\nThat line is cut short; add the rest of the program's arguments.";
    if (strlen(text) < sizeof err->text)
        return fail(err, "%s", text);
    const char *end = memrchr(text, ' ', sizeof err->text - sizeof notice);
    return fail(err, "%.*s%s", end ? (int)(end - text) : 0, text, notice);
}
