#include "metrics/field_scan.h"

#include "base/mem.h"
#include "base/text.h"
#include "metrics/numerals.h"
#include "metrics/scan.h"

#include <ctype.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

static bool is_letter(char character)
{
    return isalpha((unsigned char)character);
}

const char *name_word(const struct name *name, size_t back)
{
    return back < min_size(name->count, KEPT_WORDS)
               ? name->words[(name->count - 1 - back) % KEPT_WORDS].text
               : "";
}

static void begin_name(struct name *name)
{
    name->has_evaluation_heading = name->has_evaluation_heading || name->has_evaluation_word;
    name->count = name->joined_count = 0;
    name->has_per = name->has_evaluation_word = false;
    *name->joined = '\0';
}

/* Digits within a word, as in bf16 and top1, are passed over. */
static const char *take_word(const char *at, bool is_joined, struct name *name)
{
    struct word word;
    size_t length = 0;
    for (const char *start = at; is_letter(*at) && !(at > start && isupper((unsigned char)*at) &&
                                                     islower((unsigned char)at[-1]));
         at++)
        if (length < LONGEST_WORD)
            word.text[length++] = (char)tolower((unsigned char)*at);
    word.text[length] = '\0';
    size_t used = is_joined ? strlen(name->joined) : 0;
    snprintf(name->joined + used, sizeof name->joined - used, " %s", word.text);
    name->words[name->count++ % KEPT_WORDS] = word;
    name->joined_count = is_joined ? name->joined_count + 1 : 1;
    name->has_per = name->has_per || text_equal(word.text, "per");
    name->has_evaluation_word =
        name->has_evaluation_word || activity_names_evaluation(word.text, length);
    return at + strspn(at, "0123456789");
}

static size_t measure_special(const char *at)
{
    static const char *const words[] = {"nan", "infinity", "inf"};
    for (size_t i = 0; i < COUNT_OF(words); i++) {
        size_t length = strlen(words[i]);
        if (strncasecmp(at, words[i], length) == 0 && !is_letter(at[length]) && at[length] != '_')
            return length;
    }
    return 0;
}

/* In "number of nan iterations" and "loss_nan", the word is part of a name. */
static bool begins_number(const char *line, const char *at, const struct name *name)
{
    at += *at == '-' && (at == line || strchr(" :=('\"[", at[-1]));
    if (scan_is_digit(*at))
        return true;
    return strchr("nNiI", *at) && measure_special(at) && name->count && !strchr("_/.", at[-1]) &&
           !text_equal(name_word(name, 0), "of");
}

/* A logger names its source file, and Python may print a number within its type's name. */
static size_t measure_noise(const char *line, const char *at)
{
    static const char *const types[] = {"tensor(", "np.float32(", "np.float64(", "Array("};
    for (size_t i = 0; i < COUNT_OF(types); i++)
        if (text_starts_with(at, types[i]))
            return strlen(types[i]);
    size_t length = at == line || strchr(" [", at[-1]) ? strcspn(at, " \t]") : 0;
    return memmem(at, length, ".py", strlen(".py")) ? length : 0;
}

/* Returns where the number starts, or the line's end. */
static const char *read_name(const char *line, const char *at, struct name *name)
{
    bool is_joined = false;
    bool is_closed = false;
    while (*at && !begins_number(line, at, name)) {
        size_t noise = measure_noise(line, at);
        if (noise) {
            at += noise;
        } else if (is_letter(*at)) {
            if (is_closed)
                begin_name(name);
            at = take_word(at, is_joined && !is_closed, name);
            is_joined = true;
            is_closed = false;
        } else {
            name->has_per = name->has_per || *at == '/';
            is_joined = is_joined && strchr("_/.-(", *at);
            is_closed = is_closed || strchr(":=]", *at);
            if (strchr("|,;{", *at) || (*at == '-' && at[1] == ' ')) {
                begin_name(name);
                is_joined = false;
            }
            at++;
        }
    }
    return at;
}

/* In "1,2" the comma parts two numbers. */
static const char *read_number(const char *at, struct field *field)
{
    double sign = scan_text(&at, "-") ? -1 : 1;
    size_t special = measure_special(at);
    if (special) {
        field->value = tolower((unsigned char)*at) == 'n' ? NAN : sign * INFINITY;
        return at + special;
    }
    const char *end = numeral_end(at, true);
    struct numeral numeral = numeral_read(at, (size_t)(end - at));
    if (numeral.form == NUMERAL_DECIMAL_COMMA || isnan(numeral.value)) {
        char *rest = NULL;
        numeral.value = strtod(at, &rest);
        end = rest;
    }
    double multiplier = numeral_multiplier(end);
    field->value = sign * numeral.value * multiplier;
    field->is_whole = sign > 0 && multiplier == 1 && numeral.value < 1e15 &&
                      strspn(at, "0123456789,_") >= (size_t)(end - at);
    return end + (multiplier > 1);
}

/* A date, as in [01/03 10:00:01] and 2030/03/01, is no count. */
static const char *read_total(const char *end, struct field *field)
{
    const char *at = end + strspn(end, " ");
    if (!field->is_whole || !(scan_text(&at, "/") || scan_text(&at, "of ")))
        return end;
    at += strspn(at, " ");
    struct field total = {0};
    if (!scan_is_digit(*at))
        return end;
    at = read_number(at, &total);
    bool is_date = *at == '/' || (!field->name.count && *at == ' ' && scan_is_digit(at[1]));
    field->total = total.is_whole && !is_date ? (uint64_t)total.value : 0;
    return at;
}

/* In "loss 2.3 tok/s 900", the unit names the next number. */
static const char *read_unit(const char *end, struct field *field)
{
    const char *at = end + (*end == ' ');
    size_t length = 0;
    while (is_letter(at[length]) || (length && at[length] == '/'))
        length++;
    const char *next = at + length + strspn(at + length, " ");
    if (!length || (at > end && (*next == ':' || *next == '=' || *next == '_')))
        return end;
    if (!memchr(at, '/', length)) {
        bool is_milli = length == strlen("ms") && text_starts_with(at, "ms");
        bool is_seconds = *at == 's' && (length == 1 || text_starts_with(at, "sec"));
        field->time_unit = is_milli ? "ms" : NULL;
        field->time_unit = is_seconds ? "s" : field->time_unit;
        return field->time_unit || at == end ? at + length : end;
    }
    if (at > end && scan_is_digit(*next))
        return end;
    field->unit.has_per = true;
    for (const char *word = at; word < at + length; word += *word == '/')
        word = is_letter(*word) ? take_word(word, true, &field->unit) : word;
    return at + length;
}

bool field_scan_next(const char *line, const char **at, struct field *field)
{
    *field = (struct field){0};
    field->start = read_name(line, *at, &field->name);
    if (!*field->start)
        return false;
    const char *before = field->start;
    while (before > line && before[-1] == ' ')
        before--;
    field->is_bracketed = before == line || before[-1] == '[';
    field->suffix = read_total(read_number(field->start, field), field);
    *at = read_unit(field->suffix, field);
    return true;
}
