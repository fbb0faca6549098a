/* Which values must not be shown. No list of names is complete, so a value's shape counts too. */
#pragma once

#include "base/buffer.h"
#include "base/strv.h"

#define MASKED_VALUE "***"

/* Takes a name, a NAME=VALUE entry, or a program's flag, as --hf-token. */
bool name_is_secret(const char *name);
/* A narrower test, for callers that refuse or omit a value instead of masking it. */
bool name_is_surely_secret(const char *name);
/* Whether any of the value must be masked. The name may be "". */
bool secrets_found(const char *name, const char *value);
/* The same test for a NAME=VALUE entry. */
bool secrets_found_in_entry(const char *entry);

/* These return a masked copy, which the caller frees. */
NEVER_NULL char *secrets_mask_value(const char *name, const char *value);
NEVER_NULL char *secrets_mask_entry(const char *entry);
/* One word of a command, which may be a value, NAME=VALUE or --flag=NAME=VALUE. */
NEVER_NULL char *secrets_mask_word(const char *word);
/* For prose, such as an error: masks only what has a secret's shape. */
NEVER_NULL char *secrets_mask_text(const char *text);

/* Copies a command's arguments, masked. */
void secrets_mask_arguments(struct strv *masked, const struct strv *arguments);
/* For shell lines or their trace: also masks the rest of the line after a secret's NAME=. */
void secrets_mask_assignments(struct buffer *text);

/* Adds the parts of a value that would be masked, so that they can be masked where they recur. */
void secrets_collect(struct strv *secrets, const char *name, const char *value);
void secrets_collect_entries(struct strv *secrets, const struct strv *entries);
void secrets_collect_inherited(struct strv *secrets, char *const *environment);
void secrets_collect_assignments(struct strv *secrets, const char *shell_lines);
void secrets_collect_arguments(struct strv *secrets, const struct strv *arguments);
/* Masks the secrets wherever they occur. Short secrets are skipped, as they would match ordinary
 * text. */
void secrets_mask_values(char **text, const struct strv *secrets);
/* Masks the secrets, and whatever has a secret's shape. */
void secrets_mask_prose(char **text, const struct strv *secrets);
