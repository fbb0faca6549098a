/* Catches what a recipe allows, but its author hardly meant. */
#pragma once

#include "job/job.h"

/* Takes the whole job, composed. */
int slips_check(struct job *job, struct error *err);
