#include "bench/report/naming.h"

#include "base/env.h"
#include "base/file.h"
#include "base/text.h"
#include "job/bounds.h"
#include "metrics/scan.h"

#include <ctype.h>
#include <stdlib.h>

#define DIGITS "0123456789"

static size_t word_length(const char *text)
{
    size_t length = 0;
    while (isalnum((unsigned char)text[length]))
        length++;
    return length;
}

static char *lower_word(const char *text)
{
    char *word = str_slice(text, word_length(text));
    for (char *at = word; *at; at++)
        *at = (char)tolower((unsigned char)*at);
    return word;
}

static bool scan_count(const char **at, uint32_t *count)
{
    uint64_t number = 0;
    bool is_sound = scan_whole(at, &number) && number >= 1 && number <= MAX_RANKS;
    *count = is_sound ? (uint32_t)number : 0;
    return is_sound;
}

/* 4n8g is 4 nodes of 8 devices each; 8gpu, 4nodes, 16ranks and np16 are totals. */
static bool read_size(const char *at, struct extent *extent)
{
    static const char *const nodes[] = {"n", "node", "nodes", NULL};
    static const char *const devices[] = {"gpu", "gpus", "hpu",   "hpus",
                                          "ipu", "ipus", "cards", NULL};
    static const char *const ranks[] = {"rank", "ranks", "procs", "workers", NULL};
    bool is_np = scan_text(&at, "np");
    uint32_t count = 0;
    uint32_t each = 0;
    if (!scan_count(&at, &count))
        return false;
    if (is_np ? !*at : env_name_matches(at, ranks))
        extent->ranks = count;
    else if (env_name_matches(at, nodes))
        extent->nodes = count;
    else if (env_name_matches(at, devices))
        extent->devices = count;
    else if (scan_text(&at, "n") && scan_count(&at, &each) && each <= MAX_RANKS / count &&
             (text_equal(at, "g") || env_name_matches(at, devices)))
        *extent = (struct extent){count, 0, count * each};
    else
        return false;
    return true;
}

static bool read_trait(const char *word, struct naming *naming)
{
    static const char *const dtypes[] = {"fp32", "fp16", "bf16", "tf32", "fp8", "amp"};
    for (size_t i = 0; i < COUNT_OF(dtypes); i++) {
        if (text_equal(word, dtypes[i])) {
            naming->dtype = dtypes[i];
            return true;
        }
    }
    uint32_t batch = 0;
    bool is_batch = (scan_text(&word, "batch") || scan_text(&word, "bs") ||
                     scan_text(&word, "bz") || scan_text(&word, "b")) &&
                    scan_count(&word, &batch) && !*word;
    naming->batch = is_batch ? batch : naming->batch;
    return is_batch;
}

/* Returns whether the name tells anything. */
static bool read_name(const char *name, struct naming *naming)
{
    struct extent extent = {0};
    bool tells = false;
    for (const char *at = name; *at; at += max_size(word_length(at), 1)) {
        char *word = lower_word(at);
        tells = read_size(word, &extent) || read_trait(word, naming) || tells;
        free(word);
    }
    if (extent.nodes || extent.ranks || extent.devices)
        naming->extent = extent;
    return tells;
}

/* 3, run3, and the pieces of a date. */
static bool numbers_a_repeat(const char *word)
{
    static const char *const openings[] = {"run",  "repeat", "rep", "trial", "try",
                                           "seed", "rank",   "log", "o",     "t"};
    for (size_t i = 0; i < COUNT_OF(openings) && !scan_text(&word, openings[i]);)
        i++;
    return scan_is_digit(*word) && !word[strspn(word, DIGITS "tz")];
}

static const char *ending_of(const char *name)
{
    const char *dot = strrchr(name, '.');
    return dot ? dot : "";
}

static void find_stem(const char *name, struct naming *naming)
{
    size_t length = strlen(name);
    if (naming_suits_log(name) && !strpbrk(ending_of(name), DIGITS))
        length -= strlen(ending_of(name));
    for (bool is_number = true; is_number && length;) {
        size_t start = length;
        while (start && isalnum((unsigned char)name[start - 1]))
            start--;
        char *word = lower_word(name + start);
        is_number = numbers_a_repeat(word);
        naming->is_numbered = naming->is_numbered || is_number;
        length = is_number ? start - (start > 0) : length;
        free(word);
    }
    naming->stem = str_slice(name, length);
}

/* Makes single words of gpus_8 and bs-32, whose numbers are not those of repeats. The caller frees
 * it. */
static char *join_counts(const char *text)
{
    static const char *const before[] = {"gpus", "nodes", "ranks", NULL};
    static const char *const after[] = {"np", "bs", "batch", NULL};
    struct buffer joined = {0};
    for (const char *at = text; *at;) {
        size_t length = max_size(word_length(at), 1);
        char *word = lower_word(at);
        const char *number = at + length + 1;
        int digits =
            at[length] && strchr("_-=", at[length]) && strspn(number, DIGITS) == word_length(number)
                ? (int)word_length(number)
                : 0;
        digits = env_name_matches(word, before) || env_name_matches(word, after) ? digits : 0;
        if (digits && env_name_matches(word, before))
            buffer_printf(&joined, "%.*s%s", digits, number, word);
        else if (digits)
            buffer_printf(&joined, "%s%.*s", word, digits, number);
        else
            buffer_add(&joined, at, length);
        at = digits ? number + digits : at + length;
        free(word);
    }
    return buffer_take(&joined);
}

struct naming naming_read(const char *path)
{
    struct naming naming = {0};
    struct strv names = {0};
    char *joined = join_counts(path);
    strv_add_split(&names, joined, '/');
    for (size_t i = 0; i < names.count; i++)
        naming.is_telling = read_name(names.items[i], &naming);
    find_stem(path_last_name(joined), &naming);
    free(joined);
    strv_free(&names);
    return naming;
}

char *naming_without_size(const char *text)
{
    struct buffer rest = {0};
    char *joined = join_counts(text);
    for (const char *at = joined; *at;) {
        size_t length = max_size(word_length(at), 1);
        char *word = lower_word(at);
        if (!read_size(word, &(struct extent){0}))
            buffer_add(&rest, at, length);
        else if (rest.length)
            rest.length--;
        else
            at += at[length] != '\0';
        at += length;
        free(word);
    }
    free(joined);
    return buffer_take(&rest);
}

bool naming_promises_log(const char *name)
{
    static const char *const endings[] = {".log", ".out", ".jsonl", NULL};
    return text_is_among(ending_of(name), endings) || !name[strspn(name, DIGITS)];
}

bool naming_suits_log(const char *name)
{
    static const char *const endings[] = {".txt", ".err", ".stdout", ".stderr", ".gz", NULL};
    const char *ending = ending_of(name);
    return naming_promises_log(name) || !*ending || text_is_among(ending, endings) ||
           numbers_a_repeat(ending + 1);
}
