/* Tells by its words whether a bar or a key is about training. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* What shows that a bar is the training's. A later value is stronger evidence. */
enum evidence {
    EVIDENCE_AGAINST = -1,
    EVIDENCE_NONE,
    EVIDENCE_COUNTS_EPOCHS, /* a bar of the epoch's steps would be more exact */
    EVIDENCE_LOSS,          /* which evaluation may show too */
    EVIDENCE_TITLE,
};

enum { LONGEST_WORD = 31 };

struct word {
    char text[LONGEST_WORD + 1];
};

/* Takes the next run of letters, in lower case. */
bool activity_next_word(const char **at, const char *end, struct word *word);

enum evidence activity_of_title(const char *title, size_t length);
/* Whether the text has a loss that is not the evaluation's. */
bool activity_shows_training_loss(const char *text);
/* Whether a word names evaluation, prediction or warming up. */
bool activity_names_evaluation(const char *text, size_t length);
/* Whether a key names the rate of something else, such as generation or reading. */
bool activity_of_key_is_other(const char *key);
