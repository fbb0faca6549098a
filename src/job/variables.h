/* Which environment variables travel to the ranks, and which values must not be shown. */
#pragma once

#include "base/buffer.h"
#include "base/strv.h"

#define MASKED_VALUE "***"

/* Each takes a name or a NAME=VALUE entry. */

/* It describes the machine or login it was set on, so each host keeps its own. */
bool variable_describes_host(const char *name);
/* An outer launcher set it for rankrun itself, and it would contradict the plan. */
bool variable_describes_launch(const char *name);
/* rankrun sets it for every rank, whatever the user asks. */
bool variable_is_identity(const char *name);
/* It holds paths, which follow the caller's home to each host's home. */
bool variable_holds_paths(const char *name);
/* Also for a program's flags: --hf-token. */
bool variable_is_secret(const char *name);

/* Copies arguments, masking the values of those named like a secret. */
void arguments_add_masked(struct strv *masked, const struct strv *arguments);
/* In a text such as a shell's trace, masks the rest of the line after a secret's NAME=. */
void text_mask_secrets(struct buffer *text);
/* Masks these wherever they occur, but for short ones, which would match anything. */
void text_mask_values(char **text, const struct strv *secrets);
