/* What a rank's last words reveal. */
#pragma once

#include "base/buffer.h"

#include <stdbool.h>

/* Whether the end of its standard error says that another rank went away. */
bool symptoms_blame_peer(const struct buffer *errors);
