#include "metrics/rates.h"

#include "metrics/scan.h"

/* "total images/sec: 7197.02", and "10	images/sec: 22.3 +/- 0.1 (jitter = 0.2)" */
static bool read_tf_cnn(const struct line *line, const char *before, const char *after,
                        struct parsed_line *parsed)
{
    if (!scan_text(&after, ": ") || !scan_number(&after, &parsed->value))
        return false;
    if (scan_text_back(line->text, &before, "total ")) {
        parsed->format = FORMAT_TF_CNN_TOTAL;
        return *after ? *after == ' ' || *after == '\t' : !line->may_be_cut;
    }
    while (before > line->text && (before[-1] == '\t' || before[-1] == ' '))
        before--;
    parsed->format = FORMAT_TF_CNN_STEP;
    return scan_text(&after, " +/- ") && scan_whole_back(line->text, &before, &parsed->step);
}

/* "Total img/sec on 8 GPU(s): 2400.1 +-20.4", and "Iter #3: 301.2 img/sec per GPU" */
static bool read_horovod(const struct line *line, const char *before, const char *after,
                         struct parsed_line *parsed)
{
    if (scan_text(&after, " per ")) {
        parsed->format = FORMAT_HOROVOD_STEP;
        return scan_number_back(line->text, &before, &parsed->value) &&
               scan_text_back(line->text, &before, ": ") &&
               scan_whole_back(line->text, &before, &parsed->step) &&
               scan_text_back(line->text, &before, "#");
    }
    uint64_t size = 0;
    if (!scan_text_back(line->text, &before, "Total") || !scan_text(&after, " on ") ||
        !scan_whole(&after, &size) || !(after = strchr(after, ':')))
        return false;
    parsed->format = FORMAT_HOROVOD_TOTAL;
    parsed->size = size < MOST_LABELLED_RANKS ? (uint32_t)size : 0;
    return scan_text(&after, ": ") && scan_number(&after, &parsed->value) &&
           scan_text(&after, " +-");
}

/* "Epoch[0] Batch [0-20]	Speed: 15680.13 samples/sec", and GluonCV's "Batch [49]" */
static bool read_mxnet(const struct line *line, const char *before, struct parsed_line *parsed)
{
    const char *text = line->text;
    if (!scan_number_back(text, &before, &parsed->value) ||
        !scan_text_back(text, &before, "Speed: "))
        return false;
    while (before > text && (before[-1] == '\t' || before[-1] == ' '))
        before--;
    uint64_t batch = 0;
    uint64_t epoch = 0;
    if (!scan_text_back(text, &before, "]") || !scan_whole_back(text, &before, &batch))
        return false;
    if (scan_text_back(text, &before, "-"))
        scan_whole_back(text, &before, &(uint64_t){0});
    bool is_numbered =
        (scan_text_back(text, &before, "] Batch [") || scan_text_back(text, &before, "] Batch[")) &&
        scan_whole_back(text, &before, &epoch);
    parsed->format = FORMAT_MXNET;
    parsed->step = (epoch << EPOCH_SHIFT) + batch;
    return is_numbered;
}

/* "TimeHistory: 39.13 seconds, 327.08 examples/second between steps 100 and 200" */
static bool read_time_history(const struct line *line, const char *before, const char *after,
                              struct parsed_line *parsed)
{
    parsed->format = FORMAT_TIME_HISTORY;
    return scan_text(&after, "ond between steps ") && scan_whole(&after, &parsed->step) &&
           scan_text(&after, " and ") && scan_whole(&after, &parsed->step) &&
           (*after || !line->may_be_cut) && scan_number_back(line->text, &before, &parsed->value) &&
           scan_text_back(line->text, &before, ", ");
}

bool rates_recognise(const struct line *line, const char *slash, struct parsed_line *parsed)
{
    const char *before = slash;
    const char *after = slash + strlen("/sec");
    if (scan_text_back(line->text, &before, " samples"))
        return read_mxnet(line, before, parsed);
    if (scan_text_back(line->text, &before, " examples"))
        return read_time_history(line, before, after, parsed);
    if (scan_text_back(line->text, &before, "images"))
        return read_tf_cnn(line, before, after, parsed);
    return scan_text_back(line->text, &before, " img") && read_horovod(line, before, after, parsed);
}
