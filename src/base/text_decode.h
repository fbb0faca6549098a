/* Turns a text as an editor or a shell has saved it into UTF-8. */
#pragma once

#include "base/buffer.h"

#include <stdbool.h>

/* For a text that comes in pieces. It starts zeroed. */
struct text_decoding {
    bool has_begun;
    const char *encoding; /* NULL for UTF-8 */
    char unfinished[4];   /* the start of a character that the next piece ends */
    size_t unfinished_length;
};

/* Recognises UTF-16 by its byte order mark. Drops all such marks, also those in the middle of files
 * that were concatenated. `decoding` is NULL for a text that comes whole. */
void text_decode(struct buffer *text, struct text_decoding *decoding);
