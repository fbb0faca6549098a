/* Which values must not be shown. */
#pragma once

#include "base/buffer.h"
#include "base/strv.h"

#define MASKED_VALUE "***"

/* Takes a name, a NAME=VALUE entry, or a program's flag, as --hf-token. */
bool name_is_secret(const char *name);

/* Copies arguments, masking the values of those named like a secret. */
void secrets_mask_arguments(struct strv *masked, const struct strv *arguments);
/* In a text such as a shell's trace, masks the rest of the line after a secret's NAME=. */
void secrets_mask_assignments(struct buffer *text);
/* Masks these wherever they occur, but for short ones, which would match anything. */
void secrets_mask_values(char **text, const struct strv *secrets);
