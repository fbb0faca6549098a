#include "cli/foreign/dialect.h"

#include "base/env.h"
#include "base/file.h"
#include "base/text.h"
#include "job/launchers/wrappers.h"

#include <ctype.h>
#include <stdlib.h>
#include <strings.h>

static const struct launcher_flag common_list[] = {
    {"-h --help", .fixed = "1"}, {"--explain", .fixed = "1"}, {0}};
static const struct launcher_flags common_flags = {.list = common_list};

static const struct dialect *find_named(const char *name, bool is_module)
{
    static const struct dialect *const dialects[] = {&dialect_torchrun,   &dialect_torch_launch,
                                                     &dialect_accelerate, &dialect_horovodrun,
                                                     &dialect_deepspeed,  &dialect_mpirun};
    for (size_t i = 0; i < COUNT_OF(dialects) && *name; i++)
        if (text_lists_word(is_module ? dialects[i]->modules : dialects[i]->programs, name,
                            strlen(name)))
            return dialects[i];
    return NULL;
}

const struct dialect *dialect_find(const char *name)
{
    return find_named(name, false);
}

struct foreign_line dialect_find_line(char **words)
{
    struct foreign_line line = {0};
    if (*words && text_starts_with(path_last_name(*words), "python")) {
        line.python = *words++;
        words += text_equal(*words, "-u");
    }
    bool is_module = text_equal(*words, "-m");
    words += is_module;
    if (!*words || (line.python && !is_module))
        return line;
    line.path = is_module ? NULL : *words;
    line.dialect = find_named(path_last_name(*words), is_module);
    line.words = words + 1;
    const char *subcommand = line.dialect ? line.dialect->subcommand : NULL;
    if (subcommand && !text_ends_with(*words, subcommand) && !text_equal(*line.words++, subcommand))
        line.dialect = NULL;
    return line;
}

static const char *long_name(const struct launcher_flag *flag)
{
    const char *space = strrchr(flag->names, ' ');
    return space ? space + 1 : flag->names;
}

const char *dialect_flag_key(const struct launcher_flag *flag)
{
    return flag->key ? flag->key : long_name(flag) + strspn(long_name(flag), "-");
}

static int refuse_unknown(const struct dialect *dialect, const char *word, struct error *err)
{
    char *typed = str_slice(word, min_size(env_name_length(word), 80));
    struct suggestion suggestion = {.typed = typed};
    for (const struct launcher_flag *flag = dialect->flags->list; flag->names; flag++)
        suggestion_offer(&suggestion, long_name(flag));
    if (suggestion.best)
        error_set(err, "%s has no option %s; did you mean %s?", dialect->name, typed,
                  suggestion.best);
    else
        error_set(err,
                  "rankrun knows no option %s of %s; --help after that name lists them, and "
                  "rankrun's own options go before the name",
                  typed, dialect->name);
    free(typed);
    return -1;
}

bool dialect_is_choice(const char *value, const char *choices)
{
    struct strv words = {0};
    strv_add_words(&words, choices);
    bool is_found = false;
    for (size_t i = 0; i < words.count; i++)
        is_found = is_found || strcasecmp(words.items[i], value) == 0;
    strv_free(&words);
    return is_found;
}

static int store(const struct launcher_flag *flag, const char *source, const char *value,
                 struct translation *translation)
{
    if (flag->refusal)
        return fail(translation->err, "%s cannot be honoured: %s", source, flag->refusal);
    if (!*value && !flag->may_be_empty)
        return fail(translation->err, "%s is empty; check for an unset shell variable", source);
    if (flag->choices && !dialect_is_choice(value, flag->choices))
        return fail(translation->err, "%s %.80s cannot be honoured: give one of: %s", source, value,
                    flag->choices);
    if (flag->repeats) {
        strv_printf(&translation->settings, "%s=%s", dialect_flag_key(flag), value);
        return 0;
    }
    const char *earlier =
        flag->accumulates ? env_get(&translation->settings, dialect_flag_key(flag)) : NULL;
    char *whole = earlier ? str_format("%s,%s", earlier, value) : str_copy(value);
    env_set(&translation->settings, dialect_flag_key(flag), whole);
    free(whole);
    return 0;
}

/* The entry is NAME, NAME=VALUE, or for a pair NAME with the VALUE in the next word. */
static int read_entry(const struct launcher_flag *flag, char *entry, char *const **words,
                      struct translation *translation)
{
    char *equals = strchr(entry, '=');
    char *value = equals ? equals + 1 : flag->takes_pair ? **words : NULL;
    if (flag->takes_pair && !value)
        return fail(translation->err, "%s needs a name and a value", long_name(flag));
    *words += value && !equals;
    char *whole = value && !equals ? str_format("%s=%s", entry, value) : str_copy(entry);
    int result = store(flag, long_name(flag), whole, translation);
    if (value)
        memset(value, '*', strlen(value));
    free(whole);
    return result;
}

/* Advances *words past the flag and its value. */
static int read_flag(const struct dialect *dialect, char *const **words,
                     struct translation *translation)
{
    char *word = *(*words)++;
    size_t length = env_name_length(word);
    bool is_common = launcher_flags_find(common_list, word, length) != NULL;
    struct flag_match match =
        launcher_flags_match(is_common ? &common_flags : dialect->flags, word);
    const struct launcher_flag *flag = match.flag;
    char *value = match.value_start ? word + match.value_start : NULL;
    if (!flag)
        return refuse_unknown(dialect, word, translation->err);
    if (match.rival)
        return fail(translation->err, "%.*s may be %s or %s; write it out", (int)length, word,
                    long_name(match.rival), long_name(flag));
    if (flag->refusal || (flag->fixed && !value))
        return store(flag, long_name(flag), flag->fixed, translation);
    if (flag->fixed)
        return fail(translation->err, "%s takes no value", long_name(flag));
    if (!value && (!**words || (text_starts_with(**words, "--") && !strchr(**words, ' '))))
        return fail(translation->err, "%s needs a value", long_name(flag));
    value = value ? value : *(*words)++;
    return flag->repeats ? read_entry(flag, value, words, translation)
                         : store(flag, long_name(flag), value, translation);
}

char *dialect_name_variable(const char *prefix, const struct launcher_flag *flag)
{
    char *name = str_format("%s%s", prefix, dialect_flag_key(flag));
    for (char *at = name; *at; at++)
        *at = (char)(*at == '-' ? '_' : toupper((unsigned char)*at));
    return name;
}

static int read_variables(const struct dialect *dialect, struct translation *translation)
{
    int result = 0;
    for (const struct launcher_flag *flag = dialect->flags->list; flag->names && result == 0;
         flag++) {
        char *name = dialect_name_variable(dialect->variable_prefix, flag);
        const char *value = env_text(translation->env, name);
        if (*value && !(flag->fixed && text_equal(value, "0")))
            result = store(flag, name, flag->fixed ? flag->fixed : value, translation);
        free(name);
    }
    return result;
}

int dialect_read(const struct dialect *dialect, char *const *words, struct translation *translation)
{
    if (dialect->variable_prefix && read_variables(dialect, translation) < 0)
        return -1;
    while (*words && **words == '-' && (*words)[1] && !text_equal(*words, "--"))
        if (read_flag(dialect, &words, translation) < 0)
            return -1;
    strv_add_array(&translation->operands, words + text_equal(*words, "--"));
    return 0;
}
