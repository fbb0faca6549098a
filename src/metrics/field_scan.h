/* Cuts a line into numbers, each with the words that name it and its unit. */
#pragma once

#include "metrics/activity.h"

#include <stdint.h>

enum { KEPT_WORDS = 8, LONGEST_JOINED = 63 };

/* In lower case. CamelCase counts as several words. */
struct name {
    struct word words[KEPT_WORDS]; /* a ring of the last words */
    size_t count;
    size_t joined_count;             /* how many of the last words are joined, as in train_loss */
    char joined[LONGEST_JOINED + 1]; /* those words, between spaces */
    bool has_per;                    /* the word "per", or a slash */
    bool has_evaluation_word;
    bool has_evaluation_heading; /* such a word stands before the name, as in "Test: loss" */
};

struct field {
    struct name name;
    const char *start;  /* of the number */
    const char *suffix; /* what follows the number */
    double value;
    bool is_whole;
    uint64_t total;        /* as in 10/500; or 0 */
    bool is_bracketed;     /* it follows a bracket, or begins the line */
    struct name unit;      /* of a rate, as in "900 tok/s"; else it has no words */
    const char *time_unit; /* "ms", "s" or NULL */
};

/* Advances `at` past the next number. Returns false at the line's end. */
bool field_scan_next(const char *line, const char **at, struct field *field);
/* Returns a word, counted back from the last word, which is 0. Returns "" if there is none. */
const char *name_word(const struct name *name, size_t back);
