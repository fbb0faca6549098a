#include "bench/logs/log_samples.h"

#include "base/mem.h"
#include "metrics/bars.h"
#include "metrics/fields.h"
#include "metrics/rates.h"
#include "metrics/scan.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { MOST_SERIES = 1000 };

static bool belongs(const struct series *series, const struct parsed_line *parsed)
{
    return series->latest.format == parsed->format &&
           series->latest.bar_length == parsed->bar_length &&
           strcmp(series->latest.tag, parsed->tag) == 0 &&
           strcmp(series->latest.title, parsed->title) == 0;
}

static struct series *series_for(struct log_samples *log_samples, const struct parsed_line *parsed)
{
    size_t index = log_samples->latest_series;
    if (index >= log_samples->series_count || !belongs(&log_samples->series[index], parsed))
        for (index = 0;
             index < log_samples->series_count && !belongs(&log_samples->series[index], parsed);)
            index++;
    if (index == MOST_SERIES)
        return NULL;
    if (index == log_samples->series_count)
        log_samples->series =
            mem_grow(log_samples->series, log_samples->series_count++, sizeof *log_samples->series);
    log_samples->latest_series = index;
    return &log_samples->series[index];
}

/* Keras 3 draws an epoch's bar again after validation, and with the time once the epoch is over. */
static bool is_replaced(const struct log_samples *log_samples, const struct series *series,
                        const struct parsed_line *parsed, uint32_t rank)
{
    const struct parsed_line *latest = &series->latest;
    if (!series->count || !latest->is_provisional || latest->has_validation ||
        series->samples[series->count - 1].rank != rank)
        return false;
    return parsed->has_validation ||
           (!parsed->is_provisional && series->latest_line + 1 == log_samples->line_count);
}

/* A loss that is printed while a bar advances is that bar's. */
static bool encloses_loss(const struct log_samples *log_samples, const struct series *series,
                          const struct parsed_line *parsed)
{
    return series->count && series->latest.is_unfinished &&
           log_samples->loss_line >= series->latest_line &&
           parsed->bar_count > series->latest.bar_count &&
           parsed->bar_clock >= series->latest.bar_clock;
}

static bool has_passes(const struct series *series, uint32_t rank)
{
    return series->count && series->samples[0].rank == rank && !series->passes.is_irregular;
}

/* An epoch trains before it evaluates. So of two bars that take turns, the later bar may be the
 * evaluation's. */
static void note_pass(struct log_samples *log_samples, struct series *series,
                      const struct parsed_line *parsed, uint32_t rank)
{
    struct passes *passes = &series->passes;
    for (struct series *later = series + 1; later < log_samples->series + log_samples->series_count;
         later++)
        later->passes.is_irregular = true;
    if (parsed->format != FORMAT_TQDM || *parsed->title)
        passes->is_irregular = true;
    if (series->count && !has_passes(series, rank))
        return;
    bool is_new = !passes->count || parsed->bar_count < passes->bar_count ||
                  (passes->losses && parsed->bar_count == passes->bar_count);
    if (is_new && passes->count && passes->losses != 1)
        passes->is_irregular = true;
    passes->count += is_new;
    passes->losses = is_new ? 0 : passes->losses;
    passes->bar_count = parsed->bar_count;
}

bool log_samples_ends_in_losses(const struct series *series)
{
    return !series->passes.is_irregular && series->passes.count > 1 && series->passes.losses == 1;
}

static uint32_t rank_of(const struct log_samples *log_samples, const struct line *line)
{
    return log_samples->rank == NO_RANK ? line->rank : log_samples->rank;
}

static void add_sample(struct log_samples *log_samples, const struct line *line,
                       const struct parsed_line *parsed)
{
    struct series *series = series_for(log_samples, parsed);
    if (!series)
        return;
    uint32_t rank = rank_of(log_samples, line);
    note_pass(log_samples, series, parsed, rank);
    if (parsed->evidence > series->evidence)
        series->evidence = parsed->evidence;
    if (series->evidence < EVIDENCE_LOSS && encloses_loss(log_samples, series, parsed))
        series->evidence = EVIDENCE_LOSS;
    if (is_replaced(log_samples, series, parsed, rank))
        series->count--;
    else
        series->samples = mem_grow(series->samples, series->count, sizeof *series->samples);
    struct sample sample = {parsed->value, NAN, parsed->step, rank, 0};
    if (parsed->format == FORMAT_TQDM)
        sample = (struct sample){parsed->value, parsed->bar_clock, parsed->bar_count, rank, 0};
    else if (parsed->format == FORMAT_KERAS)
        sample.step = log_samples->epoch;
    else if (log_samples->wants_times)
        sample.time = scan_time_of_day(line->text);
    series->samples[series->count++] = sample;
    series->latest = *parsed;
    series->seconds += parsed->seconds;
    series->latest_line = log_samples->line_count;
    log_samples->has_weak_labels =
        log_samples->has_weak_labels || (log_samples->rank == NO_RANK && line->has_weak_label);
}

static bool recognise_at(const struct line *line, const char *slash, struct parsed_line *parsed)
{
    const char *at = slash;
    return (scan_text(&at, "/sec") ? rates_recognise : bars_recognise)(line, slash, parsed);
}

/* Only the line before it tells an epoch's bar from that of evaluate(), which may be as long. */
static void note_epoch(struct log_samples *log_samples, struct parsed_line *parsed)
{
    const struct series *before =
        log_samples->series_count ? &log_samples->series[log_samples->latest_series] : NULL;
    bool is_redrawn = before && before->evidence == EVIDENCE_TITLE && !log_samples->epochs_begun &&
                      before->latest.is_provisional && !before->latest.has_validation &&
                      before->latest.bar_length == parsed->bar_length &&
                      before->latest_line + 1 == log_samples->line_count;
    if (parsed->evidence == EVIDENCE_NONE ||
        !(log_samples->epochs_begun || is_redrawn || parsed->has_validation))
        return;
    log_samples->epochs_begun -= log_samples->epochs_begun > 0;
    parsed->evidence = EVIDENCE_TITLE;
}

/* Where some bars follow an "Epoch" line, the others are kept apart by their title. */
static void title_keras_bar(struct log_samples *log_samples, struct parsed_line *parsed)
{
    note_epoch(log_samples, parsed);
    if (log_samples->epoch && parsed->evidence != EVIDENCE_TITLE)
        strcpy(parsed->title, "other");
}

/* Every rate and bar has a slash, so a line without one costs almost nothing. */
static void look_for_rate(struct log_samples *log_samples, const struct line *line)
{
    for (const char *slash = line->text; (slash = strchr(slash, '/')); slash++) {
        struct parsed_line parsed = {.step = NO_STEP};
        if (!recognise_at(line, slash, &parsed))
            continue;
        if (parsed.format == FORMAT_KERAS)
            title_keras_bar(log_samples, &parsed);
        if (parsed.evidence != EVIDENCE_AGAINST)
            add_sample(log_samples, line, &parsed);
        return;
    }
}

/* These lines say what the figures after them mean. */
static void look_for_heading(struct log_samples *log_samples, const struct line *line)
{
    const char *at = line->text + strspn(line->text, " ");
    uint64_t number = 0;
    if (scan_text(&at, "Epoch ")) {
        uint64_t epoch = 0;
        bool is_keras = scan_whole(&at, &epoch) && scan_text(&at, "/") &&
                        scan_whole(&at, &number) && !at[strspn(at, " \t")];
        log_samples->epochs_begun += is_keras;
        log_samples->epoch = is_keras ? epoch : log_samples->epoch;
    } else if (scan_text(&at, "Train on ")) {
        if (scan_whole(&at, &number) && scan_text(&at, " samples"))
            log_samples->sample_count = number;
    } else if (scan_text(&at, "Mode: ")) {
        log_samples->is_forward_only =
            strcasestr(at, "forward") || (strcasestr(at, "eval") && !strcasestr(at, "train"));
    }
}

/* The search is slow, so it runs only while some unfinished bar lacks evidence of training. */
static void look_for_loss(struct log_samples *log_samples, const struct line *line)
{
    for (size_t i = 0; i < log_samples->series_count; i++) {
        const struct series *own = &log_samples->series[i];
        if (own->latest.is_unfinished && own->evidence < EVIDENCE_LOSS) {
            if (activity_shows_training_loss(line->text))
                log_samples->loss_line = log_samples->line_count;
            return;
        }
    }
}

/* The loss is that of the bar which was drawn last. A line that names the evaluation too does not
 * say which of the two had the bar. */
static void look_for_closing_loss(struct log_samples *log_samples, const struct line *line)
{
    struct series *last =
        log_samples->series_count ? &log_samples->series[log_samples->latest_series] : NULL;
    if (!last || !has_passes(last, rank_of(log_samples, line)) ||
        !activity_shows_training_loss(line->text))
        return;
    last->passes.losses++;
    last->passes.is_irregular = activity_names_evaluation(line->text, line->length);
}

static void look_for_record(struct log_samples *log_samples, const struct line *line)
{
    struct parsed_line parsed = {.step = NO_STEP};
    if (!records_recognise(line, &parsed)) {
        log_samples->has_evaluated =
            log_samples->has_evaluated || strstr(line->text, "eval_runtime");
        return;
    }
    parsed.has_validation = parsed.format == FORMAT_JSON_TOTAL && log_samples->has_evaluated;
    add_sample(log_samples, line, &parsed);
}

/* fields_read is the slowest reader, and every other format is preferred to its lines. */
static bool may_need_fields(const struct log_samples *log_samples)
{
    for (const struct series *own = log_samples->series;
         own < log_samples->series + log_samples->series_count; own++)
        if (own->latest_line == log_samples->line_count || own->latest.format < FORMAT_KERAS)
            return false;
    return true;
}

static void look_for_fields(struct log_samples *log_samples, const struct line *line)
{
    if (!may_need_fields(log_samples) || !fields_may_have_step(line->text))
        return;
    struct fields fields = fields_read(line->text);
    bool has_rate = fields.rate_name > RATE_AVERAGE;
    if (!fields.step_name || (!has_rate && fields.step_seconds == 0))
        return;
    /* Steps that begin anew in each epoch would pass for several runs. */
    bool is_numbered = !fields.counts_epochs && fields.step_name > STEP_BATCH;
    struct parsed_line parsed = {.format = has_rate ? FORMAT_STEP_RATE : FORMAT_STEP_TIME,
                                 .value = has_rate ? fields.rate : fields.step_seconds * 1000,
                                 .step = is_numbered ? fields.step : NO_STEP,
                                 .is_per_rank = has_rate && fields.is_per_rank,
                                 .is_average = !has_rate && fields.is_step_time_average};
    snprintf(parsed.tag, sizeof parsed.tag, "%s", has_rate ? fields.unit : "");
    add_sample(log_samples, line, &parsed);
}

static bool ends_with_brace(const struct line *line)
{
    size_t length = line->length;
    while (length && (line->text[length - 1] == ' ' || line->text[length - 1] == '\t'))
        length--;
    return length && line->text[length - 1] == '}';
}

static void look_for_crash(struct log_samples *log_samples, const struct line *line)
{
    static const char *const signs[] = {
        "Traceback",        "Segmentation fault",     "Aborted",     "Killed",
        "terminate called", "slurmstepd: error: ***", "srun: error", "rankrun: rank"};
    const char *at = line->text + (*line->text == ' ');
    /* Python's destructors raise harmlessly at the end. */
    if (scan_text(&at, "Exception ignored"))
        log_samples->excused_line = log_samples->line_count + 1;
    for (size_t i = 0; i < COUNT_OF(signs) && log_samples->line_count != log_samples->excused_line;
         i++) {
        if (*at == *signs[i] && strncmp(at, signs[i], strlen(signs[i])) == 0) {
            log_samples->crash = signs[i];
            log_samples->crash_line = log_samples->line_count;
        }
    }
}

static void look_for_batch(struct log_samples *log_samples, const struct line *line)
{
    static const char sign[] = "Global batch size: ";
    const char *at = strstr(line->text, sign);
    if (at && scan_text(&at, sign))
        scan_whole(&at, &log_samples->global_batch);
}

static void apply_pattern(struct log_samples *log_samples, struct line line)
{
    struct parsed_line parsed = {.format = FORMAT_PATTERN, .step = NO_STEP};
    int found = pattern_match(log_samples->pattern, &line, &parsed.value, log_samples->err);
    log_samples->has_failed = found < 0;
    if (found > 0)
        add_sample(log_samples, &line, &parsed);
}

void log_samples_take(void *context, const struct line *given)
{
    struct log_samples *log_samples = context;
    if (log_samples->has_failed)
        return;
    struct line line = *given;
    line.may_be_cut = line.may_be_cut && !log_samples->is_whole;
    log_samples->line_count++;
    log_samples->lines_of_rank_0 += line.rank == 0;
    look_for_crash(log_samples, &line);
    if (log_samples->wants_times && !log_samples->global_batch)
        look_for_batch(log_samples, &line);
    if (log_samples->pattern)
        apply_pattern(log_samples, line);
    else if (!ends_with_brace(&line))
        look_for_rate(log_samples, &line);
    else if (!records_note_mlperf(&line, &log_samples->mlperf))
        look_for_record(log_samples, &line);
    if (!log_samples->pattern) {
        look_for_fields(log_samples, &line);
        look_for_heading(log_samples, &line);
        look_for_loss(log_samples, &line);
        look_for_closing_loss(log_samples, &line);
    }
}

static double weigh(const struct series *series)
{
    return series->seconds > 0 ? series->seconds : (double)series->count;
}

bool log_samples_is_longer(const struct series *a, const struct series *b)
{
    return weigh(a) > weigh(b);
}

struct series *log_samples_find(const struct log_samples *log_samples, enum format_id format)
{
    struct series *longest = NULL;
    for (size_t i = 0; i < log_samples->series_count; i++)
        if (log_samples->series[i].latest.format == format &&
            (!longest || log_samples_is_longer(&log_samples->series[i], longest)))
            longest = &log_samples->series[i];
    return longest;
}

void log_samples_free(struct log_samples *log_samples)
{
    for (size_t i = 0; i < log_samples->series_count; i++)
        free(log_samples->series[i].samples);
    free(log_samples->series);
}
