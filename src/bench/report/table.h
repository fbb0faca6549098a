/* A study as a table for people. */
#pragma once

#include "base/buffer.h"
#include "bench/report/study.h"

void table_add_text(const struct study *study, struct buffer *out);
void table_add_markdown(const struct study *study, struct buffer *out);
/* Only the table, for a page. */
void table_add_html(const struct study *study, struct buffer *out);
