#include "job/launchers/own_options.h"

#include "base/env.h"
#include "base/text.h"
#include "job/launchers/flags.h"

#include <ctype.h>

static bool spells(const char *word, size_t length, const char *name)
{
    return name && strlen(name) == length && strncmp(word, name, length) == 0;
}

const struct option *own_option_find(const char *word, size_t *value_start)
{
    size_t length = env_name_length(word);
    *value_start = word[length] ? length + 1 : 0;
    for (const struct option *option = options; option->name; option++)
        if ((word[1] == '-' && spells(word + 2, length - 2, option->name)) ||
            spells(word, length, option->short_name) || spells(word, length, option->alias))
            return option;
    /* Only a number may be attached: mpirun's -mca must not become the module "ca". */
    for (const struct option *option = options; option->name; option++) {
        if (option->kind == OPTION_COUNT && spells(word, 2, option->short_name) &&
            isdigit((unsigned char)word[2])) {
            *value_start = 2;
            return option;
        }
    }
    return NULL;
}

size_t own_option_read(const struct strv *words, size_t at, struct strv *settings)
{
    if (!launcher_flags_is_flag(words, at))
        return at;
    size_t value_start = 0;
    const struct option *option = own_option_find(words->items[at], &value_start);
    if (!option)
        return launcher_flags_skip_unknown(words, at, settings);
    if (text_equal(option->name, "module"))
        return at;
    const char *value = value_start ? words->items[at] + value_start : NULL;
    if (!value && option->kind != OPTION_FLAG && at + 1 < words->count)
        value = words->items[++at];
    strv_printf(settings, "%s%s%s%s", option->short_name ? "" : "--",
                option->short_name ? option->short_name : option->name, value ? "=" : "",
                value ? value : "");
    return at + 1;
}

size_t own_options_read(const struct strv *words, size_t at, struct strv *settings)
{
    for (size_t next = 0; (next = own_option_read(words, at, settings)) > at;)
        at = next;
    return at;
}
