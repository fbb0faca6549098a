#include "base/regex.h"

#include "base/duration.h"
#include "base/mem.h"

#include <stdlib.h>

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

/* Making machine code would slow the start, and most patterns are used once or twice. */
enum { USES_BEFORE_JIT = 10000 };

static pcre2_code *compile(const char *pattern)
{
    static struct compiled {
        const char *pattern;
        pcre2_code *code;
        size_t uses;
    } *known;
    static size_t count;
    for (size_t i = 0; i < count; i++) {
        if (known[i].pattern != pattern)
            continue;
        if (++known[i].uses == USES_BEFORE_JIT)
            pcre2_jit_compile(known[i].code, PCRE2_JIT_COMPLETE);
        return known[i].code;
    }
    int error = 0;
    size_t offset = 0;
    pcre2_code *code =
        pcre2_compile((PCRE2_SPTR)pattern, PCRE2_ZERO_TERMINATED, 0, &error, &offset, NULL);
    if (!code)
        abort();
    known = mem_grow(known, count, sizeof *known);
    known[count++] = (struct compiled){pattern, code, 0};
    return code;
}

bool regex_next(const char *pattern, const char *text, struct regex_match *match)
{
    static pcre2_match_data *data;
    data = data ? data : pcre2_match_data_create(2, NULL);
    int groups = pcre2_match(compile(pattern), (PCRE2_SPTR)text, PCRE2_ZERO_TERMINATED, match->end,
                             PCRE2_NOTEMPTY, data, NULL);
    if (groups < 0)
        return false;
    const size_t *spans = pcre2_get_ovector_pointer(data);
    const size_t *span = groups == 1 || spans[2] == PCRE2_UNSET ? spans : spans + 2;
    *match = (struct regex_match){spans[1], text + span[0], span[1] - span[0]};
    return true;
}

bool regex_matches(const char *pattern, const char *text)
{
    return regex_next(pattern, text, &(struct regex_match){0});
}

char *regex_capture(const char *pattern, const char *text)
{
    struct regex_match match = {0};
    return regex_next(pattern, text, &match) ? str_slice(match.group, match.length) : NULL;
}

const char *regex_skip(const char *pattern, const char *text)
{
    struct regex_match match = {0};
    regex_next(pattern, text, &match);
    return text + match.end;
}

enum { MATCH_LIMIT = 200000, BYTES_BETWEEN_CHECKS = 4096, SLOWEST_MICROS_PER_BYTE = 2 };
#define MOST_EXCESS_TIME (3 * MICROS_PER_SECOND)

struct user_regex {
    pcre2_code *code;
    pcre2_match_context *limits;
    pcre2_match_data *match;
    int groups;         /* of the last match */
    micros excess_time; /* search time in excess of SLOWEST_MICROS_PER_BYTE */
    size_t bytes;
    size_t checked_bytes;
};

struct user_regex *user_regex_compile(const char *pattern, struct error *err)
{
    int error = 0;
    size_t offset = 0;
    pcre2_code *code =
        pcre2_compile((PCRE2_SPTR)pattern, PCRE2_ZERO_TERMINATED, 0, &error, &offset, NULL);
    if (!code) {
        PCRE2_UCHAR cause[200] = "";
        pcre2_get_error_message(error, cause, sizeof cause);
        error_set(err, "at character %zu: %s", offset + 1, (char *)cause);
        return NULL;
    }
    pcre2_jit_compile(code, PCRE2_JIT_COMPLETE);
    struct user_regex *regex = mem_array(1, sizeof *regex);
    *regex = (struct user_regex){.code = code,
                                 .limits = pcre2_match_context_create(NULL),
                                 .match = pcre2_match_data_create_from_pattern(code, NULL)};
    pcre2_set_match_limit(regex->limits, MATCH_LIMIT);
    return regex;
}

void user_regex_destroy(struct user_regex *regex)
{
    if (!regex)
        return;
    pcre2_match_context_free(regex->limits);
    pcre2_match_data_free(regex->match);
    pcre2_code_free(regex->code);
    free(regex);
}

/* PCRE2's limit holds for each place in each line, so a slow pattern could still take days. */
enum regex_result user_regex_find(struct user_regex *regex, const char *text, size_t length)
{
    if (regex->excess_time > MOST_EXCESS_TIME)
        return REGEX_TOO_SLOW;
    bool is_timed = regex->bytes - regex->checked_bytes + length >= BYTES_BETWEEN_CHECKS;
    micros began = is_timed ? clock_thread_micros() : 0;
    regex->groups =
        pcre2_match(regex->code, (PCRE2_SPTR)text, length, 0, 0, regex->match, regex->limits);
    regex->bytes += length + 1;
    if (is_timed) {
        /* Reading the clock costs more than a search, so one timed line stands for all lines since
         * the last timed one. */
        size_t stretch = regex->bytes - regex->checked_bytes;
        regex->excess_time +=
            (clock_thread_micros() - began) * (micros)stretch / (micros)(length + 1);
        regex->excess_time =
            max_micros(regex->excess_time - (SLOWEST_MICROS_PER_BYTE * (micros)stretch), 0);
        regex->checked_bytes = regex->bytes;
    }
    if (regex->groups < PCRE2_ERROR_NOMATCH)
        return REGEX_TOO_HARD;
    return regex->groups > 0 ? REGEX_MATCH : REGEX_NO_MATCH;
}

const size_t *user_regex_span(const struct user_regex *regex, size_t group)
{
    const size_t *span = pcre2_get_ovector_pointer(regex->match) + (2 * group);
    return regex->groups > (int)group && span[0] != PCRE2_UNSET ? span : NULL;
}

size_t user_regex_find_group(const struct user_regex *regex, const char *name)
{
    uint32_t count = 0;
    pcre2_pattern_info(regex->code, PCRE2_INFO_CAPTURECOUNT, &count);
    int named = pcre2_substring_number_from_name(regex->code, (PCRE2_SPTR)name);
    return named > 0 ? (size_t)named : count > 0;
}
