/* The layout of help. */
#pragma once

#include "base/buffer.h"

/* How the parts of a page are written: for a terminal, or for man. */
struct page_format {
    void (*add_heading)(struct buffer *page, const char *title);
    void (*add_paragraph)(struct buffer *page, const char *text);
    void (*add_example)(struct buffer *page, const char *purpose, const char *line);
    void (*add_entry)(struct buffer *page, const char *term, const char *text);
};

extern const struct page_format page_for_terminal;

/* A term, and its text wrapped in a column beside it. */
void page_add_entry(struct buffer *page, const char *term, const char *text);
