/* A study as one page, which needs no script and no other file. */
#pragma once

#include "base/buffer.h"
#include "bench/report/study.h"

void html_add_page(const struct study *study, struct buffer *out);
