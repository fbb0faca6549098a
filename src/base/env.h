/* An environment is a list of NAME=VALUE entries. Where a function takes a name, a whole entry
 * will do too. */
#pragma once

#include "base/strv.h"

size_t env_name_length(const char *entry);
/* Borrowed; NULL when unset. */
const char *env_get(const struct strv *env, const char *name);
/* Likewise, but "" when unset. */
const char *env_text(const struct strv *env, const char *name);
/* The value as a number; 0 when unset. */
double env_number(const struct strv *env, const char *name);
/* Adds the values of every entry of that name. */
void env_list(const struct strv *env, const char *name, struct strv *values);
void env_put(struct strv *env, const char *entry);
void env_put_all(struct strv *env, const struct strv *entries);
void env_set(struct strv *env, const char *name, const char *value);
void env_unset(struct strv *env, const char *name);
/* Puts `directory` first in a colon-separated variable. */
void env_prepend(struct strv *env, const char *name, const char *directory);
/* Adds to `selected` those of `names` that are set. */
void env_select(const struct strv *env, const struct strv *names, struct strv *selected);
/* Whether the name is one of `patterns`, which ends with NULL. A final * matches any ending. */
bool env_name_matches(const char *name, const char *const *patterns);
/* Removes the variables for which `unwanted` returns true. */
void env_drop(struct strv *env, bool (*unwanted)(const char *entry));
/* Sets the variable, unless it is set already. */
void env_offer(struct strv *env, const char *name, const char *value);
/* The path of a program on the environment's PATH, or NULL. The caller frees it. */
char *env_find_program(const struct strv *env, const char *name);
/* Replaces this process's whole environment with `env`. */
void env_install(const struct strv *env);
