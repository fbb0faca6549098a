/* The part of torchrun's translation that serves Accelerate too, whose launcher calls torchrun. */
#pragma once

#include "cli/foreign/dialect.h"

/* Adds the nodes and where they meet, the output, and the supervision. */
int torchrun_add_job(struct translation *translation);
