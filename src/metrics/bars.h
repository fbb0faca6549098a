/* Recognises the progress bars of Keras, tqdm and Rich. Rich's bars get FORMAT_TQDM. */
#pragma once

#include "metrics/formats.h"
#include "metrics/lines.h"

/* Whether `slash`, which points into the line, is part of a bar. If so, fills in `parsed`. */
bool bars_recognise(const struct line *line, const char *slash, struct parsed_line *parsed);
bool bars_find_tqdm(const struct line *line, struct parsed_line *parsed);
