/* What the user is told while hosts fetch a container's image. */
#pragma once

#include "base/duration.h"

/* Prints one line now and then, however many hosts report. *told_at starts as 0. */
void fetch_progress_tell(millis *told_at, const char *host, const char *text);
