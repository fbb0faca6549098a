#include "metrics/bars.h"

#include "base/mem.h"
#include "base/text.h"
#include "metrics/numerals.h"
#include "metrics/scan.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>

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

/* After "600/600": " [=====] - 57s 95ms/step", " - 239s - loss", or Keras 3's " ━━━━
 * 57s 95ms/step" */
static bool read_keras(const char *at, uint64_t steps, struct parsed_line *parsed)
{
    bool has_bar = scan_text(&at, " [=");
    /* The bar's character depends on the encoding of the terminal, and of whatever saved
     * the log. */
    bool is_keras_3 = !has_bar && (at[1] == '=' || !isascii(at[1])) && strstr(at, "s/step");
    if (has_bar) {
        at += strspn(at, "=");
        scan_text(&at, "]");
    } else if (is_keras_3) {
        at += 1 + strcspn(at + 1, " ");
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
    /* Keras rounds the epoch's seconds and the step time to whole numbers, so the larger number is
     * the more exact. Where the two disagree, the seconds include a first step that compiled. */
    bool has_compiled =
        printed > 0 && (double)seconds > 1 + ((double)steps * step_time * (printed + 1) / printed);
    parsed->value =
        printed > (double)seconds || has_compiled ? 1 / step_time : (double)steps / (double)seconds;
    parsed->has_validation = strstr(at, " - val_") != NULL;
    parsed->evidence = strstr(at, "loss: ") ? EVIDENCE_LOSS : EVIDENCE_NONE;
    parsed->counted = has_bar && printed == 0 ? COUNTED_UNKNOWN : COUNTED_STEPS_UNLESS_MANY;
    if (is_keras_3 || strstr(at, "s/sample"))
        parsed->counted = is_keras_3 ? COUNTED_STEPS : COUNTED_SAMPLES;
    parsed->format = FORMAT_KERAS;
    parsed->seconds = (double)steps / parsed->value;
    parsed->is_provisional = seconds == 0;
    return true;
}

static void read_clock(const char *at, struct parsed_line *parsed)
{
    for (uint64_t part = 0; scan_whole(&at, &part); scan_text(&at, ":"))
        parsed->bar_clock = (parsed->bar_clock * 60) + (double)part;
}

/* "  4.32it/s" or "1.23s/it", followed by one of `endings` */
static bool read_rate(const char *at, const char *endings, struct parsed_line *parsed)
{
    at += strspn(at, " ");
    if (!scan_is_digit(*at) || !scan_number(&at, &parsed->value))
        return false;
    bool is_inverse = scan_text(&at, "s/");
    scan_text(&at, " ");
    const char *unit = at;
    while (isalpha((unsigned char)*at) && at - unit < LONGEST_TAG)
        at++;
    double multiplier = is_inverse || at - unit < 2 ? 1 : numeral_multiplier(unit);
    unit += multiplier > 1;
    parsed->value = is_inverse ? 1 / parsed->value : parsed->value * multiplier;
    memcpy(parsed->tag, unit, (size_t)(at - unit));
    parsed->tag[at - unit] = '\0';
    parsed->format = FORMAT_TQDM;
    bool is_download = at[-1] == 'B';
    return at > unit && !is_download && (is_inverse || scan_text(&at, "/s")) &&
           strchr(endings, *at ? *at : ' ');
}

/* After the opening bracket: "00:10<00:12,  4.32it/s]", or "1.23s/it, loss=0.3]" */
static bool read_tqdm(const char *at, struct parsed_line *parsed)
{
    size_t clock = strspn(at, "0123456789:<?");
    read_clock(at, parsed);
    at += clock;
    return clock >= strlen("00:00") && scan_text(&at, ", ") && read_rate(at, "],", parsed);
}

/* Lightning's bar with Rich: "Epoch 2/9 ━━━━ 20/20 0:00:02 • 0:00:00 9.50it/s" */
static bool read_rich(const struct line *line, const char *count, const char *at,
                      struct parsed_line *parsed)
{
    read_clock(at, parsed);
    at += strspn(at, "0123456789:");
    if (!scan_text(&at, " • "))
        return false;
    struct word word;
    const char *title = line->text;
    if (activity_next_word(&title, count, &word))
        snprintf(parsed->title, sizeof parsed->title, "%s", word.text);
    parsed->evidence = activity_of_title(line->text, (size_t)(count - line->text));
    return read_rate(at + strspn(at, "0123456789:-"), " ", parsed);
}

/* The description ends at the line's last ": " before the bar. */
static void read_title(const struct line *line, const char *bracket, struct parsed_line *parsed)
{
    size_t length = 0;
    const char *end = line->text;
    for (const char *at = line->text; at < bracket; at++)
        end = at[0] == ':' && at[1] == ' ' ? at + 1 : end;
    for (const char *at = line->text; at < end && length < LONGEST_TITLE; at++)
        if (isalpha((unsigned char)*at) && !(at > line->text && scan_is_digit(at[-1])))
            parsed->title[length++] = (char)tolower((unsigned char)*at);
    parsed->title[length] = '\0';
    parsed->evidence = activity_of_title(line->text, (size_t)(end - line->text));
    if (parsed->evidence == EVIDENCE_AGAINST || parsed->evidence >= EVIDENCE_LOSS)
        return;
    char *postfix = str_slice(bracket, strcspn(bracket, "]"));
    if (activity_shows_training_loss(postfix))
        parsed->evidence = EVIDENCE_LOSS;
    free(postfix);
}

/* Reads "120it [", "120 batches [" and Lightning's "120/? [". Returns 0 for a rounded count, such
 * as 1.2k. */
static uint64_t read_endless_count(const struct line *line, const char *at, const char *unit)
{
    uint64_t count = 0;
    if (!scan_text_back(line->text, &at, " ") ||
        !(scan_text_back(line->text, &at, unit) || scan_text_back(line->text, &at, "/?")))
        return 0;
    scan_text_back(line->text, &at, " ");
    return scan_whole_back(line->text, &at, &count) && (at == line->text || at[-1] == ' ') ? count
                                                                                           : 0;
}

/* `slash` stands between two digits, as in 600/600. */
static bool read_counted(const struct line *line, const char *slash, struct parsed_line *parsed)
{
    const char *before = slash;
    const char *after = slash + 1;
    uint64_t done = 0;
    uint64_t length = 0;
    if (!scan_whole(&after, &length) || *after != ' ' ||
        !scan_whole_back(line->text, &before, &done))
        return false;
    parsed->bar_length = length;
    parsed->is_unfinished = done < length;
    const char *clock = after + strspn(after, " ");
    if (scan_is_digit(*clock) && strstr(clock, " • ")) {
        parsed->bar_count = done;
        return read_rich(line, before, clock, parsed);
    }
    if (after[1] != '[' || !scan_is_digit(after[2]))
        return done == length && read_keras(after, length, parsed);
    parsed->bar_count = done;
    read_title(line, after, parsed);
    return read_tqdm(after + 2, parsed);
}

/* A bar without an end has no slash between digits: "120it [00:10, 12.3it/s]". `slash` points into
 * the rate. */
static bool read_endless(const struct line *line, const char *slash, struct parsed_line *parsed)
{
    enum { LONGEST_STRETCH = 64 };
    size_t stretch = min_size((size_t)(slash - line->text), LONGEST_STRETCH);
    const char *bracket = memrchr(slash - stretch, '[', stretch);
    if (!bracket || !read_tqdm(bracket + 1, parsed))
        return false;
    parsed->bar_count = read_endless_count(line, bracket, parsed->tag);
    read_title(line, bracket, parsed);
    return true;
}

bool bars_recognise(const struct line *line, const char *slash, struct parsed_line *parsed)
{
    if (slash > line->text && scan_is_digit(slash[-1]) && scan_is_digit(slash[1]))
        return read_counted(line, slash, parsed);
    bool is_rate = slash[1] == 's' && (slash[2] == ']' || slash[2] == ',');
    bool is_inverse = slash > line->text + 1 && slash[-1] == 's' && scan_is_digit(slash[-2]);
    return (is_rate || is_inverse) && read_endless(line, slash, parsed);
}

bool bars_find_tqdm(const struct line *line, struct parsed_line *parsed)
{
    for (const char *slash = line->text; (slash = strchr(slash, '/')); slash++) {
        *parsed = (struct parsed_line){.step = NO_STEP};
        if (bars_recognise(line, slash, parsed))
            return parsed->format == FORMAT_TQDM;
    }
    return false;
}
