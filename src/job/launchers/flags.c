#include "job/launchers/flags.h"

#include "base/env.h"
#include "base/file.h"
#include "base/text.h"

#include <ctype.h>

static bool is_alike(char typed, char named)
{
    return (typed == '_' ? '-' : typed) == (named == '_' ? '-' : named);
}

enum fit { FIT_NONE, FIT_BEGINNING, FIT_WHOLE };

static enum fit measure_fit(const struct launcher_flag *flag, const char *word, size_t length)
{
    enum fit best = FIT_NONE;
    for (const char *name = flag->names; *name; name += strspn(name, " ")) {
        size_t size = strcspn(name, " ");
        size_t same = 0;
        while (same < length && same < size && is_alike(word[same], name[same]))
            same++;
        if (same == length && same == size)
            return FIT_WHOLE;
        if (same == length && length > 2 && word[1] == '-')
            best = FIT_BEGINNING;
        name += size;
    }
    return best;
}

const struct launcher_flag *launcher_flags_find(const struct launcher_flag *list, const char *word,
                                                size_t length)
{
    for (const struct launcher_flag *flag = list; flag && flag->names; flag++)
        if (measure_fit(flag, word, length) == FIT_WHOLE)
            return flag;
    return NULL;
}

static struct flag_match match_name(const struct launcher_flags *flags, const char *word,
                                    size_t length)
{
    if (flags->has_one_dash && word[1] == '-' && length > 2 && word[2] != '-') {
        word++;
        length--;
    }
    struct flag_match match = {.flag = launcher_flags_find(flags->extra, word, length)};
    if (!match.flag)
        match.flag = launcher_flags_find(flags->list, word, length);
    if (match.flag)
        return match;
    for (const struct launcher_flag *flag = flags->list; flag->names; flag++)
        if (measure_fit(flag, word, length) == FIT_BEGINNING)
            match = (struct flag_match){.flag = flag, .rival = match.flag};
    return match;
}

struct flag_match launcher_flags_match(const struct launcher_flags *flags, const char *word)
{
    size_t length = env_name_length(word);
    struct flag_match match = match_name(flags, word, length);
    match.value_start = word[length] ? length + 1 : 0;
    /* Where long flags have one dash too, only a number can be told from the rest of a name. */
    if (!match.flag && word[1] && word[1] != '-' &&
        (!flags->has_one_dash || isdigit((unsigned char)word[2]))) {
        match = match_name(flags, word, 2);
        match.value_start = 2;
    }
    return match;
}

bool launcher_flags_is_flag(const struct strv *words, size_t at)
{
    return at < words->count && *words->items[at] == '-' && !text_equal(words->items[at], "--");
}

static bool looks_like_program(const struct strv *words, size_t at)
{
    const char *word = words->items[at];
    return at + 1 == words->count || text_ends_with(word, ".py") ||
           text_starts_with(path_last_name(word), "python") ||
           (text_starts_with(word, "./") && !strchr(word + 1, '.'));
}

size_t launcher_flags_skip_unknown(const struct strv *words, size_t at, struct strv *settings)
{
    const char *word = words->items[at++];
    strv_printf(settings, KEY_UNKNOWN "=%.*s", (int)env_name_length(word), word);
    return at + (!strchr(word, '=') && at < words->count && *words->items[at] != '-' &&
                 !looks_like_program(words, at));
}
