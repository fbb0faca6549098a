/* Recognises the progress bars of Keras, tqdm and Rich. Those of Rich count as tqdm's. */
#pragma once

#include "metrics/formats.h"
#include "metrics/lines.h"

/* Whether that slash of the line is a bar's. */
bool bars_recognise(const struct line *line, const char *slash, struct parsed_line *parsed);
bool bars_find_tqdm(const struct line *line, struct parsed_line *parsed);
