/* Shows a joined host's own ranks on its own streams. */
#pragma once

#include "base/loop.h"
#include "job/job.h"
#include "link/message.h"

struct local_echo;

/* `changed` is called when there is room again, or all is written. */
struct local_echo *local_echo_create(const struct job *job, void (*changed)(void *context),
                                     void *context);
void local_echo_destroy(struct local_echo *echo);
/* In the order of their local ranks. */
void local_echo_add_rank(struct local_echo *echo, uint32_t rank);
/* The next attempt may give this host other ranks. */
void local_echo_forget_ranks(struct local_echo *echo);
void local_echo_write(struct local_echo *echo, const struct output *output);
bool local_echo_has_room(struct local_echo *echo);
/* Ends unfinished lines, and returns whether all is written. */
bool local_echo_drain(struct local_echo *echo);
