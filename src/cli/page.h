/* The layout of help. */
#pragma once

#include "base/buffer.h"

/* A term, and its text wrapped in a column beside it. */
void page_add_entry(struct buffer *page, const char *term, const char *text);
