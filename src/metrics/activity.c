#include "metrics/activity.h"

#include "base/env.h"
#include "base/text.h"
#include "metrics/scan.h"

#include <ctype.h>

static const char *const evaluations[] = {"val",    "vali",    "valid*", "eval*", "test",
                                          "tests",  "testing", "dev",    "pred",  "predict*",
                                          "infer*", "sanity",  "warmup", "warm",  NULL};

bool activity_next_word(const char **at, const char *end, struct word *word)
{
    while (*at < end && !isalpha((unsigned char)**at))
        ++*at;
    size_t length = 0;
    for (; *at < end && isalpha((unsigned char)**at); ++*at)
        if (length < LONGEST_WORD)
            word->text[length++] = (char)tolower((unsigned char)**at);
    word->text[length] = '\0';
    return length > 0;
}

/* No list of other activities is complete, but most are named by a word that ends in "ing". */
static bool names_other_activity(const char *word)
{
    static const char *const others[] = {
        "map",    "filter", "load",     "download", "upload", "fetch",   "generat*",  "tokeniz*",
        "save",   "scan",   "extract*", "prep*",    "cache",  "dataset", "datasets",  "split",
        "shard*", "file*",  "rollout*", "compile",  "encode", "decode",  "calibrat*", NULL};
    static const char *const harmless[] = {"training",  "pretraining", "finetuning",
                                           "tuning",    "learning",    "running",
                                           "remaining", "fitting",     NULL};
    return env_name_matches(word, evaluations) || env_name_matches(word, others) ||
           (text_ends_with(word, "ing") && !text_is_among(word, harmless));
}

/* YOLO's titles have no words: "  3/100  2.59G  0.031 ...", the epoch and the memory. */
static bool is_yolos(const char *at)
{
    uint64_t whole = 0;
    double memory = 0;
    at += strspn(at, " ");
    if (!scan_whole(&at, &whole) || !scan_text(&at, "/") || !scan_whole(&at, &whole))
        return false;
    at += strspn(at, " ");
    return scan_number(&at, &memory) && scan_text(&at, "G ");
}

/* "Epoch: 3" is the title of one epoch's bar. In "Epoch:  3%|", the number is the bar's own. */
static bool is_numbered(const char *at, const char *end)
{
    at += strspn(at, " :=#[(_");
    size_t digits = strspn(at, "0123456789");
    return digits && at + digits < end && at[digits] != '%' && at[digits] != 'i';
}

enum evidence activity_of_title(const char *title, size_t length)
{
    static const char *const trainings[] = {"train", "training", "pretrain*", "finetun*",   "step",
                                            "steps", "iter",     "iteration", "iterations", NULL};
    enum evidence evidence = is_yolos(title) ? EVIDENCE_TITLE : EVIDENCE_NONE;
    struct word word;
    for (const char *at = title; activity_next_word(&at, title + length, &word);) {
        if (names_other_activity(word.text))
            return EVIDENCE_AGAINST;
        /* What follows the loss is a list of metrics, which may hold the evaluation's too. */
        if (text_equal(word.text, "loss"))
            return evidence == EVIDENCE_TITLE ? evidence : EVIDENCE_LOSS;
        if (text_starts_with(word.text, "epoch"))
            evidence = is_numbered(at, title + length) ? EVIDENCE_TITLE
                       : evidence                      ? evidence
                                                       : EVIDENCE_COUNTS_EPOCHS;
        else if (env_name_matches(word.text, trainings))
            evidence = EVIDENCE_TITLE;
    }
    return evidence;
}

bool activity_shows_training_loss(const char *text)
{
    const char *loss = strcasestr(text, "loss");
    return loss && !isalpha((unsigned char)loss[strlen("loss")]) &&
           !activity_names_evaluation(text, (size_t)(loss - text));
}

static bool has_word(const char *text, size_t length, const char *const *patterns)
{
    struct word word;
    for (const char *at = text; activity_next_word(&at, text + length, &word);)
        if (env_name_matches(word.text, patterns))
            return true;
    return false;
}

bool activity_names_evaluation(const char *text, size_t length)
{
    return has_word(text, length, evaluations);
}

bool activity_of_key_is_other(const char *key)
{
    static const char *const others[] = {
        "gen",      "generat*", "decod*", "prefill", "prompt",   "rollout*", "load*",
        "data*",    "read*",    "write*", "io",      "download", "upload",   "prep*",
        "tokeniz*", "byte*",    "kb",     "mb",      "gb",       "mib",      "gib",
        "time",     "latency",  "ms",     "node",    "host",     "request*", "max",
        "min",      "peak",     "std",    "target",  NULL};
    return has_word(key, strlen(key), evaluations) || has_word(key, strlen(key), others) ||
           strcasestr(key, "flop");
}
