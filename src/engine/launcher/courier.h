/* The courier is rankrun under the name ssh, which launchers call to start their daemons. It hands
 * the command to the controller, for the host's agent to run. So a launcher needs no login of its
 * own, works where only srun reaches the nodes, and leaves no daemon behind. */
#pragma once

#include "base/strv.h"

#define COURIER_NAME "ssh"

/* Points every known launcher at the courier, and has it call each host from here. */
void courier_add_variables(const char *dock, size_t host_count, struct strv *env);
/* Whether this process, started by this name, is a courier. */
bool courier_is_meant(const char *program);
/* Takes ssh's arguments. Returns the command's exit status. */
int courier_run(char **words);
