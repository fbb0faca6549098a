/* Decides which items of "when" hold. An item may set a value that an earlier or a later item
 * tests. */
#pragma once

#include "job/config/role_config.h"

/* Fills in the view's `holds`. */
int conditions_settle(struct role_config *view, struct strv *warnings, struct error *err);
