/* NCCL's and RCCL's files of settings. A variable overrides those files, so rankrun must not set
 * a variable for which a file has a value. */
#pragma once

#include "agent/host/exec_env.h"
#include "plan/facts.h"

/* Adds their NCCL_SOCKET_IFNAME to the facts' variables, unless it is set. Needs the hardware. */
void nccl_files_offer_interfaces(const struct exec_env *exec_env, struct host_facts *facts);
