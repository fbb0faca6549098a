#include "prepare/sync/ignore.h"

#include "base/text.h"

static void add_filter(const char *pattern, struct strv *argv)
{
    char sign = *pattern == '!' ? '+' : '-';
    pattern += sign == '+';
    pattern += *pattern == '\\' && (pattern[1] == '#' || pattern[1] == '!');
    pattern += text_starts_with(pattern, "./");
    const char *slash = strchr(pattern, '/');
    bool is_anywhere = text_starts_with(pattern, "**/");
    /* Git ties a pattern with a slash inside it to the top, and rsync only one that starts so. */
    bool needs_anchor = slash && slash != pattern && slash[1] && !is_anywhere;
    pattern += is_anywhere ? strlen("**/") : 0;
    const char *anchor = needs_anchor ? "/" : "";
    if (*pattern)
        strv_printf(argv, "--filter=%c %s%s", sign, anchor, pattern);
    /* For Git, two stars between slashes may be no directory at all. */
    const char *stars = strstr(pattern, "/**/");
    if (stars)
        strv_printf(argv, "--filter=%c %s%.*s%s", sign, anchor, (int)(stars - pattern), pattern,
                    stars + strlen("/**"));
}

void ignore_add_filters(const char *text, struct strv *argv)
{
    struct strv lines = {0};
    text_add_saved_lines(text, &lines);
    /* For rsync the first that matches decides. */
    for (size_t i = lines.count; i > 0; i--)
        if (*lines.items[i - 1] != '#')
            add_filter(lines.items[i - 1], argv);
    strv_free(&lines);
}
