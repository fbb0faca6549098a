#include "bench/logs/metric.h"

#include "base/text.h"
#include "bench/logs/choice.h"
#include "bench/logs/redrawings.h"

#include <math.h>
#include <stdlib.h>

enum { LONGEST_CURVE = 300, WARM_UP_SHARE = 10 };
#define PARTIAL_REMEDY "; --keep-partial counts it anyway"
#define SEVERAL_RUNS                                                                               \
    "it seems to hold several runs, which differ in speed; give each a log of its own"
#define WIDEST_ESTIMATES 1.5
/* Even empty steps of Keras are slower than this, so a faster bar counts samples. */
#define MOST_KERAS_STEPS_PER_SECOND 3000

struct making {
    struct log_samples *log_samples;
    const struct measuring *measuring;
    struct run_info run;
    struct metric metric;
    struct buffer method;
    bool is_smoothed; /* each sample holds some of those before it */
};

struct metric metric_lacking(char *problem)
{
    return (struct metric){.value = NAN, .problem = problem, .straggler.rank = NO_RANK};
}

void metric_reject(struct metric *metric, char *problem)
{
    metric->value = NAN;
    if (metric->problem)
        free(problem);
    else
        metric->problem = problem;
}

void metric_free(struct metric *metric)
{
    free(metric->problem);
    free(metric->unit);
    free(metric->method);
    free(metric->curve);
}

static double mean_of(const struct sample *samples, size_t count)
{
    double sum = 0;
    double weights = 0;
    for (size_t i = 0; i < count; i++) {
        double weight = samples[i].seconds > 0 ? samples[i].seconds : 1;
        sum += isnan(samples[i].value) ? 0 : weight * samples[i].value;
        weights += isnan(samples[i].value) ? 0 : weight;
    }
    return weights > 0 ? sum / weights : NAN;
}

static void trace_curve(struct metric *metric, const struct series *series, double factor)
{
    metric->step_count = series->count;
    metric->curve_length = min_size(series->count, LONGEST_CURVE);
    metric->curve = mem_array(metric->curve_length, sizeof *metric->curve);
    for (size_t i = 0; i < metric->curve_length; i++) {
        size_t first = i * series->count / metric->curve_length;
        size_t end = (i + 1) * series->count / metric->curve_length;
        metric->curve[i] = factor * mean_of(series->samples + first, end - first);
    }
}

/* "3: " may be a rank's label or a step's number. A launcher labels many lines with 0, but a
 * program has only one step 0. */
static void doubt_labels(const struct making *making, struct series *series)
{
    const struct log_samples *log_samples = making->log_samples;
    if (log_samples->has_weak_labels && log_samples->lines_of_rank_0 < 2 &&
        !text_equal(making->measuring->scope, "rank"))
        for (size_t i = 0; i < series->count; i++)
            series->samples[i].rank = NO_RANK;
}

/* Returns how many steps the series has. */
static size_t survey(struct making *making, struct series *series)
{
    doubt_labels(making, series);
    size_t steps = steps_arrange(series);
    making->metric.samples = steps_summarise_samples(series);
    making->metric.unsound_count = series->count - making->metric.samples.count;
    return steps;
}

static void take_total(struct making *making, struct series *totals)
{
    struct metric *metric = &making->metric;
    survey(making, totals);
    metric->value = metric->samples.median;
    metric->is_own_total = true;
    metric->stated_size = totals->latest.size;
    metric->straggler = steps_find_straggler(totals, 0, false);
    buffer_add_text(&making->method,
                    ", which is for the whole job; where ranks each print one, their median");
    if (making->measuring->skip || making->measuring->method)
        buffer_add_text(&making->method, ". --skip and --method do not apply to it");
    bool is_foreign = !making->log_samples->is_whole;
    bool may_repeat = is_foreign || totals->latest.format == FORMAT_JSON_TOTAL;
    if (may_repeat && metric->samples.most > WIDEST_ESTIMATES * metric->samples.least)
        metric_reject(metric, str_copy(SEVERAL_RUNS));
    struct series *steps =
        log_samples_find(making->log_samples, formats[totals->latest.format].steps);
    if (!steps)
        return;
    if (is_foreign && steps->latest_line > totals->latest_line && !making->measuring->keep_partial)
        metric_reject(metric,
                      str_copy("it was cut short: steps follow its last total" PARTIAL_REMEDY));
    if (steps->latest.format == FORMAT_JSON_AVERAGE)
        return; /* they have another unit than the total */
    doubt_labels(making, steps);
    steps_arrange(steps);
    if (steps_count_ranks(steps) > 1)
        metric->straggler = steps_find_straggler(steps, 0, false);
    steps_merge(steps, true);
    trace_curve(metric, steps, 1);
}

static size_t choose_skip(struct making *making, size_t steps)
{
    const char *given = making->measuring->skip;
    if (given) {
        size_t skip = strtoul(given, NULL, 10);
        buffer_printf(&making->method, skip ? "after the first %zu" : "with none left out", skip);
        return skip;
    }
    buffer_add_text(&making->method, steps > 1
                                         ? "after the first tenth (at least one) and any warm-up"
                                         : "of which there is one");
    return steps > 1 ? max_size(steps / WARM_UP_SHARE, 1) : 0;
}

static bool measures_samples(const struct series *series)
{
    static const char *const units[] = {"samples/s", "images/s", NULL};
    return series->latest.format == FORMAT_STEP_RATE ? text_is_among(series->latest.tag, units)
                                                     : series->latest.format != FORMAT_STEP_TIME;
}

/* From the last step that is left out to the last of all, less the pauses between epochs. */
static void time_by_clock(struct making *making, const struct series *series)
{
    struct metric *metric = &making->metric;
    const struct run_info *run = &making->run;
    double batch = (double)making->log_samples->global_batch;
    if (run->batch > 0 && run->size && (making->measuring->batch || batch == 0))
        batch = run->batch * run->size;
    double seconds = 0;
    double steps = 0;
    for (size_t i = max_size(metric->skipped, 1); i < series->count; i++) {
        const struct sample *sample = &series->samples[i];
        bool is_in_epoch = sample->step >> EPOCH_SHIFT == sample[-1].step >> EPOCH_SHIFT;
        seconds += is_in_epoch ? sample->time - sample[-1].time : 0;
        steps += is_in_epoch ? (double)(sample->step - sample[-1].step) : 0;
    }
    if (series->latest.step == NO_STEP || !(seconds > 0))
        metric_reject(metric, str_copy("--method clock needs lines with the time and the step, as "
                                       "MXNet's and TimeHistory's are; drop it"));
    else if (!measures_samples(series))
        metric_reject(metric, str_copy("--method clock gives samples per second, and these lines "
                                       "have another unit; drop --method"));
    else if (batch == 0 || (making->measuring->batch && !(run->batch > 0)))
        metric_reject(
            metric, str_copy("--method clock needs the batch and the job's size; give "
                             "--batch a number or a parameter, and name the directory like 4n8g"));
    else
        metric->value = batch * steps / seconds;
}

static void take_mean(struct making *making, struct series *series)
{
    struct metric *metric = &making->metric;
    const struct measuring *measuring = making->measuring;
    bool by_clock = text_equal(measuring->method, "clock");
    bool is_per_rank =
        measuring->scope ? text_equal(measuring->scope, "rank")
                         : formats[series->latest.format].is_per_rank || series->latest.is_per_rank;
    size_t steps = survey(making, series);
    size_t ranks = making->run.ranks ? making->run.ranks : max_size(steps_count_ranks(series), 1);
    bool adds_up = is_per_rank && !metric->lower_is_better;
    buffer_printf(&making->method, ", which are for %s: %s ",
                  is_per_rank ? "one rank" : "the whole job",
                  by_clock ? "global batch times steps over the time on the clock,"
                           : "the mean of the samples,");
    metric->skipped = choose_skip(making, steps);
    buffer_add_text(&making->method, adds_up && !by_clock ? ", times the ranks" : "");
    metric->straggler = steps_find_straggler(series, metric->skipped, metric->lower_is_better);
    steps_merge(series, is_per_rank);
    if (!measuring->skip && steps > 1)
        metric->skipped = steps_find_warm_up(series, metric->skipped, metric->lower_is_better,
                                             making->is_smoothed);
    double factor = adds_up ? (double)ranks : 1;
    trace_curve(metric, series, factor);
    if (metric->skipped >= steps)
        metric_reject(metric, str_format("it has %zu sample%s, and --skip leaves none; skip fewer",
                                         steps, text_plural(steps)));
    else if (by_clock)
        time_by_clock(making, series);
    else
        metric->value =
            factor * mean_of(series->samples + metric->skipped, steps - metric->skipped);
}

static void take_last_average(struct making *making, struct series *series)
{
    buffer_add_text(&making->method, ": the last, which is an average of all steps");
    survey(making, series);
    steps_merge(series, false);
    trace_curve(&making->metric, series, 1);
    making->metric.value = series->samples[series->count - 1].value;
}

/* Why the run seems not to have finished, or NULL. */
static char *find_interruption(const struct log_samples *log_samples, const struct series *series)
{
    const struct mlperf *mlperf = &log_samples->mlperf;
    if (*mlperf->status && !text_equal(mlperf->status, "success"))
        return str_format("MLPerf's run_stop says %s", mlperf->status);
    if (log_samples->is_whole)
        return NULL;
    if (mlperf->start > 0 && mlperf->stop == 0)
        return str_copy("it was cut short: MLPerf's run_stop is missing");
    if (series && series->latest.is_unfinished)
        return str_copy("it was cut short: its last bar is unfinished");
    if (series && log_samples->crash_line > series->latest_line)
        return str_format("it was cut short: line %llu has '%s'",
                          (unsigned long long)log_samples->crash_line, log_samples->crash);
    return NULL;
}

static void take_time_to_train(struct making *making)
{
    const struct mlperf *mlperf = &making->log_samples->mlperf;
    struct metric *metric = &making->metric;
    char *interruption = find_interruption(making->log_samples, NULL);
    buffer_add_text(&making->method, ": the time from run_start to run_stop");
    metric->lower_is_better = metric->is_own_total = true;
    metric->value = (mlperf->stop - mlperf->start) / 1000;
    if (interruption)
        metric_reject(metric, interruption);
    else if (mlperf->start == 0 || mlperf->stop == 0)
        metric_reject(metric, str_copy("it lacks MLPerf's run_start or run_stop"));
}

/* The last noun before "per_sec" that says what is counted, as in tokens/train_per_gpu_per_sec. */
static char *name_unit_of_key(const char *key)
{
    static const char *const fillers[] = {"train",  "training", "per",        "gpu",
                                          "device", "rank",     "chip",       "worker",
                                          "global", "total",    "throughput", NULL};
    const char *per = strstr(key, "_per_sec");
    if (!per)
        return str_copy(key);
    struct word word;
    struct word noun = {""};
    for (const char *at = key; activity_next_word(&at, per, &word);)
        noun = text_is_among(word.text, fillers) ? noun : word;
    return *noun.text ? str_format("%s/s", noun.text) : str_copy(key);
}

/* NULL if the log does not tell. */
static const char *name_unit_of_keras(const struct log_samples *log_samples,
                                      const struct series *series)
{
    const struct parsed_line *latest = &series->latest;
    if (latest->counted == COUNTED_STEPS)
        return "steps/s";
    if (latest->counted == COUNTED_SAMPLES || latest->bar_length == log_samples->sample_count ||
        steps_summarise_samples(series).median > MOST_KERAS_STEPS_PER_SECOND)
        return "samples/s";
    return latest->counted == COUNTED_UNKNOWN ? NULL : "steps/s";
}

static void name_unit(struct making *making, enum format_id id, const struct series *series)
{
    struct metric *metric = &making->metric;
    const char *unit = making->measuring->unit ? making->measuring->unit : formats[id].unit;
    if (!unit && id == FORMAT_KERAS && !(unit = name_unit_of_keras(making->log_samples, series)))
        metric_reject(metric, str_copy("this Keras does not say whether its bars count samples or "
                                       "steps; give --unit samples/s or --unit steps/s"));
    if (unit || id == FORMAT_KERAS)
        metric->unit = str_copy(unit ? unit : "");
    else if (id == FORMAT_STEP_RATE)
        metric->unit = str_copy(series->latest.tag);
    else if (id != FORMAT_TQDM)
        metric->unit = name_unit_of_key(series->latest.tag);
    else if (series->evidence <= EVIDENCE_LOSS && text_equal(series->latest.title, "epochs"))
        metric->unit = str_copy("epochs/s");
    else
        metric->unit = str_format("%s/s", series->latest.tag);
}

static void take_series(struct making *making, struct series *series)
{
    const struct parsed_line *latest = &series->latest;
    const struct format *format = &formats[latest->format];
    struct metric *metric = &making->metric;
    if (latest->format == FORMAT_JSON)
        buffer_printf(&making->method, " with %s", latest->tag);
    if (*latest->title && latest->format == FORMAT_TQDM)
        buffer_printf(&making->method, " titled %s", latest->title);
    if (latest->bar_length)
        buffer_printf(&making->method, " that count to %llu",
                      (unsigned long long)latest->bar_length);
    if (latest->has_validation)
        buffer_add_text(&making->method, " (with the time of validation)");
    if (latest->format == FORMAT_TQDM) {
        doubt_labels(making, series);
        making->is_smoothed = !redrawings_sample(series);
    }
    char *interruption = making->measuring->keep_partial || format->is_total
                             ? NULL
                             : find_interruption(making->log_samples, series);
    bool is_mixed = !making->log_samples->is_whole && steps_hold_another_run(series);
    /* An epoch's number only shows where a run begins: a loop around fit() repeats it. */
    for (size_t i = 0; latest->format == FORMAT_KERAS && i < series->count; i++)
        series->samples[i].step = NO_STEP;
    if (latest->format == FORMAT_JSON_AVERAGE)
        metric_reject(metric, str_format("it has no total, and %s seems to be a running average; "
                                         "name the figure with --metric REGEX",
                                         latest->tag));
    else if (format->awaits_total)
        metric_reject(metric,
                      str_format("it was cut short: it has %s, but no total", format->lines));
    else if (format->is_total)
        take_total(making, series);
    else if (latest->is_average)
        take_last_average(making, series);
    else
        take_mean(making, series);
    if (is_mixed)
        metric_reject(metric, str_copy(SEVERAL_RUNS));
    if (interruption)
        metric_reject(metric, str_format("%s" PARTIAL_REMEDY, interruption));
    free(interruption);
}

static char *explain_absence(const struct log_samples *log_samples,
                             const struct measuring *measuring)
{
    if (log_samples->line_count == 0)
        return str_copy("it is empty");
    if (measuring->metric)
        return str_copy("no line matches --metric");
    if (measuring->reader)
        return str_format("no line suits --reader %s", measuring->reader);
    return str_copy("no line has a figure that rankrun knows; say where it is with --metric REGEX");
}

struct metric metric_make(struct log_samples *log_samples, const struct measuring *measuring,
                          struct run_info run)
{
    if (log_samples->pattern && pattern_doubt(log_samples->pattern))
        return metric_lacking(str_copy(pattern_doubt(log_samples->pattern)));
    struct lines_choice choice = choice_of_lines(log_samples, measuring->reader);
    enum format_id id = choice.format;
    if (id == FORMAT_COUNT)
        return metric_lacking(choice.doubt ? choice.doubt
                                           : explain_absence(log_samples, measuring));
    free(choice.doubt);
    struct making making = {log_samples, measuring, run, metric_lacking(NULL), {0}, false};
    struct metric *metric = &making.metric;
    struct series *series = choice.series;
    metric->reader = formats[id].reader;
    name_unit(&making, id, series);
    metric->lower_is_better =
        id == FORMAT_STEP_TIME || (measuring->lower_is_better && id == FORMAT_PATTERN);
    metric->mlperf = log_samples->mlperf;
    buffer_add_text(&making.method, formats[id].lines);
    if (series)
        take_series(&making, series);
    else
        take_time_to_train(&making);
    metric->method = buffer_take(&making.method);
    if (measuring->lower_is_better && !metric->lower_is_better)
        metric_reject(metric,
                      str_copy("its figure is a rate; --lower-is-better goes with --metric"));
    if (!(metric->value > 0) || isinf(metric->value))
        metric_reject(metric, str_copy("its samples are all zero, or no numbers"));
    return *metric;
}
