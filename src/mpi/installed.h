/* Finds an installed MPI, and tells its family. */
#pragma once

#include "base/capture.h"
#include "plan/facts.h"

struct installed_mpi {
    char *mpirun; /* NULL if none fits; the caller frees it */
    enum mpi_family family;
    bool is_intel;
};

/* The first MPI of that family on PATH. MPI_UNUSED and MPI_UNKNOWN stand for any family. */
struct installed_mpi installed_mpi_find(const struct strv *env, struct capture_cache *answers,
                                        enum mpi_family wanted);
/* The Open MPI that this library belongs to. `library` may be NULL. */
struct installed_mpi installed_mpi_around(const char *library, const struct strv *env,
                                          struct capture_cache *answers);
const char *mpi_family_name(enum mpi_family family);
