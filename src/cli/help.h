/* The parts of the help that the manual page has too. */
#pragma once

#include "base/buffer.h"

extern const char help_introduction[];
extern const char help_closing[];

/* Each group's name stands between `before` and `after`. */
void help_add_options(struct buffer *page, const char *before, const char *after,
                      void (*add_entry)(struct buffer *page, const char *term, const char *text));
