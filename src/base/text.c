#include "base/text.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>

enum { LONGEST_SUGGESTION = 40, MOST_RANGES_SHOWN = 16, LONGEST_QUOTED_LINE = 800 };

bool text_equal(const char *a, const char *b)
{
    return a && b ? strcmp(a, b) == 0 : a == b;
}

bool text_starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

bool text_ends_with(const char *text, const char *suffix)
{
    size_t length = strlen(text);
    return length >= strlen(suffix) && text_equal(text + length - strlen(suffix), suffix);
}

bool text_lists_word(const char *names, const char *word, size_t length)
{
    for (const char *name = names; *name; name += strspn(name, " ")) {
        size_t size = strcspn(name, " ");
        if (size == length && strncmp(name, word, size) == 0)
            return true;
        name += size;
    }
    return false;
}

bool text_is_among(const char *text, const char *const *words)
{
    while (*words && !text_equal(text, *words))
        words++;
    return *words != NULL;
}

bool text_holds_any(const char *text, const char *const *needles)
{
    for (; *needles; needles++)
        if (strstr(text, *needles))
            return true;
    return false;
}

char *text_trimmed(const char *text)
{
    while (isspace((unsigned char)*text))
        text++;
    size_t length = strlen(text);
    while (length && isspace((unsigned char)text[length - 1]))
        length--;
    return str_slice(text, length);
}

void text_add_saved_lines(const char *text, struct strv *lines)
{
    size_t first = lines->count;
    strv_add_split(lines, text, strchr(text, '\n') ? '\n' : '\r');
    for (size_t i = first; i < lines->count; i++)
        str_replace(&lines->items[i], text_trimmed(lines->items[i]));
}

const char *text_plural(size_t count)
{
    return count == 1 ? "" : "s";
}

struct size_text text_size(uint64_t bytes)
{
    static const char *const units[] = {"B", "kB", "MB", "GB", "TB", "PB", "EB"};
    double amount = (double)bytes;
    size_t unit = 0;
    for (; amount >= 999.5; unit++)
        amount /= 1000;
    struct size_text size;
    snprintf(size.text, sizeof size.text, "%.*f %s", unit && amount < 9.95, amount, units[unit]);
    return size;
}

bool text_to_size(const char *text, uint64_t *bytes)
{
    static const char prefixes[] = "kmgt";
    char *unit = NULL;
    double amount = strtod(text, &unit);
    /* strtod also takes signs, exponents, hexadecimal and "inf". */
    if (unit == text || unit != text + strspn(text, "0123456789."))
        return false;
    unit += *unit == ' ';
    const char *prefix = *unit ? strchr(prefixes, tolower((unsigned char)*unit)) : NULL;
    unit += prefix != NULL;
    bool is_decimal = strcasecmp(unit, "B") == 0;
    for (const char *step = prefixes; prefix && step <= prefix; step++)
        amount *= is_decimal ? 1000 : 1024;
    if (amount >= (double)INT64_MAX ||
        !(is_decimal || !*unit || (prefix && strcasecmp(unit, "iB") == 0)))
        return false;
    *bytes = (uint64_t)amount;
    return true;
}

bool text_to_truth(const char *text, bool *truth)
{
    static const char *const words[] = {"false", "true", "no", "yes", "off", "on", "0", "1"};
    for (size_t i = 0; i < COUNT_OF(words); i++) {
        if (strcasecmp(text, words[i]) == 0) {
            *truth = i % 2;
            return true;
        }
    }
    return false;
}

bool text_to_number(const char *text, uint32_t low, uint32_t high, uint32_t *number)
{
    if (!*text || text[strspn(text, "0123456789")])
        return false;
    unsigned long long value = strtoull(text, NULL, 10);
    if (value < low || value > high)
        return false;
    *number = (uint32_t)value;
    return true;
}

/* Edits, counting two swapped neighbours as one. Both words fit LONGEST_SUGGESTION. */
static size_t edit_distance(const char *a, const char *b)
{
    size_t cost[LONGEST_SUGGESTION + 1][LONGEST_SUGGESTION + 1] = {0};
    size_t rows = strlen(a);
    size_t columns = strlen(b);
    for (size_t i = 0; i <= rows; i++) {
        for (size_t j = 0; j <= columns; j++) {
            if (i == 0 || j == 0) {
                cost[i][j] = i + j;
                continue;
            }
            size_t best = min_size(cost[i - 1][j], cost[i][j - 1]) + 1;
            best = min_size(best, cost[i - 1][j - 1] + (a[i - 1] != b[j - 1]));
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                best = min_size(best, cost[i - 2][j - 2] + 1);
            cost[i][j] = best;
        }
    }
    return cost[rows][columns];
}

void suggestion_offer(struct suggestion *suggestion, const char *candidate)
{
    size_t length = strlen(suggestion->typed);
    if (length > LONGEST_SUGGESTION || strlen(candidate) > LONGEST_SUGGESTION)
        return;
    size_t distance = edit_distance(suggestion->typed, candidate);
    bool abbreviates = length >= 3 && text_starts_with(candidate, suggestion->typed);
    bool near = abbreviates || distance <= (length + 1) / 3;
    if (near && (!suggestion->best || distance < suggestion->distance)) {
        suggestion->best = candidate;
        suggestion->distance = distance;
    }
}

const char *suggestion_if_close(const struct suggestion *suggestion)
{
    enum { LONG_WORD = 9 };
    size_t most_slips = strlen(suggestion->typed) >= LONG_WORD ? 2 : 1;
    bool is_close = suggestion->best && (suggestion->distance <= most_slips ||
                                         text_starts_with(suggestion->best, suggestion->typed));
    return is_close ? suggestion->best : NULL;
}

void text_add_quoted(struct buffer *out, const char *word)
{
    bool plain = *word != '\0';
    for (const char *at = word; *at; at++)
        plain = plain && (isalnum((unsigned char)*at) || strchr("_-+=/.,:@%", *at));
    if (plain) {
        buffer_add_text(out, word);
        return;
    }
    buffer_add_text(out, "'");
    for (; *word; word++) {
        if (*word == '\'')
            buffer_add_text(out, "'\\''");
        else
            buffer_add(out, word, 1);
    }
    buffer_add_text(out, "'");
}

char *text_command_line(const struct strv *words)
{
    struct buffer line = {0};
    for (size_t i = 0; i < words->count; i++) {
        buffer_add_text(&line, i ? " " : "");
        text_add_quoted(&line, words->items[i]);
    }
    return buffer_take(&line);
}

/* The length of the well-formed UTF-8 character at `bytes`, or 0. */
static size_t utf8_length(const unsigned char *bytes, size_t available)
{
    unsigned lead = bytes[0];
    if (lead < 0x80)
        return 1;
    size_t length = 2 + (size_t)(lead >= 0xe0) + (size_t)(lead >= 0xf0);
    if (lead < 0xc2 || lead > 0xf4 || length > available)
        return 0;
    uint32_t code = lead & (0x7fU >> length);
    for (size_t i = 1; i < length; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return 0;
        code = code << 6 | (bytes[i] & 0x3fU);
    }
    static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
    bool surrogate = code >= 0xd800 && code <= 0xdfff;
    return code < least[length] || code > 0x10ffff || surrogate ? 0 : length;
}

static bool is_control(const unsigned char *character)
{
    if (*character == '\n' || *character == '\t')
        return false;
    return *character < 0x20 || *character == 0x7f || (*character == 0xc2 && character[1] < 0xa0);
}

static void add_escaped(struct buffer *out, const char *bytes, size_t length, bool keep_controls)
{
    for (size_t i = 0; i < length;) {
        const unsigned char *at = (const unsigned char *)bytes + i;
        size_t size = utf8_length(at, length - i);
        if (size && (keep_controls || !is_control(at))) {
            buffer_add(out, at, size);
            i += size;
        } else {
            buffer_printf(out, "\\x%02x", *at);
            i++;
        }
    }
}

void text_add_printable(struct buffer *out, const char *bytes, size_t length)
{
    add_escaped(out, bytes, length, false);
}

void text_add_utf8(struct buffer *out, const char *text)
{
    add_escaped(out, text, strlen(text), true);
}

static char *line_as_seen(const char *line, size_t length)
{
    while (length && isspace((unsigned char)line[length - 1]))
        length--;
    struct buffer plain = {0};
    for (size_t i = 0; i < length; i++) {
        if (line[i] == '\r') {
            plain.length = 0;
        } else if (line[i] == '\033' && i + 1 < length && line[i + 1] == '[') {
            for (i += 2; i < length && !isalpha((unsigned char)line[i]);)
                i++;
        } else {
            buffer_add(&plain, line + i, 1);
        }
    }
    struct buffer seen = {0};
    text_add_printable(&seen, plain.data, min_size(plain.length, LONGEST_QUOTED_LINE));
    buffer_add_text(&seen, plain.length > LONGEST_QUOTED_LINE ? "..." : "");
    buffer_free(&plain);
    return buffer_take(&seen);
}

void text_last_lines(const struct buffer *bytes, size_t most, struct strv *lines)
{
    struct strv newest_first = {0};
    for (size_t end = bytes->length; end > 0 && newest_first.count < most;) {
        const char *newline = memrchr(bytes->data, '\n', end);
        size_t start = newline ? (size_t)(newline - bytes->data) + 1 : 0;
        char *line = line_as_seen(bytes->data + start, end - start);
        if (*line)
            strv_add(&newest_first, line);
        free(line);
        end = start ? start - 1 : 0;
    }
    for (size_t i = newest_first.count; i > 0; i--)
        strv_add(lines, newest_first.items[i - 1]);
    strv_free(&newest_first);
}

char *text_ending(const struct buffer *bytes, size_t most)
{
    struct strv lines = {0};
    text_last_lines(bytes, most, &lines);
    char *text = strv_join(&lines, "\n");
    strv_free(&lines);
    return text;
}

void text_add_indented(struct buffer *out, const char *text, const char *indent)
{
    for (; *text; text++) {
        buffer_add(out, text, 1);
        if (*text == '\n')
            buffer_add_text(out, indent);
    }
}

void text_add_ranges(struct buffer *out, const uint32_t *numbers, size_t count)
{
    for (size_t first = 0, shown = 0; first < count; shown++) {
        if (shown == MOST_RANGES_SHOWN) {
            buffer_printf(out, " and %zu more", count - first);
            return;
        }
        size_t last = first;
        while (last + 1 < count && numbers[last + 1] == numbers[last] + 1)
            last++;
        buffer_add_text(out, first ? "," : "");
        buffer_add_number(out, numbers[first]);
        if (last > first) {
            buffer_add_text(out, "-");
            buffer_add_number(out, numbers[last]);
        }
        first = last + 1;
    }
}

void text_add_ranks(struct buffer *out, const uint32_t *ranks, size_t count)
{
    buffer_printf(out, "rank%s ", text_plural(count));
    text_add_ranges(out, ranks, count);
}
