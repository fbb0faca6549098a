/* Recognises the lines in which benchmarks print a rate. */
#pragma once

#include "metrics/formats.h"
#include "metrics/lines.h"

/* `slash` points to a "/sec" in the line. */
bool rates_recognise(const struct line *line, const char *slash, struct parsed_line *parsed);
