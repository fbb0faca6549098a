#include "bench/logs/pattern.h"

#include "base/mem.h"
#include "bench/logs/scan.h"

#include <math.h>
#include <stdlib.h>
#include <time.h>

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

enum { MATCH_LIMIT = 200000, LONGEST_NUMBER = 63, BYTES_BETWEEN_CHECKS = 4096 };
/* PCRE2's limit holds for each place in each line, so a slow pattern could still take days. */
#define PATIENCE_SECONDS 3.0
#define SLOWEST_BYTES_PER_SECOND 500e3

struct pattern {
    pcre2_code *code;
    pcre2_match_context *limits;
    pcre2_match_data *match;
    size_t group;
    clock_t began;
    size_t bytes;
    size_t checked_bytes;
};

struct pattern *pattern_create(const char *expression, struct error *err)
{
    int code = 0;
    size_t offset = 0;
    uint32_t groups = 0;
    struct pattern *pattern = mem_array(1, sizeof *pattern);
    pattern->code =
        pcre2_compile((PCRE2_SPTR)expression, PCRE2_ZERO_TERMINATED, 0, &code, &offset, NULL);
    pcre2_pattern_info(pattern->code, PCRE2_INFO_CAPTURECOUNT, &groups);
    if (groups == 0) {
        PCRE2_UCHAR cause[200] = "it has no group";
        if (!pattern->code)
            pcre2_get_error_message(code, cause, sizeof cause);
        error_set(err,
                  "--metric '%.200s', at character %zu: %s; put the number in a group, as in "
                  "'speed ([\\d.]+)'",
                  expression, offset + 1, (char *)cause);
        pattern_destroy(pattern);
        return NULL;
    }
    int named = pcre2_substring_number_from_name(pattern->code, (PCRE2_SPTR) "value");
    pattern->group = named > 0 ? (size_t)named : 1;
    pcre2_jit_compile(pattern->code, PCRE2_JIT_COMPLETE);
    pattern->match = pcre2_match_data_create_from_pattern(pattern->code, NULL);
    pattern->limits = pcre2_match_context_create(NULL);
    pcre2_set_match_limit(pattern->limits, MATCH_LIMIT);
    pattern->began = clock();
    return pattern;
}

void pattern_destroy(struct pattern *pattern)
{
    if (!pattern)
        return;
    pcre2_match_context_free(pattern->limits);
    pcre2_match_data_free(pattern->match);
    pcre2_code_free(pattern->code);
    free(pattern);
}

static bool is_too_slow(struct pattern *pattern, size_t bytes)
{
    pattern->bytes += bytes + 1;
    if (pattern->bytes - pattern->checked_bytes < BYTES_BETWEEN_CHECKS)
        return false;
    pattern->checked_bytes = pattern->bytes;
    return (double)(clock() - pattern->began) / CLOCKS_PER_SEC >
           PATIENCE_SECONDS + ((double)pattern->bytes / SLOWEST_BYTES_PER_SECOND);
}

/* Commas may part thousands, and a full stop may end the sentence. */
static double read_value(const char *text, size_t length)
{
    char digits[LONGEST_NUMBER + 1] = "";
    size_t kept = 0;
    for (size_t i = 0; i < length && kept < LONGEST_NUMBER; i++)
        if (text[i] != ',' || strspn(text + i + 1, "0123456789") != 3)
            digits[kept++] = text[i];
    const char *at = digits + strspn(digits, " ");
    double value = NAN;
    return kept < LONGEST_NUMBER && scan_number(&at, &value) && !at[strspn(at, "., ")] ? value
                                                                                       : NAN;
}

int pattern_match(struct pattern *pattern, const struct line *line, double *value,
                  struct error *err)
{
    int groups = pcre2_match(pattern->code, (PCRE2_SPTR)line->text, line->length, 0, 0,
                             pattern->match, pattern->limits);
    if (groups < PCRE2_ERROR_NOMATCH || is_too_slow(pattern, line->length))
        return fail(err, "--metric takes too long to match; start it with plain text, and put no "
                         "repetition inside another, as (a+)+ does");
    const size_t *span = pcre2_get_ovector_pointer(pattern->match) + (2 * pattern->group);
    if (groups <= (int)pattern->group || span[0] == PCRE2_UNSET ||
        (line->may_be_cut && span[1] == line->length))
        return 0;
    *value = read_value(line->text + span[0], span[1] - span[0]);
    return 1;
}
