#include "mpi/installed.h"

#include "base/capture.h"
#include "base/env.h"
#include "base/file.h"
#include "base/text.h"

#include <stdlib.h>
#include <unistd.h>

#define VERSION_TIMEOUT (20 * SECOND)

const char *mpi_family_name(enum mpi_family family)
{
    static const char *const names[MPI_FAMILY_COUNT] = {"MPI", "MPI", "Open MPI",
                                                        "MPICH or Intel MPI", "Cray MPICH"};
    return names[family];
}

static bool has_neighbour(const char *path, const char *name)
{
    char *directory = path_directory(path);
    bool exists = path_exists_in(directory, name);
    free(directory);
    return exists;
}

/* The launcher's files tell its kind in microseconds. --version takes tens of milliseconds. */
static void identify_by_files(struct installed_mpi *mpi)
{
    char *real = realpath(mpi->mpirun, NULL);
    if (!real)
        return;
    const char *name = path_last_name(real);
    bool beside_hydra = has_neighbour(real, "hydra_pmi_proxy");
    mpi->is_intel = has_neighbour(real, "hydra_bstrap_proxy");
    if (text_equal(name, "orterun") || (!beside_hydra && has_neighbour(real, "ompi_info")))
        mpi->family = MPI_OPEN;
    else if (text_equal(name, "mpiexec.hydra") || mpi->is_intel)
        mpi->family = MPI_MPICH;
    free(real);
}

static void identify_by_asking(struct installed_mpi *mpi, const struct strv *env,
                               struct capture_cache *answers)
{
    struct strv argv = {0};
    struct buffer said = {0};
    strv_add_each(&argv, mpi->mpirun, "--version");
    capture_ask(answers, (struct capture){&argv, env, NULL, VERSION_TIMEOUT}, &said,
                &(struct error){0});
    const char *text = buffer_text(&said);
    mpi->is_intel = strstr(text, "Intel(R) MPI") != NULL;
    if (text_holds_any(text, (const char *const[]){"Open MPI", "OpenRTE", "Spectrum MPI", NULL}))
        mpi->family = MPI_OPEN;
    else if (mpi->is_intel || strstr(text, "HYDRA"))
        mpi->family = MPI_MPICH;
    buffer_free(&said);
    strv_free(&argv);
}

static bool fits(struct installed_mpi *mpi, const struct strv *env, struct capture_cache *answers,
                 enum mpi_family wanted)
{
    if (!path_is_file(mpi->mpirun) || access(mpi->mpirun, X_OK) < 0)
        return false;
    identify_by_files(mpi);
    if (mpi->family == MPI_UNKNOWN)
        identify_by_asking(mpi, env, answers);
    return mpi->family != MPI_UNKNOWN && (wanted <= MPI_UNKNOWN || wanted == mpi->family);
}

struct installed_mpi installed_mpi_find(const struct strv *env, struct capture_cache *answers,
                                        enum mpi_family wanted)
{
    static const char *const names[] = {"mpirun", "mpiexec", "mpirun.openmpi", "mpiexec.hydra"};
    const char *search_path = env_get(env, "PATH");
    struct strv directories = {0};
    struct installed_mpi found = {NULL, MPI_UNKNOWN, false};
    strv_add_split(&directories, search_path ? search_path : "/usr/bin", ':');
    for (size_t i = 0; i < directories.count * COUNT_OF(names) && !found.mpirun; i++) {
        struct installed_mpi mpi = {
            path_join(directories.items[i / COUNT_OF(names)], names[i % COUNT_OF(names)]),
            MPI_UNKNOWN, false};
        if (fits(&mpi, env, answers, wanted))
            found = mpi;
        else
            free(mpi.mpirun);
    }
    strv_free(&directories);
    return found;
}

struct installed_mpi installed_mpi_around(const char *library, const struct strv *env,
                                          struct capture_cache *answers)
{
    struct installed_mpi found = {NULL, MPI_UNKNOWN, false};
    const char *lib = library ? strstr(library, "/lib") : NULL;
    for (; lib && !found.mpirun; lib = strstr(lib + 1, "/lib")) {
        struct strv own = {0};
        strv_add_all(&own, env);
        char *bin = str_format("%.*s/bin", (int)(lib - library), library);
        env_set(&own, "PATH", bin);
        found = installed_mpi_find(&own, answers, MPI_OPEN);
        free(bin);
        strv_free(&own);
    }
    return found;
}
