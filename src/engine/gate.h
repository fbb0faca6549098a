/* The TCP port at which agents join. A caller that cannot prove the run's key is hung up on, and
 * nothing else comes of it. */
#pragma once

#include "base/loop.h"
#include "job/job.h"
#include "link/seal.h"

/* The receiver owns the descriptor and the seal. */
typedef void gate_admit_fn(void *context, const char *name, int fd, struct seal *seal);

struct gate;

/* Returns NULL with the error set. */
struct gate *gate_open(struct loop *loop, const struct job *job, size_t expected,
                       gate_admit_fn *admit, void *context, struct error *err);
/* The same at the port, and for the key, of a ticket that its callers already have. */
struct gate *gate_open_for(struct loop *loop, const struct ticket *ticket, size_t expected,
                           gate_admit_fn *admit, void *context, struct error *err);
void gate_close(struct gate *gate);
const struct ticket *gate_ticket(const struct gate *gate);
/* Whether a caller has heard the gate's answer and proved nothing, as one with another key does. */
bool gate_has_met_stranger(const struct gate *gate);
