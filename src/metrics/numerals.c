#include "metrics/numerals.h"

#include "base/mem.h"
#include "base/text.h"
#include "metrics/scan.h"

#include <ctype.h>
#include <math.h>

enum { LONGEST_NUMBER = 63, GROUP = 3 };

/* The last three are the no-break, narrow no-break and thin space. */
static const char *const separators[] = {"_", "'", "\u2019", "\u00a0", "\u202f", "\u2009"};

static size_t count_digits(const char *at)
{
    size_t count = 0;
    while (scan_is_digit(at[count]))
        count++;
    return count;
}

static bool skip_separator(const char **at)
{
    for (size_t i = 0; i < COUNT_OF(separators); i++) {
        const char *after = *at;
        if (scan_text(&after, separators[i]) && count_digits(after) == GROUP) {
            *at = after;
            return true;
        }
    }
    return false;
}

static bool skip_mark(const char **at, bool with_commas)
{
    bool is_mark = (**at == '.' || (with_commas && **at == ',')) && scan_is_digit((*at)[1]);
    *at += is_mark;
    return is_mark || skip_separator(at);
}

static bool skip_exponent_sign(const char **at)
{
    if (**at != 'e' && **at != 'E')
        return false;
    const char *digits = *at + 1 + ((*at)[1] == '+' || (*at)[1] == '-');
    *at = scan_is_digit(*digits) ? digits : *at;
    return *at == digits;
}

const char *numeral_end(const char *at, bool with_commas)
{
    do
        at += count_digits(at);
    while (skip_mark(&at, with_commas) || skip_exponent_sign(&at));
    return at;
}

const char *numeral_start(const char *line, const char *at, bool with_commas)
{
    enum { LONGEST_MARK = 3 };
    for (size_t back = 1; back <= LONGEST_MARK + 1 && back <= (size_t)(at - line);) {
        const char *digit = at - back;
        bool joins = scan_is_digit(*digit) && numeral_end(digit, with_commas) > at;
        at = joins ? digit : at;
        back = joins ? 1 : back + 1;
    }
    return at;
}

double numeral_multiplier(const char *at)
{
    static const char *const units[] = {"it", "im", "sam", "ex", "tok", "step", "batch", "seq"};
    if (!*at || !strchr("kKMG", *at))
        return 1;
    bool is_prefix = !isalpha((unsigned char)at[1]);
    for (size_t i = 0; i < COUNT_OF(units); i++)
        is_prefix = is_prefix || text_starts_with(at + 1, units[i]);
    if (!is_prefix)
        return 1;
    if (*at == 'G')
        return 1e9;
    return *at == 'M' ? 1e6 : 1e3;
}

/* The last comma or point decides. That mark separates thousands only if the digits allow it: 0,125
 * and 1234,567 are fractions. */
static enum numeral_form find_form(const char *digits)
{
    const char *comma = strrchr(digits, ',');
    const char *point = strrchr(digits, '.');
    bool may_group = *digits != '0' && count_digits(digits) <= GROUP;
    if (!comma)
        return point && may_group && count_digits(point + 1) == GROUP ? NUMERAL_POINT_OR_THOUSANDS
                                                                      : NUMERAL_PLAIN;
    if (point)
        return point > comma ? NUMERAL_COMMA_THOUSANDS : NUMERAL_DECIMAL_COMMA;
    return may_group && count_digits(comma + 1) == GROUP ? NUMERAL_COMMA_THOUSANDS
                                                         : NUMERAL_DECIMAL_COMMA;
}

struct numeral numeral_read(const char *text, size_t length)
{
    struct numeral numeral = {NAN, NUMERAL_PLAIN};
    char written[LONGEST_NUMBER + 1] = "";
    while (length && strchr("., ", text[length - 1]))
        length--;
    if (length >= LONGEST_NUMBER)
        return numeral;
    memcpy(written, text, length);
    const char *at = written + strspn(written, " ");
    numeral.form = find_form(at);
    char grouping = numeral.form == NUMERAL_DECIMAL_COMMA ? '.' : ',';
    char plain[LONGEST_NUMBER + 1] = "";
    for (size_t kept = 0; *at; at++) {
        if ((*at == grouping || *at == ' ') && count_digits(at + 1) == GROUP)
            continue;
        skip_separator(&at);
        plain[kept++] = (char)(*at == ',' && grouping == '.' ? '.' : *at);
    }
    at = plain;
    double value = NAN;
    if (!scan_number(&at, &value))
        return numeral;
    at += strspn(at, " ");
    double multiplier = numeral_multiplier(at);
    numeral.value = at[multiplier > 1] ? NAN : value * multiplier;
    return numeral;
}
