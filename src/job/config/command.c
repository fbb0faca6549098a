#include "job/config/command.h"

#include "base/file.h"
#include "base/text.h"
#include "job/config/deferred.h"
#include "job/config/sources.h"
#include "job/secrets.h"

#include <stdlib.h>

/* Whether the words are all options of a shell, with -c among them, so that a script is next. */
static bool are_options_before_script(char *const *words)
{
    bool has_c = false;
    for (; *words; words++) {
        const char *word = *words;
        bool is_cluster = (*word == '-' || *word == '+') && word[1] != '-';
        if (!is_cluster && *word != '-')
            return false;
        has_c = has_c || (is_cluster && strchr(word, 'c'));
        if (is_cluster && strpbrk(word, "oO") && !*++words) /* as in -o pipefail */
            return false;
    }
    return has_c;
}

static bool awaits_script(const struct strv *words)
{
    static const char *const shells[] = {"sh", "bash", "dash", "zsh", "ksh", NULL};
    enum { MOST_SHELL_OPTIONS = 64 };
    for (size_t i = words->count - min_size(words->count, MOST_SHELL_OPTIONS + 1); i < words->count;
         i++)
        if (text_is_among(path_last_name(words->items[i]), shells) &&
            are_options_before_script(words->items + i + 1))
            return true;
    return false;
}

static int add_word(struct job *job, const struct setting *setting, struct error *err)
{
    bool names_module =
        !job->module && job->command.count == 1 && text_equal(job->command.items[0], "-m");
    struct expand_options how = {.may_wait = job->module || (job->command.count && !names_module),
                                 .for_shell = awaits_script(&job->command)};
    char *value = NULL;
    int result = lookup_expand(job->view, setting, how, &value, err);
    if (result == FORMULA_LATER)
        deferred_add(job, DEFERRED_WORD, setting, how);
    if (result >= 0 && names_module) {
        job->module = value;
        strv_free(&job->command);
    } else if (result >= 0) {
        strv_add_owned(&job->command, value ? value : str_copy(setting->text));
    }
    return result < 0 ? -1 : 0;
}

/* All the words of one YAML key are noted as one source, so the plan shows them on one line. */
static int add_words(struct job *job, const char *name, struct error *err)
{
    const struct setting **settings = NULL;
    size_t count = role_config_select(job->view, name, &settings);
    struct strv words = {0};
    int result = 0;
    for (size_t i = 0; i < count && result == 0; i++) {
        if (settings[i]->replaces && !*settings[i]->text && text_equal(name, "args"))
            continue;
        result = add_word(job, settings[i], err);
        strv_add(&words, settings[i]->text);
        if (i + 1 < count && settings[i + 1]->origin.file == settings[i]->origin.file &&
            settings[i + 1]->guard == settings[i]->guard &&
            settings[i + 1]->role == settings[i]->role)
            continue;
        struct strv masked = {0};
        secrets_mask_arguments(&masked, &words);
        sources_note(job, settings[i]->name, strv_join(&masked, " "),
                     settings[i + 1 - words.count]->origin);
        strv_free(&masked);
        strv_free(&words);
    }
    strv_free(&words);
    free(settings);
    return result;
}

int command_compose(struct job *job, const struct strv *operands, bool follow_dashes,
                    struct error *err)
{
    if (add_words(job, "command", err) < 0)
        return -1;
    bool has_own = job->command.count || job->module;
    if (has_own && operands->count && !follow_dashes)
        return fail(err,
                    "the job file has a command, so '%.80s' is a word too many; put arguments for "
                    "it after --, and give parameters as --set NAME=VALUE",
                    operands->items[0]);
    if (!has_own)
        strv_add_all(&job->command, operands);
    if ((job->command.count || job->module) && add_words(job, "args", err) < 0)
        return -1;
    if (has_own)
        strv_add_all(&job->command, operands);
    return 0;
}
