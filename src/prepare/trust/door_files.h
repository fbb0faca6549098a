/* The files of this machine that ssh uses for a host. */
#pragma once

#include "prepare/trust/door.h"

/* The file in which ssh records this host. The caller frees it. */
char *door_known_hosts(const struct door *door);
void door_list_identities(const struct door *door, struct strv *files);
