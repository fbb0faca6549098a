#include "bench/logs/bars.h"

#include "base/env.h"
#include "base/mem.h"
#include "base/text.h"
#include "bench/logs/scan.h"

#include <ctype.h>

/* "95ms/step", anywhere in the rest. Returns the seconds, and the number as it was printed. */
static double read_step_time(const char *rest, double *printed)
{
    static const struct {
        const char *unit;
        double seconds;
    } units[] = {{"ms", 1e-3}, {"us", 1e-6}, {"s", 1}};
    const char *slash = strstr(rest, "s/step");
    slash = slash ? slash : strstr(rest, "s/sample");
    for (size_t i = 0; slash && i < COUNT_OF(units); i++) {
        const char *at = slash + 1;
        if (scan_text_back(rest, &at, units[i].unit) && scan_number_back(rest, &at, printed))
            return *printed * units[i].seconds;
    }
    return *printed = 0;
}

/* After "600/600": " [=====] - 57s 95ms/step", " - 239s - loss", or Keras 3's " ━━━━ 57s 95ms/step"
 */
static bool read_keras(const char *at, uint64_t steps, struct log_sighting *sighting)
{
    if (scan_text(&at, " [=")) {
        at += strspn(at, "=");
        scan_text(&at, "]");
    } else if (scan_text(&at, " ━")) {
        while (scan_text(&at, "━"))
            continue;
    } else if (!(at[0] == ' ' && at[1] == '-')) {
        return false;
    }
    scan_text(&at, " -");
    uint64_t seconds = 0;
    if (!scan_text(&at, " ") || !scan_whole(&at, &seconds) || !scan_text(&at, "s") ||
        (*at && *at != ' '))
        return false;
    double printed = 0;
    double step_time = read_step_time(at, &printed);
    /* Both are rounded to whole numbers, so the larger is the more exact. */
    sighting->value = printed > (double)seconds ? 1 / step_time : (double)steps / (double)seconds;
    sighting->format = FORMAT_KERAS;
    sighting->seconds = (double)steps / sighting->value;
    sighting->is_provisional = seconds == 0;
    return true;
}

static double take_multiplier(const char **unit, const char *end)
{
    static const char *const units[] = {"it",    "img*",   "image*", "sample*", "ex*", "tok*",
                                        "step*", "batch*", "B",      "iB",      NULL};
    char rest[LONGEST_TAG + 1] = "";
    if (end - *unit < 2 || !strchr("kMG", **unit))
        return 1;
    memcpy(rest, *unit + 1, (size_t)(end - *unit - 1));
    if (!env_name_matches(rest, units))
        return 1;
    char prefix = *(*unit)++;
    if (prefix == 'k')
        return 1e3;
    return prefix == 'M' ? 1e6 : 1e9;
}

/* After the opening bracket: "00:10<00:12,  4.32it/s]", or "1.23s/it, loss=0.3]" */
static bool read_tqdm(const char *at, struct log_sighting *sighting)
{
    size_t clock = strspn(at, "0123456789:<?");
    at += clock;
    if (clock < strlen("00:00") || !scan_text(&at, ", "))
        return false;
    at += strspn(at, " ");
    if (!scan_is_digit(*at) || !scan_number(&at, &sighting->value))
        return false;
    bool is_inverse = scan_text(&at, "s/");
    scan_text(&at, " ");
    const char *unit = at;
    while (isalpha((unsigned char)*at) && at - unit < LONGEST_TAG)
        at++;
    sighting->value =
        is_inverse ? 1 / sighting->value : sighting->value * take_multiplier(&unit, at);
    memcpy(sighting->tag, unit, (size_t)(at - unit));
    sighting->tag[at - unit] = '\0';
    sighting->format = FORMAT_TQDM;
    bool is_download = at[-1] == 'B';
    return at > unit && !is_download && (is_inverse || scan_text(&at, "/s")) &&
           (*at == ']' || *at == ',');
}

static bool may_be_training(const char *title)
{
    static const char *const others[] = {"val",     "eval",    "test",  "predict",  "sanity",
                                         "map",     "filter",  "load",  "download", "fetch",
                                         "generat", "tokeniz", "saving"};
    for (size_t i = 0; i < COUNT_OF(others); i++)
        if (text_starts_with(title, others[i]))
            return false;
    return true;
}

/* The description ends at the line's last ": " before the bar. Returns whether the bar may be of
 * training. */
static bool read_title(const struct line *line, const char *bracket, struct log_sighting *sighting)
{
    size_t length = 0;
    char letters[LONGEST_TITLE + 1] = "";
    for (const char *at = line->text; at < bracket; at++) {
        if (at[0] == ':' && at[1] == ' ') {
            memcpy(sighting->title, letters, length);
            sighting->title[length] = '\0';
            length = 0;
        } else if (isalpha((unsigned char)*at) && length < LONGEST_TITLE) {
            letters[length++] = (char)tolower((unsigned char)*at);
        }
    }
    return may_be_training(sighting->title);
}

bool bars_recognise(const struct line *line, const char *slash, struct log_sighting *sighting)
{
    const char *before = slash;
    const char *after = slash + 1;
    uint64_t done = 0;
    uint64_t length = 0;
    if (!scan_whole(&after, &length) || *after != ' ' ||
        !scan_whole_back(line->text, &before, &done))
        return false;
    sighting->bar_length = length;
    sighting->is_unfinished = done < length;
    if (after[1] == '[' && scan_is_digit(after[2]))
        return read_tqdm(after + 2, sighting) && read_title(line, after, sighting);
    return done == length && read_keras(after, length, sighting);
}

bool bars_recognise_endless(const struct line *line, const char *slash,
                            struct log_sighting *sighting)
{
    enum { LONGEST_STRETCH = 64 };
    size_t stretch = min_size((size_t)(slash - line->text), LONGEST_STRETCH);
    const char *bracket = memrchr(slash - stretch, '[', stretch);
    return bracket && read_tqdm(bracket + 1, sighting) && read_title(line, bracket, sighting);
}
