#include "metrics/fields.h"

#include "base/mem.h"
#include "base/regex.h"
#include "base/text.h"
#include "metrics/field_scan.h"
#include "metrics/scan.h"

#include <math.h>

#define WORDS(...) ((const char *const[]){__VA_ARGS__, NULL})

struct reading {
    const char *text;
    struct fields fields;
    size_t part_losses;
    bool is_evaluation; /* by the words so far */
    double batch;
    double bare_time; /* named just "time", and without a unit */
    bool has_data_time;
    bool has_bad_gradient;
    bool has_own_time_left; /* of the whole run, and not of the epoch */
};

static bool is_among(const struct name *name, size_t back, const char *const *words)
{
    return text_is_among(name_word(name, back), words);
}

static bool has_any(const struct name *name, const char *const *words)
{
    for (size_t back = 0; back < name->joined_count; back++)
        if (is_among(name, back, words))
            return true;
    return false;
}

static bool names_evaluation(const struct name *name, size_t count)
{
    for (size_t back = 0; back < count; back++)
        if (activity_names_evaluation(name_word(name, back), strlen(name_word(name, back))))
            return true;
    return false;
}

static enum step_name judge_step(const struct field *field)
{
    const struct name *name = &field->name;
    if (name->count == 0)
        return field->total && field->is_bracketed ? STEP_UNNAMED : STEP_NONE;
    size_t back = is_among(name, 0, WORDS("train")); /* as in MMEngine's Iter(train) */
    bool is_plural = is_among(name, back, WORDS("steps", "updates", "iters", "iterations"));
    bool is_qualified =
        name->joined_count > back + 1
            ? !is_among(name, back + 1,
                        is_among(name, back, WORDS("updates"))
                            ? WORDS("num")
                            : WORDS("global", "current", "cur", "optimizer", "train", "trainer")) ||
                  (is_plural && is_among(name, back + 1, WORDS("train")))
            : is_among(name, back + 1,
                       WORDS("per", "max", "total", "of", "every", "skipped", "nan", "warmup",
                             "accumulation", "optimization", "micro", "best", "from")) ||
                  (is_plural && is_among(name, back + 1, WORDS("train", "training")));
    if (is_qualified)
        return STEP_NONE;
    if (is_among(name, back, WORDS("step", "steps", "update", "updates")))
        return STEP_STEP;
    if (is_among(name, back, WORDS("iter", "iters", "iteration", "it", "itr")))
        return STEP_ITERATION;
    return is_among(name, back, WORDS("batch", "batches")) ? STEP_BATCH : STEP_NONE;
}

static void take_step(struct reading *reading, const struct field *field)
{
    struct fields *fields = &reading->fields;
    enum step_name name = field->is_whole && *field->suffix != '%' ? judge_step(field) : STEP_NONE;
    if (name == STEP_NONE || name < fields->step_name ||
        (name == fields->step_name && name != STEP_UNNAMED) ||
        (field->total && field->value > (double)field->total))
        return;
    /* PyTorch's examples, and their many copies, count samples there. */
    if (name == STEP_UNNAMED && strstr(reading->text, "Train Epoch: ") &&
        strstr(reading->text, "%)]"))
        return;
    fields->step_name = name;
    fields->step = (uint64_t)field->value;
    fields->last_step = field->total;
}

static enum loss_name judge_loss(const struct name *name)
{
    const char *const *averages = WORDS("avg", "average", "mean", "running", "smoothed", "epoch");
    const char *const *trainings =
        WORDS("train", "training", "lm", "total", "step", "batch", "reduced", "entropy");
    bool is_followed = is_among(name, 1, WORDS("loss"));
    if (!is_followed && !is_among(name, 0, WORDS("loss", "entropyloss")))
        return LOSS_NONE;
    if (names_evaluation(name, max_size(name->joined_count, 2 + is_followed)) ||
        is_among(name, 1 + is_followed, WORDS("best", "min", "max", "lowest", "target", "packet")))
        return LOSS_NONE;
    if (is_among(name, !is_followed, averages))
        return LOSS_AVERAGE;
    if (is_among(name, !is_followed, trainings))
        return LOSS_OF_TRAINING;
    if (is_followed)
        return LOSS_NONE;
    return name->joined_count > 1 ? LOSS_OF_PART : LOSS_PLAIN;
}

static void take_loss(struct reading *reading, const struct field *field)
{
    struct fields *fields = &reading->fields;
    enum loss_name name =
        field->total || *field->suffix == '%' ? LOSS_NONE : judge_loss(&field->name);
    if (reading->is_evaluation && !has_any(&field->name, WORDS("train", "training")))
        return;
    reading->part_losses += name == LOSS_OF_PART;
    if (name > fields->loss_name) {
        fields->loss_name = name;
        fields->loss = field->value;
    }
}

static const struct noun {
    const char *start;
    enum rate_name name;
    const char *unit;
} nouns[] = {
    {"tok", RATE_OF_TOKENS, "tokens/s"},       {"sample", RATE_OF_SAMPLES, "samples/s"},
    {"example", RATE_OF_SAMPLES, "samples/s"}, {"seq", RATE_OF_SAMPLES, "samples/s"},
    {"im", RATE_OF_SAMPLES, "images/s"},       {"it", RATE_OF_STEPS, "steps/s"},
    {"step", RATE_OF_STEPS, "steps/s"},        {"batch", RATE_OF_STEPS, "steps/s"},
};

/* Finds the noun of "tokens per second per GPU", "tok/s" and "samples/GPU/sec". */
static const struct noun *find_noun(const struct name *name)
{
    const char *const *fillers = WORDS("per", "gpu", "device", "chip", "rank");
    size_t back = 0;
    while (is_among(name, back, fillers))
        back++;
    if (!is_among(name, back++, WORDS("s", "sec", "second")) || !name->has_per)
        return NULL;
    while (is_among(name, back, fillers))
        back++;
    for (size_t i = 0; i < COUNT_OF(nouns); i++)
        if (text_starts_with(name_word(name, back), nouns[i].start))
            return &nouns[i];
    return NULL;
}

static void take_rate(struct reading *reading, const struct field *field)
{
    const struct name *name = field->unit.count ? &field->unit : &field->name;
    const struct noun *noun = find_noun(name);
    bool is_per_rank = has_any(name, WORDS("gpu", "device", "chip", "rank")) ||
                       is_among(name, 0, WORDS("gpu", "device", "chip"));
    /* Other programs mean other things by these, so the rest of the line must agree. */
    if (is_among(name, 0, WORDS("tps", "wps")) && strstr(reading->text, "mfu:")) {
        noun = &nouns[0];
        is_per_rank = true;
    } else if (is_among(name, 0, WORDS("wps")) && strstr(reading->text, "wpb")) {
        noun = &nouns[0];
    } else if (text_starts_with(field->suffix, "/s") &&
               text_holds_any(reading->text, WORDS("Time: ", "Batch (t): "))) {
        noun = &nouns[1];
    }
    if (!noun || reading->is_evaluation || !(field->value > 0) || isinf(field->value) ||
        activity_of_key_is_other(field->name.joined))
        return;
    bool is_average = has_any(&field->name, WORDS("avg", "average", "running", "overall"));
    enum rate_name rate_name = is_average ? RATE_AVERAGE : noun->name;
    struct fields *fields = &reading->fields;
    if (rate_name <= fields->rate_name)
        return;
    fields->rate_name = rate_name;
    fields->rate = field->value;
    fields->unit = noun->unit;
    fields->is_per_rank = is_per_rank;
}

/* A bare "time" in seconds may be that of all steps so far. */
static void take_step_time(struct reading *reading, const struct field *field)
{
    const struct name *name = field->unit.count ? &field->unit : &field->name;
    const char *const *steps = WORDS("step", "iter", "iteration", "batch", "it");
    size_t back = is_among(name, 0, WORDS("ms", "s", "sec"));
    back += back && is_among(name, 1, WORDS("in"));
    bool is_inverse = is_among(name, 0, steps) && is_among(name, 1, WORDS("ms", "s", "sec"));
    const char *unit = back || is_inverse ? name_word(name, is_inverse) : field->time_unit;
    double seconds = field->value * (text_equal(unit, "ms") ? 1e-3 : 1);
    bool is_average = is_among(name, back, WORDS("avg")) && is_among(name, back + 1, steps);
    bool is_time = is_among(name, back, WORDS("time", "timing"));
    bool is_bare = is_time && name->joined_count <= back + 1 &&
                   !is_among(name, back + 1, WORDS("total", "elapsed", "data", "remaining"));
    bool is_of_step =
        is_average || (is_inverse && name->has_per) || is_among(name, back, WORDS("dt")) ||
        (is_time && is_among(name, back + 1, steps)) || (is_bare && text_equal(unit, "ms")) ||
        (is_among(name, back, steps) && name->has_per &&
         is_among(name, back + 1 + is_among(name, back + 1, WORDS("per")), WORDS("time")));
    reading->has_data_time = reading->has_data_time || has_any(name, WORDS("data"));
    if (is_bare && !unit)
        reading->bare_time = field->value;
    if (is_of_step && unit && seconds > 0 && !reading->is_evaluation &&
        reading->fields.step_seconds == 0) {
        reading->fields.step_seconds = seconds;
        reading->fields.is_step_time_average = is_average;
    }
}

/* "1:02:03" and "2 days, 1:02:03" */
static double read_clock(const char *at)
{
    uint64_t parts[4] = {0};
    const char *clock = at;
    if (scan_whole(&clock, &parts[0]) && scan_text(&clock, " day"))
        at = clock + strspn(clock, "s, ");
    else
        parts[0] = 0;
    bool is_clock = scan_whole(&at, &parts[1]) && scan_text(&at, ":") &&
                    scan_whole(&at, &parts[2]) && scan_text(&at, ":") && scan_whole(&at, &parts[3]);
    return is_clock ? (double)((((((parts[0] * 24) + parts[1]) * 60) + parts[2]) * 60) + parts[3])
                    : 0;
}

static void take_context(struct reading *reading, const struct field *field)
{
    const struct name *name = &field->name;
    struct fields *fields = &reading->fields;
    size_t back = is_among(name, 0, WORDS("train"));
    /* timm numbers an epoch as "Train: 3 [". In a dictionary, the step goes on through epochs. */
    bool is_epoch = is_among(name, back, WORDS("epoch", "ep")) ||
                    (back && field->is_whole && text_starts_with(field->suffix, " ["));
    fields->counts_epochs =
        fields->counts_epochs || (is_epoch && field->is_whole && !strchr(reading->text, '{'));
    fields->has_schedule = fields->has_schedule || is_epoch || is_among(name, 0, WORDS("lr")) ||
                           is_among(name, 1, WORDS("learning"));
    if (is_among(name, 0, WORDS("size")) && is_among(name, 2, WORDS("global")))
        reading->batch = field->value;
    if (text_equal(name->joined, " total steps") && field->is_whole && !fields->last_step)
        fields->last_step = (uint64_t)field->value;
    if (is_among(name, 0, WORDS("norm")) && isnan(field->value))
        reading->has_bad_gradient = true;
    bool is_remaining = is_among(name, 1, WORDS("remaining"));
    if (is_remaining || is_among(name, 0, WORDS("eta"))) {
        fields->seconds_left = read_clock(field->start);
        reading->has_own_time_left = is_remaining || strstr(reading->text, "Epoch(train)");
    }
}

static struct fields conclude(const struct reading *reading)
{
    struct fields fields = reading->fields;
    /* The Hugging Face Trainer ends with the mean of all its losses. */
    if ((fields.loss_name == LOSS_OF_PART && reading->part_losses > 1) ||
        (fields.loss_name == LOSS_OF_TRAINING && strstr(reading->text, "train_runtime")))
        fields.loss_name = LOSS_NONE;
    /* The Trainer's rates are of all the time so far. */
    if (strstr(reading->text, "train_runtime"))
        fields.rate_name = RATE_NONE;
    /* The Trainer leaves NaN losses out of its mean, which is then 0. */
    if (fields.loss_name && fields.loss == 0 && reading->has_bad_gradient)
        fields.loss = NAN;
    if (fields.step_seconds == 0 && reading->has_data_time && !reading->is_evaluation)
        fields.step_seconds = reading->bare_time;
    if (fields.step_seconds > 0 && reading->batch > 0 && fields.rate_name < RATE_OF_SAMPLES) {
        fields.rate_name = RATE_OF_SAMPLES;
        fields.rate = reading->batch / fields.step_seconds;
        fields.unit = "samples/s";
    }
    if (!reading->has_own_time_left && (fields.counts_epochs || fields.step_name <= STEP_BATCH))
        fields.seconds_left = 0;
    return reading->is_evaluation && !fields.loss_name && !fields.rate_name &&
                   fields.step_seconds == 0
               ? (struct fields){0}
               : fields;
}

struct fields fields_read(const char *text)
{
    struct reading reading = {.text = text};
    struct field field;
    for (const char *at = text; field_scan_next(text, &at, &field);) {
        /* "Validation step 3" makes the whole line an evaluation's. "val_loss" concerns one number
         * only. */
        bool is_heading = !reading.fields.loss_name && field.name.has_evaluation_word &&
                          !is_among(&field.name, 0, WORDS("loss"));
        reading.is_evaluation = reading.is_evaluation || is_heading ||
                                (field.name.has_evaluation_heading && !reading.fields.loss_name);
        take_step(&reading, &field);
        take_loss(&reading, &field);
        take_rate(&reading, &field);
        take_step_time(&reading, &field);
        take_context(&reading, &field);
    }
    return conclude(&reading);
}

bool fields_may_have_step(const char *text)
{
    return regex_matches(
        "(?i)(?:step|update|batch|batche|it|itr|iter|iteration)s?\\W*+\\d|\\[ *+\\d++ *+/", text);
}
