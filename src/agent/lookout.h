/* Watches the host while ranks run: the progress file, and the kernel's killing for memory. */
#pragma once

#include "agent/context.h"
#include "link/channel.h"

struct lookout;

struct lookout *lookout_create(struct loop *loop, struct channel *channel,
                               const struct context *context);
void lookout_destroy(struct lookout *lookout);
/* Fills in the evidence, if the rank died as the kernel's victims do and there is any. */
void lookout_explain_end(const struct lookout *lookout, struct ended *ended);
