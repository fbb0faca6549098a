/* A report as one page, which needs no script and no other file. */
#pragma once

#include "base/buffer.h"
#include "bench/report/report_data.h"

void html_add_page(const struct report_data *data, struct buffer *out);

/* The parts of that page, for other pages. The title is not escaped. */
void html_begin_page(const char *title, struct buffer *out);
void html_add_element(struct buffer *out, const char *tag, const char *text);
void html_add_table(const struct report_data *data, struct buffer *out);
void html_end_page(struct buffer *out);
