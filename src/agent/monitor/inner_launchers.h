/* Looks for launchers that the ranks have started, as from a shell script. Each that makes a world
 * of its own is reported once. Whether two of them do the same work is the controller's
 * to judge. */
#pragma once

#include "link/channel.h"

struct inner_launchers;

struct inner_launchers *inner_launchers_watch(struct channel *channel, bool expects_mpi_world);
void inner_launchers_destroy(struct inner_launchers *watch);
