/* How rankrun's own words look. */
#pragma once

#include <stdbool.h>

enum tone {
    TONE_DETAIL, /* only with -v */
    TONE_NEWS,   /* not with -q, like a warning */
    TONE_WARNING,
    TONE_ERROR,
};

/* "rankrun: warning: text\n". Whatever the text quotes cannot steer a terminal. The caller frees
 * it. */
char *note_format(enum tone tone, const char *text, bool has_colour);
/* Straight to stderr, for when no run is under way. */
void note_print(enum tone tone, const char *text);

bool fd_is_capable_terminal(int fd);
bool fd_wants_colour(int fd);
