/* All that one run's logs say of its speed. It takes lines, and does no I/O. */
#pragma once

#include "bench/logs/pattern.h"
#include "metrics/records.h"

struct sample {
    double value;
    double time; /* of day, in seconds; or NAN */
    uint64_t step;
    uint32_t rank;
    float seconds; /* its weight in a mean; 0 where all weigh the same */
};

/* How the passes of a bar without a title alternate with lines that show a training loss. */
struct passes {
    uint64_t count;
    uint64_t losses;    /* since the latest pass began */
    uint64_t bar_count; /* at the latest redrawing */
    bool is_irregular;
};

/* The samples of one format, and one bar or key. Until redrawings_sample is called, tqdm's samples
 * have the bar's count as their step and the bar's clock as their time. */
struct series {
    struct parsed_line latest;
    uint64_t latest_line;
    double seconds;
    enum evidence evidence; /* the strongest so far */
    struct passes passes;   /* of the rank that drew the bar first */
    struct sample *samples;
    size_t count;
};

struct log_samples {
    /* Filled in first: */
    struct pattern *pattern; /* or NULL */
    bool wants_times;
    /* For each log in turn: */
    uint32_t rank; /* whose log it is, or NO_RANK to go by the lines' labels */
    bool is_whole; /* the program is known to have finished */

    struct series *series;
    size_t series_count;
    size_t latest_series;
    struct mlperf mlperf;
    uint64_t global_batch;
    uint64_t epochs_begun; /* Keras's "Epoch 1/3" lines that no bar has followed yet */
    uint64_t epoch;        /* the number in the last such line, or 0 */
    uint64_t sample_count; /* of its "Train on 50000 samples" */
    bool has_evaluated;    /* by the Hugging Face Trainer's records */
    bool is_forward_only;  /* by tf_cnn_benchmarks' "Mode:" */
    uint64_t loss_line;    /* the last with a training loss */
    uint64_t line_count;
    uint64_t crash_line; /* the last that tells of one */
    const char *crash;
    uint64_t excused_line; /* follows "Exception ignored", so its traceback is no crash */
    bool has_weak_labels;
    uint64_t lines_of_rank_0;
    bool has_failed;
    struct error *err;
};

/* A splitter's callback. `context` is the struct log_samples. */
void log_samples_take(void *context, const struct line *given);
/* Whether the bar is drawn again and again, and one line with a training loss follows each pass. */
bool log_samples_ends_in_losses(const struct series *series);
/* Whether `a` took longer, or else has more samples. */
bool log_samples_is_longer(const struct series *a, const struct series *b);
/* The longest series of that format, or NULL. */
struct series *log_samples_find(const struct log_samples *log_samples, enum format_id format);
void log_samples_free(struct log_samples *log_samples);
