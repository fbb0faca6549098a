/* Shows a joined host's own ranks on its own streams. */
#pragma once

#include "base/loop.h"
#include "job/job.h"
#include "link/message.h"

struct mirror;

/* `changed` is called when there is room again, or all is written. */
struct mirror *mirror_create(struct loop *loop, const struct job *job,
                             void (*changed)(void *context), void *context);
void mirror_destroy(struct mirror *mirror);
/* In the order of their local ranks. One that it knows is ignored. */
void mirror_add_rank(struct mirror *mirror, uint32_t rank);
void mirror_write(struct mirror *mirror, const struct output *output);
bool mirror_has_room(struct mirror *mirror);
/* Ends unfinished lines, and returns whether all is written. */
bool mirror_drain(struct mirror *mirror);
