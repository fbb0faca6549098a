#include "job/config/formula.h"

#include "base/text.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

#define SPACES " \t\r\n"
enum { DEEPEST = 64 };

/* Once a name must wait for the plan, the rest of the formula is parsed but not calculated. */
struct calculation {
    const char *at;
    struct formula_scope scope;
    struct error *err;
    unsigned depth;
    bool is_later;
};

static size_t name_length(const char *text)
{
    size_t length = 0;
    while (isalnum((unsigned char)text[length]) || text[length] == '_' || text[length] == '.')
        length++;
    return length;
}

/* Takes the next character if it is one of these, and returns it. */
static char take(struct calculation *calculation, const char *wanted)
{
    calculation->at += strspn(calculation->at, SPACES);
    if (!*calculation->at || !strchr(wanted, *calculation->at))
        return 0;
    return *calculation->at++;
}

static int refuse(const struct calculation *calculation, const char *expected)
{
    return fail(calculation->err,
                "expected %s %s%.20s; it takes names, whole numbers, + - * / %%, ( ), min and max. "
                "Write $${ for a plain ${",
                expected, *calculation->at ? "at " : "at the end", calculation->at);
}

static int read_integer(const char *name, const char *text, int64_t *number, struct error *err)
{
    char *end = NULL;
    errno = 0;
    *number = strtoll(text, &end, 10);
    if (end == text || *end)
        return fail(err, "%s%s'%.80s'%s is no whole number, and arithmetic takes only those", name,
                    *name ? " is " : "", text, *name ? ", which" : "");
    return errno ? fail(err, "%.80s overflows 64 bits; use a smaller number", text) : 0;
}

static int apply(struct calculation *calculation, char sign, int64_t *left, int64_t right)
{
    bool divides = sign == '/' || sign == '%';
    if (calculation->is_later)
        return 0;
    if (divides && right == 0)
        return fail(calculation->err, "division by zero; check the values that it is made of");
    bool overflows = divides && *left == INT64_MIN && right == -1;
    if (divides && !overflows)
        *left = sign == '/' ? *left / right : *left % right;
    if (sign == '*')
        overflows = __builtin_mul_overflow(*left, right, left);
    if (sign == '+' || sign == '-')
        overflows = sign == '+' ? __builtin_add_overflow(*left, right, left)
                                : __builtin_sub_overflow(*left, right, left);
    return overflows ? fail(calculation->err, "the result overflows 64 bits; use smaller numbers")
                     : 0;
}

static int read_sum(struct calculation *calculation, int64_t *number);

/* Starts after the opening bracket. With a `function`, commas may separate several sums. */
static int read_brackets(struct calculation *calculation, const char *function, int64_t *number)
{
    if (read_sum(calculation, number) < 0)
        return -1;
    for (int64_t next = 0; function && take(calculation, ",");) {
        if (read_sum(calculation, &next) < 0)
            return -1;
        *number = (next < *number) == text_equal(function, "min") ? next : *number;
    }
    return take(calculation, ")") ? 0 : refuse(calculation, "a closing bracket");
}

static int read_word(struct calculation *calculation, const char *word, int64_t *number)
{
    if (isdigit((unsigned char)*word))
        return read_integer("", word, number, calculation->err);
    if ((text_equal(word, "min") || text_equal(word, "max")) && take(calculation, "("))
        return read_brackets(calculation, word, number);
    char *value = NULL;
    int result =
        calculation->scope.look_up(calculation->scope.context, word, &value, calculation->err);
    calculation->is_later = calculation->is_later || result == FORMULA_LATER;
    if (result == 0)
        result = read_integer(word, value, number, calculation->err);
    free(value);
    return result < 0 ? -1 : 0;
}

static int read_factor(struct calculation *calculation, int64_t *number)
{
    *number = 0;
    if (calculation->depth == DEEPEST)
        return fail(calculation->err, "it is nested over %d levels deep; simplify it", DEEPEST);
    calculation->depth++;
    char opening = take(calculation, "(-");
    char *word = str_slice(calculation->at, opening ? 0 : name_length(calculation->at));
    calculation->at += strlen(word);
    int64_t negated = 0;
    int result = 0;
    if (opening == '(')
        result = read_brackets(calculation, NULL, number);
    else if (opening == '-')
        result =
            read_factor(calculation, &negated) < 0 ? -1 : apply(calculation, '-', number, negated);
    else
        result = *word ? read_word(calculation, word, number)
                       : refuse(calculation, "a name or a number");
    calculation->depth--;
    free(word);
    return result;
}

static int read_series(struct calculation *calculation, const char *operators,
                       int (*read_part)(struct calculation *, int64_t *), int64_t *number)
{
    if (read_part(calculation, number) < 0)
        return -1;
    for (char sign; (sign = take(calculation, operators));) {
        int64_t right = 0;
        if (read_part(calculation, &right) < 0 || apply(calculation, sign, number, right) < 0)
            return -1;
    }
    return 0;
}

static int read_product(struct calculation *calculation, int64_t *number)
{
    return read_series(calculation, "*/%", read_factor, number);
}

static int read_sum(struct calculation *calculation, int64_t *number)
{
    return read_series(calculation, "+-", read_product, number);
}

static int calculate(const char *formula, struct formula_scope scope, char **value,
                     struct error *err)
{
    struct calculation calculation = {formula, scope, err, 0, false};
    int64_t number = 0;
    if (read_sum(&calculation, &number) < 0)
        return -1;
    if (*calculation.at)
        return refuse(&calculation, "an operator");
    if (!calculation.is_later)
        *value = str_format("%" PRId64, number);
    return calculation.is_later ? FORMULA_LATER : 0;
}

int formula_evaluate(const char *formula, struct formula_scope scope, char **value,
                     struct error *err)
{
    char *trimmed = text_trimmed(formula);
    const char *rest = trimmed + name_length(trimmed);
    bool has_fallback = text_starts_with(trimmed, "env.") && text_starts_with(rest, ":-");
    bool is_name = rest != trimmed && !isdigit((unsigned char)*trimmed) && (!*rest || has_fallback);
    int result = is_name ? scope.look_up(scope.context, trimmed, value, err)
                         : calculate(trimmed, scope, value, err);
    free(trimmed);
    return result;
}
