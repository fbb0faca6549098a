/* Appends a text on one line, escaped for a terminal or a file format. */
#pragma once

#include "base/buffer.h"

void markup_add_plain(struct buffer *out, const char *text);
/* For HTML and SVG, also within an attribute. */
void markup_add_xml(struct buffer *out, const char *text);
void markup_add_markdown(struct buffer *out, const char *text);
/* One field. What a spreadsheet would take for a formula gets an apostrophe first. */
void markup_add_csv(struct buffer *out, const char *text);

/* Of UTF-8, in characters. */
size_t markup_width(const char *text);
