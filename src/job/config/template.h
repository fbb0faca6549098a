/* A text with ${...} in it, and the splitting of a command into such words. */
#pragma once

#include "base/strv.h"
#include "job/config/formula.h"

/* Returns as formula_evaluate does. With `for_shell`, values are quoted so that the shell runs no
 * part of them. */
int template_expand(const char *text, bool for_shell, struct formula_scope scope, char **result,
                    struct error *err);
bool template_has_formula(const char *text);
/* Splits at white space, with a shell's quotes and backslashes. A formula is never split. */
int template_split(const char *text, struct strv *words, struct error *err);
