/* What the dialects' translators have in common. */
#pragma once

#include "cli/foreign/dialect.h"

/* Borrowed; NULL if it was not given, or is empty. */
const char *translation_get(const struct translation *translation, const char *key);
/* Leaves *number as it is if the setting is not there. */
int translation_get_number(const struct translation *translation, const char *key, uint32_t least,
                           uint32_t *number);
/* Adds an option of rankrun's with its value, unless that is NULL. */
void translation_add(struct translation *translation, const char *option, const char *value);
/* Adds an option that only copies the launcher's default, unless one of rankrun's own options
 * settles the matter. `value` is NULL for an option that takes none. */
void translation_add_default(struct translation *translation, const char *option,
                             const char *value);
/* Whether rankrun's own options say how many hosts there are, or which. */
bool translation_chooses_nodes(const struct translation *translation);
/* Whether rankrun's own options name the hosts. The launcher's hosts then do not count. */
bool translation_names_hosts(const struct translation *translation);
bool translation_is_allocated(const struct translation *translation);
/* For a line whose hosts rankrun chooses. Adds --nodes, unless rankrun's own options settle the
 * number. `fewest` is 0 if the number is no range. */
void translation_add_nodes(struct translation *translation, uint32_t fewest, uint32_t most);
/* As translation_add, with a value that is derived from the setting `key`. If the option refuses
 * the value, the error names the launcher's flag. */
void translation_derive(struct translation *translation, const char *key, const char *option,
                        const char *value);
/* The same with the setting's own value. */
void translation_pass(struct translation *translation, const char *key, const char *option);
/* Adds each word of a setting as an --engine-arg. */
int translation_pass_words(struct translation *translation, const char *key);
/* Adds a --run-dir: a new directory inside the one that the setting names. */
void translation_pass_log_directory(struct translation *translation, const char *key);
/* Makes the operands the program, as a Python script or module or as they are. */
int translation_add_program(struct translation *translation, bool is_module, bool is_python);
/* The same with an argument such as --local_rank=N before the program's own. */
int translation_add_ranked_program(struct translation *translation, const char *flag,
                                   bool is_module, bool is_python);
void translation_free(struct translation *translation);
