/* The regular expression of --metric. */
#pragma once

#include "base/error.h"
#include "metrics/lines.h"

struct pattern;

/* Returns NULL with the error set. */
struct pattern *pattern_create(const char *expression, struct error *err);
void pattern_destroy(struct pattern *pattern);

/* Returns 1 with the value, 0 if the line has none, or -1. What is no number becomes NAN. */
int pattern_match(struct pattern *pattern, const struct line *line, double *value,
                  struct error *err);
/* Why the values so far cannot be trusted, with a remedy; or NULL. */
const char *pattern_doubt(const struct pattern *pattern);
