/* Searches with PCRE2 patterns, on the main thread.
 *
 * A pattern of rankrun's own must be a string literal, because compiled patterns are cached by the
 * pattern's address. */
#pragma once

#include "base/error.h"

#include <stdbool.h>
#include <stddef.h>

struct regex_match {
    size_t end;        /* of the whole match */
    const char *group; /* the first group, or without one the whole match */
    size_t length;
};

/* Searches from match->end on. A zeroed match finds the first match, and each further call finds
 * the next. */
bool regex_next(const char *pattern, const char *text, struct regex_match *match);
bool regex_matches(const char *pattern, const char *text);
/* The first match's group, or NULL. The caller frees it. */
char *regex_capture(const char *pattern, const char *text);
/* What follows the first match, or all of the text if there is none. */
const char *regex_skip(const char *pattern, const char *text);

/* A pattern that the user has written. */
struct user_regex;

/* Returns NULL with the error set, which names the character and the cause. */
struct user_regex *user_regex_compile(const char *pattern, struct error *err);
void user_regex_destroy(struct user_regex *regex);
enum regex_result {
    REGEX_NO_MATCH,
    REGEX_MATCH,
    REGEX_TOO_HARD, /* for this text, which has met one of PCRE2's limits */
    REGEX_TOO_SLOW, /* over all texts so far, so the search is given up for good */
};
enum regex_result user_regex_find(struct user_regex *regex, const char *text, size_t length);
/* Where a group of the last match starts and ends; or NULL. Group 0 is the whole match. */
const size_t *user_regex_span(const struct user_regex *regex, size_t group);
/* The group with that name, or else the first; 0 if there is no group. */
size_t user_regex_find_group(const struct user_regex *regex, const char *name);
