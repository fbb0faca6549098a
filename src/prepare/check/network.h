/* Has the hosts measure the network that the job would use. */
#pragma once

#include "control/crew.h"
#include "plan/findings.h"

void network_check(struct crew *crew, struct findings *findings);
/* Whether each host can connect to the IPU controller. */
void network_check_controller(struct crew *crew, const char *address, const char *port,
                              struct findings *findings);
