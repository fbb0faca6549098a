/* Numbers as programs write them for people: 6,401 and 1.2k and 12,5. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

enum numeral_form {
    NUMERAL_PLAIN,
    NUMERAL_COMMA_THOUSANDS,    /* 6,401 */
    NUMERAL_POINT_OR_THOUSANDS, /* 6.401, which is 6401 where a comma is the decimal mark */
    NUMERAL_DECIMAL_COMMA,      /* 12,5 and 6.401,5 */
};

struct numeral {
    double value; /* NAN if the text is no number */
    enum numeral_form form;
};

/* Where the number that `at` stands in begins, and where it ends. A comma counts as part of a
 * number only `with_commas`. The end is past an exponent, but before a k. */
const char *numeral_start(const char *line, const char *at, bool with_commas);
const char *numeral_end(const char *at, bool with_commas);
/* What a k, M or G at `at` stands for; 1 if there is none, or if the letter begins another word. */
double numeral_multiplier(const char *at);

/* Reads all of the text. Spaces may surround the number, and a full stop may end the sentence. */
struct numeral numeral_read(const char *text, size_t length);
