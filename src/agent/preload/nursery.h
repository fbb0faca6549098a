/* Gives each rank of a job with --preload to a parent that suits it, starting those that it takes.
 * It lasts across attempts. */
#pragma once

#include "agent/order.h"
#include "link/channel.h"

struct nursery;

struct nursery *nursery_create(struct loop *loop, struct channel *channel);
/* Waits a moment for the parents, as a container's runtime has files to remove. */
void nursery_destroy(struct nursery *nursery);
/* The order is borrowed until it is settled, which may be at once. */
void nursery_take(struct nursery *nursery, struct order *order);
/* Forgets all orders, and lets go of the parents that are of no use for another attempt. */
void nursery_cancel(struct nursery *nursery);
/* The parent that an unsettled order waits for, or 0. */
pid_t nursery_stand_in(const struct nursery *nursery, const struct order *order);
bool nursery_includes(const struct nursery *nursery, pid_t pid);
/* Ignores a process that is no parent. */
void nursery_note_exit(struct nursery *nursery, pid_t pid, int wait_status);
