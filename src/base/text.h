/* Reading and writing the small pieces of text that people type and read. */
#pragma once

#include "base/buffer.h"
#include "base/strv.h"

#include <stdint.h>

bool text_equal(const char *a, const char *b);
bool text_starts_with(const char *text, const char *prefix);
bool text_ends_with(const char *text, const char *suffix);
/* Whether the text equals one of `words`, which ends with NULL. */
bool text_is_among(const char *text, const char *const *words);
/* Whether the first `length` letters of `word` are one of the names, which spaces separate. */
bool text_lists_word(const char *names, const char *word, size_t length);
/* Whether the text holds any of `needles`, which ends with NULL. */
bool text_holds_any(const char *text, const char *const *needles);
NEVER_NULL char *text_trimmed(const char *text);
const char *text_plural(size_t count);

struct size_text {
    char text[24];
};

/* As in "512 B" and "1.5 GB". */
struct size_text text_size(uint64_t bytes);
/* As in 4096, 500M or 1.5GB. K, M, G and T count in 1024s, as in Slurm; kB and MB in 1000s. */
bool text_to_size(const char *text, uint64_t *bytes);

/* Decimal digits only: no sign, space or suffix. */
bool text_to_number(const char *text, uint32_t low, uint32_t high, uint32_t *number);

/* true, yes, on or 1, and their opposites, in any case. */
bool text_to_truth(const char *text, bool *truth);

/* Finds the word that the user most likely meant. Zero the structure, set `typed`, and offer every
 * candidate. */
struct suggestion {
    const char *typed;
    const char *best; /* NULL while nothing is near */
    size_t distance;
};
void suggestion_offer(struct suggestion *suggestion, const char *candidate);
/* The best candidate, if the typed word is its beginning or is one typo away; else NULL. A long
 * word may have two typos. Use this stricter test where the word may be right for another
 * program. */
const char *suggestion_if_close(const struct suggestion *suggestion);

/* Appends a word that a POSIX shell reads back unchanged. */
void text_add_quoted(struct buffer *out, const char *word);
NEVER_NULL char *text_command_line(const struct strv *words);
/* Appends valid UTF-8 that cannot steer a terminal: other bytes become \xNN. */
void text_add_printable(struct buffer *out, const char *bytes, size_t length);
/* Appends valid UTF-8, with control characters kept: other bytes become \xNN. */
void text_add_utf8(struct buffer *out, const char *text);
/* Adds the lines of a file, trimmed. Lines may end with LF, CRLF or CR. */
void text_add_saved_lines(const char *text, struct strv *lines);
/* Adds the last non-blank lines as a terminal would have left them: redrawn text and colour
 * codes are gone. */
void text_last_lines(const struct buffer *bytes, size_t most, struct strv *lines);
/* The same as one text. The caller frees it. */
NEVER_NULL char *text_ending(const struct buffer *bytes, size_t most);
/* Puts `indent` after each line break. */
void text_add_indented(struct buffer *out, const char *text, const char *indent);
/* Writes ascending numbers as 0-3,7, cut short when there are many pieces. */
void text_add_ranges(struct buffer *out, const uint32_t *numbers, size_t count);
/* The same after the word, as in "rank 2" and "ranks 0-1,3". */
void text_add_ranks(struct buffer *out, const uint32_t *ranks, size_t count);
