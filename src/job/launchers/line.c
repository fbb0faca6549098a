#include "job/launchers/line.h"

#include "base/env.h"
#include "base/file.h"
#include "base/text.h"
#include "job/launchers/own_options.h"

#include <stdlib.h>

static bool is_named(const struct launcher_kind *kind, struct command_target target)
{
    const char *name = path_last_name(target.name);
    if (target.kind == TARGET_PYTHON_MODULE)
        return text_lists_word(kind->modules, name, strlen(name));
    if (target.kind != TARGET_PROGRAM && target.kind != TARGET_PYTHON_FILE)
        return false;
    /* So short a name may well be a program of the user's own. */
    if (text_equal(name, "ds") && name != target.name && !text_ends_with(target.name, "bin/ds"))
        return false;
    return text_lists_word(kind->programs, name, strlen(name));
}

static void add_setting(const struct launcher_flag *flag, const char *value, struct strv *settings)
{
    const char *earlier = flag->accumulates ? env_get(settings, flag->means) : NULL;
    char *entry = flag->fixed ? str_copy(flag->means)
                  : earlier   ? str_format("%s=%s,%s", flag->means, earlier, value)
                              : str_format("%s=%s", flag->means, value);
    if (!flag->repeats) /* a launcher obeys the last of two such flags */
        env_unset(settings, flag->means);
    strv_add_owned(settings, entry);
}

/* Returns the index after the flag and its values. */
static size_t read_flag(const struct launcher_flags *flags, const struct strv *words, size_t at,
                        struct strv *settings)
{
    const char *word = words->items[at];
    struct flag_match match = launcher_flags_match(flags, word);
    const struct launcher_flag *flag = match.flag;
    if (!flag || match.rival || (flag->refusal && !flag->fixed))
        return launcher_flags_skip_unknown(words, at, settings);
    at++;
    if (flag->fixed && match.value_start && !strchr(word, '=')) { /* several flags, as in -un4 */
        strv_printf(settings, KEY_UNKNOWN "=%s", word);
        return at;
    }
    char *value = str_copy(match.value_start                   ? word + match.value_start
                           : !flag->fixed && at < words->count ? words->items[at++]
                                                               : "");
    if (flag->takes_pair && !strchr(value, '=') && at < words->count)
        str_replace(&value, str_format("%s=%s", value, words->items[at++]));
    if (flag->means)
        add_setting(flag, value, settings);
    else
        strv_printf(settings, KEY_UNKNOWN "=%.*s", (int)env_name_length(word), word);
    free(value);
    return at;
}

static void read_flags(const struct strv *words, struct launcher_line *line)
{
    size_t at = line->first_flag;
    if (!line->kind->flags)
        at = own_options_read(words, at, &line->settings);
    while (line->kind->flags && launcher_flags_is_flag(words, at))
        at = read_flag(line->kind->flags, words, at, &line->settings);
    line->program = at + (at < words->count && text_equal(words->items[at], "--"));
}

static const struct launcher_kind *find_kind(struct command_target target)
{
    const struct launcher_kind *kind = launcher_kinds;
    while (kind->programs && !is_named(kind, target))
        kind++;
    return kind->programs ? kind : NULL;
}

/* Returns false for those of rankrun's commands that start no ranks. */
static bool read_own_verb(const char *verb, struct launcher_line *line)
{
    static const char others[] =
        "plan submit trust sync check exec ps top logs attach stop wait rerun prune bench report "
        "completion schema help version manual-pages agent";
    if (text_lists_word("torchrun horovodrun deepspeed mpirun mpiexec", verb, strlen(verb)))
        line->kind = find_kind((struct command_target){.kind = TARGET_PROGRAM, .name = verb});
    line->first_flag += line->kind->flags || text_equal(verb, "run");
    return !text_lists_word(others, verb, strlen(verb));
}

bool launcher_line_read(const struct strv *words, struct launcher_line *line)
{
    struct command_target target = wrappers_find_target(words);
    *line =
        (struct launcher_line){find_kind(target), .target = target, .first_flag = target.at + 1};
    if (!line->kind || line->first_flag == words->count)
        return false;
    const char *name = path_last_name(target.name);
    const char *next = words->items[line->first_flag];
    bool has_verb = line->kind->verb && !text_ends_with(name, line->kind->verb);
    if ((has_verb && !text_equal(next, line->kind->verb)) ||
        (!line->kind->flags && !read_own_verb(next, line)))
        return false;
    line->first_flag += has_verb;
    line->name = has_verb ? str_format("%s %s", name, next) : str_copy(name);
    read_flags(words, line);
    if (line->program < words->count)
        return true;
    launcher_line_free(line);
    return false;
}

unsigned long launcher_line_nodes(const struct launcher_line *line)
{
    const char *stated = env_text(&line->settings, KEY_NODES);
    const char *most = strrchr(stated, ':');
    unsigned long nodes = strtoul(most ? most + 1 : stated, NULL, 10);
    return nodes ? nodes : 1;
}

void launcher_line_free(struct launcher_line *line)
{
    free(line->name);
    strv_free(&line->settings);
}
