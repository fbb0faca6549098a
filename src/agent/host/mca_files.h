/* Open MPI's files of parameters, in which sites say which interfaces to avoid, and where session
 * directories belong. */
#pragma once

#include "base/strv.h"

/* Adds those settings as the variables that would mean the same, unless `variables` has them. */
void mca_files_offer_settings(const struct strv *env, struct strv *variables);
