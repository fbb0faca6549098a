/* A study for programs and spreadsheets. */
#pragma once

#include "base/buffer.h"
#include "bench/report/study.h"

void data_add_json(const struct study *study, struct buffer *out);
void data_add_csv(const struct study *study, struct buffer *out);
