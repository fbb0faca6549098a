/* Takes the couriers' commands to the agents, and the results back. */
#pragma once

#include "control/fleet.h"

struct couriers;

/* `host_names` are what the launcher calls the agents' hosts, and are borrowed. Returns NULL with
 * the error set. */
struct couriers *couriers_create(struct loop *loop, struct fleet *fleet, const char *dock,
                                 const struct strv *host_names, struct error *err);
void couriers_destroy(struct couriers *couriers);
/* No more are expected. */
void couriers_stop_listening(struct couriers *couriers);
void couriers_note_done(struct couriers *couriers, const struct errand_done *done);
