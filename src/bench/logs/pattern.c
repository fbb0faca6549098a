#include "bench/logs/pattern.h"

#include "base/mem.h"
#include "base/regex.h"
#include "base/text.h"
#include "metrics/numerals.h"
#include "metrics/scan.h"

#include <ctype.h>
#include <stdlib.h>

struct pattern {
    struct user_regex *regex;
    size_t group;
    /* Where the expression spells out what is beside the number, that is no part of the number. */
    bool ends_at_comma;
    bool begins_at_comma;
    bool ends_at_letter;
    /* Of the numbers so far: */
    unsigned forms; /* a bit for each numeral_form */
    const char *unit;
    char *doubt;
};

static void note_neighbours(struct pattern *pattern, const char *expression)
{
    pattern->ends_at_comma =
        text_holds_any(expression, (const char *[]){"),", ")\\,", "[^,", NULL});
    pattern->begins_at_comma = text_holds_any(expression, (const char *[]){",(", "[^,", NULL});
    for (const char *at = expression; (at = strchr(at, ')')); at++) {
        const char *next = at + 1 + (at[1] == ' ');
        pattern->ends_at_letter = pattern->ends_at_letter || (*next && strchr("kKMG", *next));
    }
}

struct pattern *pattern_create(const char *expression, struct error *err)
{
    struct user_regex *regex = user_regex_compile(expression, err);
    size_t group = regex ? user_regex_find_group(regex, "value") : 0;
    if (group == 0) {
        char *cause = str_copy(regex ? "at character 1: it has no group" : err->text);
        error_set(err, "--metric '%.200s', %s; put the number in a group, as in 'speed ([\\d.]+)'",
                  expression, cause);
        free(cause);
        user_regex_destroy(regex);
        return NULL;
    }
    struct pattern *pattern = mem_array(1, sizeof *pattern);
    *pattern = (struct pattern){.regex = regex, .group = group};
    note_neighbours(pattern, expression);
    return pattern;
}

void pattern_destroy(struct pattern *pattern)
{
    if (!pattern)
        return;
    user_regex_destroy(pattern->regex);
    free(pattern->doubt);
    free(pattern);
}

static void doubt(struct pattern *pattern, const char *start, const char *end, const char *reason)
{
    enum { LONGEST_QUOTE = 40 };
    if (!pattern->doubt)
        pattern->doubt =
            str_format("--metric meets '%.*s', %s",
                       (int)min_size((size_t)(end - start), LONGEST_QUOTE), start, reason);
}

/* Programs change the unit with the size: 950ms and then 1.2s, or 1.1it/s and then 1.1s/it. */
static void check_unit(struct pattern *pattern, const char *start, const char *end)
{
    static const char *const units[] = {"it/s", "s/it", "ns", "us", "µs", "ms", "s", "min"};
    for (size_t i = 0; i < COUNT_OF(units); i++) {
        const char *at = end + (*end == ' ');
        if (!scan_text(&at, units[i]) || isalpha((unsigned char)*at))
            continue;
        if (pattern->unit && pattern->unit != units[i])
            doubt(pattern, start, at,
                  "in another unit than the numbers before; put one unit after the group");
        pattern->unit = units[i];
        return;
    }
}

static void check_form(struct pattern *pattern, enum numeral_form form, const char *start,
                       const char *end)
{
    unsigned thousands = (1U << NUMERAL_COMMA_THOUSANDS) | (1U << NUMERAL_POINT_OR_THOUSANDS);
    pattern->forms |= 1U << form;
    if ((pattern->forms & (1U << NUMERAL_DECIMAL_COMMA)) && (pattern->forms & thousands))
        doubt(pattern, start, end,
              "and a comma means one thing there and another in an earlier line; print the "
              "numbers in one form");
}

static bool precedes_group_of_three(const char *start, const char *end)
{
    enum { GROUP = 3 };
    return end - start <= GROUP && strspn(start, "0123456789") == (size_t)(end - start) &&
           *end == ' ' && strspn(end + 1, "0123456789") == GROUP;
}

/* A group such as ([\d.]+) takes only a part of 6,401 or 1.2k or 1e3. The whole number is read. */
static double read_value(struct pattern *pattern, const struct line *line, const size_t *span,
                         bool ends_match)
{
    const char *first = line->text + span[0];
    const char *last = line->text + span[1];
    const char *start = first < last && scan_is_digit(*first)
                            ? numeral_start(line->text, first, !pattern->begins_at_comma)
                            : first;
    /* A group that stops between digits, as (\d{3}) may, is meant to. */
    bool is_open = first < last && scan_is_digit(last[-1]) && !scan_is_digit(*last);
    const char *end = is_open ? numeral_end(last, !pattern->ends_at_comma) : last;
    struct numeral numeral = numeral_read(start, (size_t)(end - start));
    if (numeral.form == NUMERAL_DECIMAL_COMMA && !memchr(first, ',', span[1] - span[0]))
        doubt(pattern, start, end,
              "and takes one side of the comma. If that is a decimal comma, put it in the group, "
              "as in ([\\d.,]+); if it parts two numbers, put it beside the group");
    if (ends_match && precedes_group_of_three(start, end))
        doubt(pattern, start, numeral_end(end + 1, true),
              "and stops at the space. If that parts thousands, put it in the group, as in "
              "([\\d. ]+); if it parts two numbers, put it after the group");
    check_form(pattern, numeral.form, start, end);
    check_unit(pattern, start, end);
    return numeral.value * (is_open && !pattern->ends_at_letter
                                ? numeral_multiplier(end + (*end == ' ' && end[1] == 'k'))
                                : 1);
}

const char *pattern_doubt(const struct pattern *pattern)
{
    return pattern->doubt;
}

int pattern_match(struct pattern *pattern, const struct line *line, double *value,
                  struct error *err)
{
    if (user_regex_find(pattern->regex, line->text, line->length) >= REGEX_TOO_HARD)
        return fail(err, "--metric takes too long to match; start it with plain text, and put no "
                         "repetition inside another, as (a+)+ does");
    const size_t *span = user_regex_span(pattern->regex, pattern->group);
    if (!span || (line->may_be_cut && span[1] == line->length))
        return 0;
    *value = read_value(pattern, line, span, user_regex_span(pattern->regex, 0)[1] == span[1]);
    return 1;
}
