#include "cli/option_hints.h"

#include "base/env.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/foreign/dialect.h"
#include "cli/option_habits.h"

#include <ctype.h>
#include <stdlib.h>

enum { LONGEST_SHOWN = 80 };

/* Launchers differ in the number of dashes, and in "_" for "-". */
static char *plain_name(const char *word)
{
    const char *start = word + strspn(word, "-");
    char *name = str_slice(start, env_name_length(start));
    for (char *at = name; (at = strchr(at, '_'));)
        *at = '-';
    return name;
}

static bool is_among(const char *name, const char *spellings)
{
    struct strv words = {0};
    strv_add_words(&words, spellings);
    bool is_found = false;
    for (size_t i = 0; i < words.count && !is_found; i++) {
        char *pattern = plain_name(words.items[i]);
        is_found = env_name_matches(name, (const char *const[]){pattern, NULL});
        free(pattern);
    }
    strv_free(&words);
    return is_found;
}

static bool matters(const char *name, enum verb verb)
{
    for (const struct option *option = options; option->name; option++)
        if (text_equal(name, option->name))
            return option_matters(option, verb);
    return false;
}

/* Advice that names no option is about a job's start. */
static const struct option_habit *find_habit(const char *name, enum verb verb)
{
    for (const struct option_habit *habit = option_habits; habit->names; habit++)
        if (matters(habit->option ? habit->option : "ranks", verb) && is_among(name, habit->names))
            return habit;
    return NULL;
}

/* The name of the first launcher that rankrun can stand in for, and that has such a flag. */
static const char *find_launcher(const char *name)
{
    for (const struct command *command = commands; command->name; command++) {
        const struct dialect *dialect = dialect_find(command->name);
        for (const struct launcher_flag *flag = dialect ? dialect->flags->list : NULL;
             flag && flag->names; flag++)
            if (is_among(name, flag->names))
                return command->name;
    }
    return NULL;
}

static const char *find_close_spelling(const char *name, enum verb verb)
{
    struct suggestion suggestion = {.typed = name};
    for (const struct option *option = options; option->name; option++)
        if (option_serves(option, verb) && !text_equal(option->group, GROUP_ROLES))
            suggestion_offer(&suggestion, option->name);
    return suggestion_if_close(&suggestion);
}

static void add_habit(struct buffer *hint, const struct option_habit *habit, const char *name,
                      enum verb verb)
{
    if (habit->advice)
        buffer_add_text(hint, habit->advice);
    else if (text_equal(habit->option, "slurm-arg"))
        buffer_printf(
            hint,
            "to hand it to Slurm, write --slurm-arg=--%s, with any value after another =", name);
    else
        buffer_printf(hint, "did you mean --%s?", habit->option);
    if (habit->launcher && verb == VERB_RUN)
        buffer_printf(hint, "\nTo keep a whole line of %s, write 'rankrun %s ...'.",
                      habit->launcher, habit->launcher);
}

static void add_help(struct buffer *hint, enum verb verb)
{
    buffer_printf(hint, "'rankrun help %s' lists the options", choice_word(VERB_WORDS, verb).text);
}

static void add_guess(struct buffer *hint, const char *name, enum verb verb)
{
    bool takes_program = matters("module", verb);
    const char *launcher =
        matters("ranks", verb) && !matters(name, verb) ? find_launcher(name) : NULL;
    const char *spelling = find_close_spelling(name, verb);
    if (launcher) {
        buffer_printf(hint, "%s has that flag, so write 'rankrun %s ...', or see 'rankrun help %s'",
                      launcher, launcher, choice_word(VERB_WORDS, verb).text);
    } else if (spelling) {
        buffer_printf(hint, "did you mean --%s?", spelling);
    } else {
        add_help(hint, verb);
        buffer_add_text(hint, takes_program ? ", and the program's own go after its name" : "");
    }
}

static void add_other_commands(struct buffer *hint, const struct option *option, enum verb verb)
{
    buffer_printf(hint, ", only of: %s; ", option->verbs ? option->verbs : "those that use hosts");
    if (option->is_of_bench && verb == VERB_SUBMIT)
        buffer_add_text(hint, "write 'rankrun submit bench'");
    else
        add_help(hint, verb);
}

int option_hint_refuse(const char *word, const struct option *option, enum verb verb,
                       struct error *err)
{
    char *name = plain_name(word);
    /* A value may be attached to a short flag, as in -c4 and -Jllm. mpirun's long flags have one
     * dash too, but begin with two small letters. */
    if (isupper((unsigned char)word[1]) ||
        (islower((unsigned char)word[1]) && isdigit((unsigned char)word[2])))
        name[1] = '\0';
    const struct option_habit *habit = find_habit(name, verb);
    struct buffer text = {0};
    if (option && option_serves(option, verb))
        buffer_printf(&text, "--%s takes no value%s", option->name, habit ? "; " : "");
    else if (option && !habit)
        buffer_printf(&text, "--%s is not an option of 'rankrun %s'", option->name,
                      choice_word(VERB_WORDS, verb).text);
    else
        buffer_printf(&text, "unknown option %.*s; ",
                      (int)min_size(env_name_length(word), LONGEST_SHOWN), word);
    if (habit)
        add_habit(&text, habit, name, verb);
    else if (!option)
        add_guess(&text, name, verb);
    else if (!option_serves(option, verb))
        add_other_commands(&text, option, verb);
    error_set(err, "%s", buffer_text(&text));
    buffer_free(&text);
    free(name);
    return -1;
}
