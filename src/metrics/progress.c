#include "metrics/progress.h"

#include "base/text.h"
#include "metrics/bars.h"
#include "metrics/scan.h"

#include <math.h>
#include <stdio.h>

#define SHORTEST_MEASURING (SECOND / 2)
#define MARK_INTERVAL (30 * SECOND)

bool progress_has_bad_loss(const struct progress *progress)
{
    return progress->has_loss && !isfinite(progress->loss);
}

static int weigh(const struct progress *progress)
{
    /* Under pipelining, torchtitan prints a loss of -1 on the stages that have none. */
    bool has_loss = progress->has_loss && progress->loss != -1;
    return (2 * has_loss) + progress->has_step;
}

bool rank_progress_leads(const struct rank_progress *own, const struct rank_progress *leader)
{
    int lead = weigh(&own->progress) - weigh(&leader->progress);
    return own->rank == leader->rank || lead > 0 || (lead == 0 && own->rank < leader->rank);
}

static void set_rate(struct progress_reader *reader, double rate, const char *unit,
                     const char *ending)
{
    reader->progress.rate = rate;
    snprintf(reader->progress.unit, sizeof reader->progress.unit, "%s%s", unit, ending);
}

/* By our own clock, so that evaluations and checkpoints count. Returns 0 if it is too early. */
static double measure_steps_per_second(struct progress_reader *reader, uint64_t step, millis now)
{
    struct timed_step *marks = reader->marks;
    /* Lines that are read together have the time of the last. */
    if (!reader->has_marks || step < reader->progress.step || now == marks[0].time)
        marks[0] = marks[1] = (struct timed_step){now, step};
    reader->has_marks = true;
    if (now - marks[1].time >= MARK_INTERVAL) {
        marks[0] = marks[1];
        marks[1] = (struct timed_step){now, step};
    }
    millis span = now - marks[0].time;
    return span < SHORTEST_MEASURING ? 0 : (double)(step - marks[0].step) * SECOND / (double)span;
}

static void set_step(struct progress_reader *reader, uint64_t step, uint64_t last_step, millis now)
{
    struct progress *progress = &reader->progress;
    if (progress->has_step && step == progress->step)
        return;
    reader->counts_epochs = reader->counts_epochs || (progress->has_step && step < progress->step);
    double measured = measure_steps_per_second(reader, step, now);
    double speed = measured > 0 ? measured : reader->printed_steps_per_second;
    progress->has_step = true;
    progress->step = step;
    progress->last_step = last_step ? last_step : progress->last_step;
    if (reader->counts_epochs || progress->last_step < step)
        progress->last_step = 0;
    progress->seconds_left =
        progress->last_step && speed > 0 ? (double)(progress->last_step - step) / speed : 0;
    if (measured > 0 && !reader->rate_name && reader->printed_steps_per_second == 0)
        set_rate(reader, measured, "steps/s", "");
}

static bool is_same_bar(const struct parsed_line *a, const struct parsed_line *b)
{
    return a->bar_length == b->bar_length && text_equal(a->title, b->title) &&
           text_equal(a->tag, b->tag);
}

/* A bar without a title is the training's once a loss is printed while that bar advances. */
static bool is_training_bar(struct progress_reader *reader, struct parsed_line *bar)
{
    if (bar->evidence == EVIDENCE_AGAINST || bar->evidence == EVIDENCE_COUNTS_EPOCHS)
        return false;
    if (!*bar->title && bar->bar_length && bar->bar_length == reader->training_bar_length)
        bar->evidence = EVIDENCE_TITLE;
    if (bar->evidence == EVIDENCE_TITLE)
        return true;
    if (reader->bar.evidence) {
        bar->evidence = reader->bar.evidence;
        return is_same_bar(bar, &reader->bar);
    }
    bool goes_on = is_same_bar(bar, &reader->other_bar);
    if (goes_on && reader->has_loss_within_other_bar &&
        bar->bar_count > reader->other_bar.bar_count)
        bar->evidence = EVIDENCE_LOSS;
    reader->has_loss_within_other_bar = reader->has_loss_within_other_bar && goes_on;
    reader->other_bar = *bar;
    return bar->evidence == EVIDENCE_LOSS;
}

static void take_bar(struct progress_reader *reader, const struct parsed_line *bar, millis now)
{
    reader->bar = *bar;
    reader->counts_epochs = reader->counts_epochs || strstr(bar->title, "epoch");
    if (reader->step_name > STEP_UNNAMED)
        return;
    reader->printed_steps_per_second = isfinite(bar->value) ? bar->value : 0;
    if (bar->bar_count || bar->bar_length)
        set_step(reader, bar->bar_count, bar->bar_length, now);
    if (!reader->rate_name && isfinite(bar->value))
        set_rate(reader, bar->value, bar->tag, "/s");
}

static bool take_loss(struct progress_reader *reader, const struct fields *fields, bool is_sure)
{
    if (!fields->loss_name || fields->loss_name < reader->loss_name)
        return false;
    struct fields *doubtful = &reader->doubtful;
    bool is_borne_out =
        fields->loss_name == reader->loss_name ||
        (fields->loss_name == doubtful->loss_name && fields->loss != doubtful->loss) ||
        (isnan(fields->loss) && fields->loss_name >= LOSS_OF_TRAINING);
    doubtful->loss_name = fields->loss_name;
    doubtful->loss = fields->loss;
    if (!is_sure && !is_borne_out)
        return false;
    reader->loss_name = fields->loss_name;
    reader->progress.has_loss = true;
    reader->progress.loss = fields->loss;
    reader->has_loss_within_other_bar = reader->other_bar.is_unfinished;
    return true;
}

static bool take_rate(struct progress_reader *reader, const struct fields *fields)
{
    if (fields->step_seconds > 0)
        reader->printed_steps_per_second = 1 / fields->step_seconds;
    if (fields->rate_name > RATE_AVERAGE && fields->rate_name >= reader->rate_name) {
        reader->rate_name = fields->rate_name;
        set_rate(reader, fields->rate, fields->unit, fields->is_per_rank ? "/device" : "");
        return true;
    }
    if (fields->step_seconds > 0 && reader->rate_name <= RATE_OF_STEPS) {
        reader->rate_name = RATE_OF_STEPS;
        set_rate(reader, reader->printed_steps_per_second, "steps/s", "");
    }
    return fields->step_seconds > 0;
}

/* A step beside a loss or a rate is the training's. A line of settings may have a step and a
 * learning rate too, so any other step counts only once it has advanced. */
static bool is_training_step(struct progress_reader *reader, const struct fields *fields,
                             const struct line *line)
{
    enum { LONGEST_BARE_LINE = sizeof "iteration: 1000000/1000000" };
    struct fields *doubtful = &reader->doubtful;
    if (!fields->step_name)
        return false;
    if (fields->loss_name > LOSS_OF_PART ||
        (fields->step_name > STEP_UNNAMED && (fields->rate_name || fields->step_seconds > 0)))
        return true;
    bool ends_in_word = line->text[line->length - 1] > '9'; /* and not in a figure or a stop */
    bool is_bare =
        line->length < LONGEST_BARE_LINE && !ends_in_word && fields->step_name >= STEP_ITERATION;
    if (!is_bare && !fields->loss_name && !(fields->has_schedule && fields->step_name > STEP_BATCH))
        return false;
    bool has_advanced = fields->step_name == doubtful->step_name && fields->step > doubtful->step;
    doubtful->step_name = fields->step_name;
    doubtful->step = fields->step;
    return has_advanced;
}

static bool take_fields(struct progress_reader *reader, const struct line *line, millis now)
{
    struct fields fields = fields_read(line->text);
    bool has_step = is_training_step(reader, &fields, line);
    bool is_sure =
        has_step || (fields.loss_name > LOSS_OF_PART &&
                     (fields.has_schedule || (reader->progress.has_step && !reader->loss_name)));
    bool has_loss = take_loss(reader, &fields, is_sure);
    bool has_begun = has_step || reader->progress.has_step || reader->progress.has_loss;
    bool has_rate = has_begun && take_rate(reader, &fields);
    reader->counts_epochs =
        reader->counts_epochs || (fields.counts_epochs && (has_step || !reader->progress.has_step));
    /* nanoGPT says "step" for an evaluation and "iter" for a step, so the loss decides too. */
    bool is_counted = has_step && (fields.step_name >= reader->step_name || has_loss) &&
                      (fields.step_name > STEP_UNNAMED || !reader->bar.evidence);
    if (is_counted) {
        reader->step_name = fields.step_name;
        set_step(reader, fields.step, fields.step_name > STEP_BATCH ? fields.last_step : 0, now);
    }
    if (has_step && fields.seconds_left > 0)
        reader->progress.seconds_left = fields.seconds_left;
    return is_counted || has_loss || has_rate;
}

/* YOLO's bars begin with "3/100", and torchtune's with "1|52|". An untitled bar begins with a
 * percentage instead. */
static bool begins_with_epoch(const struct line *line)
{
    const char *at = line->text + strspn(line->text, " ");
    return scan_whole(&at, &(uint64_t){0}) && (*at == '/' || *at == '|');
}

bool progress_reader_take(struct progress_reader *reader, const struct line *line, millis now)
{
    struct parsed_line bar = {.step = NO_STEP};
    if (!bars_find_tqdm(line, &bar))
        return line->length && !strstr(line->text, "<?, ?") && take_fields(reader, line, now);
    if (!is_training_bar(reader, &bar))
        return false;
    struct fields fields = fields_read(line->text);
    take_loss(reader, &fields, true);
    reader->counts_epochs =
        reader->counts_epochs || fields.counts_epochs || begins_with_epoch(line);
    take_bar(reader, &bar, now);
    return true;
}
