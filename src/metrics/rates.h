/* Recognises the lines in which benchmarks print so many per second. */
#pragma once

#include "metrics/formats.h"
#include "metrics/lines.h"

/* `slash` is that of a "/sec" in the line. */
bool rates_recognise(const struct line *line, const char *slash, struct parsed_line *parsed);
