/* Stands between a rank and the PMI server of Hydra or srun, to learn whether the rank has called
 * MPI_Init and MPI_Finalize. Neither launcher tells. */
#pragma once

#include "base/loop.h"

enum pmi_stage { PMI_UNUSED, PMI_INITIALIZED, PMI_FINALIZED };

struct pmi_relay;

/* Takes over *fd, and puts the rank's end in its place. Returns NULL, and leaves *fd,
 * on failure. */
struct pmi_relay *pmi_relay_create(int *fd);
enum pmi_stage pmi_relay_stage(struct pmi_relay *relay);
/* Takes NULL too. */
void pmi_relay_destroy(struct pmi_relay *relay);
