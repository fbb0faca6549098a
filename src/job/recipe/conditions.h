/* Decides which items of "when" hold. One may change what another tests, in any order. */
#pragma once

#include "job/recipe/view.h"

/* Fills in the view's `holds`. */
int conditions_settle(struct view *view, struct strv *warnings, struct error *err);
