/* Adds lines to authorized_keys or known_hosts so that exactly they can be taken out again. Each
 * ends in a mark with a host's label. What is there already is never rewritten to add to it. */
#pragma once

#include "base/error.h"
#include "base/strv.h"

#define LEDGER_MARK "rankrun-trust"

/* Skips the lines that the file has. Returns how many it added, or -1 with the error set. */
int ledger_add(const char *path, const struct strv *lines, struct error *err);
/* Removes the lines of the hosts that these labels or addresses name, or with NULL of all.
 * Returns how many, or -1. */
int ledger_remove(const char *path, const struct strv *names, struct error *err);
bool ledger_has_lines(const char *path);
