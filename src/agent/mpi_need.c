#include "agent/mpi_need.h"

#include "base/capture.h"
#include "base/env.h"
#include "base/file.h"
#include "base/text.h"
#include "machine/linkage.h"

#include <glob.h>
#include <stdlib.h>

enum { LARGEST_SCRIPT = 4 << 20 };
#define LOADER_TIMEOUT (10 * SECOND)

static enum mpi_family family_of(const char *library)
{
    static const char *const names[MPI_FAMILY_COUNT][5] = {
        [MPI_CRAY] = {"libmpi_cray*", "libmpi_gnu_*", "libmpi_amd*", "libmpi_nvidia*"},
        [MPI_MPICH] = {"libmpich.so*", "libmpi.so.12"},
        [MPI_OPEN] = {"libmpi.so.40", "libmpi.so.20"},
        [MPI_UNKNOWN] = {"libmpi.so*", "libmpi_abi.so*", "libmpi_ibm.so*"},
    };
    enum mpi_family family = MPI_FAMILY_COUNT - 1;
    while (family != MPI_UNUSED && !env_name_matches(library, names[family]))
        family--;
    return family;
}

/* Sets *library, if given, to a name that the caller frees. */
static enum mpi_family family_linked(const char *path, char **library)
{
    struct strv libraries = {0};
    linkage_list(path, &libraries);
    enum mpi_family family = MPI_UNUSED;
    for (size_t i = 0; i < libraries.count && family == MPI_UNUSED; i++) {
        family = family_of(libraries.items[i]);
        if (family != MPI_UNUSED && library)
            *library = str_copy(libraries.items[i]);
    }
    strv_free(&libraries);
    return family;
}

/* Open MPI 4 and 5 have one library name, and each needs its own launcher. */
static void locate_library(const struct context *context, const char *path,
                           struct host_facts *facts)
{
    static const char sign[] = "libmpi.so.40 => ";
    if (facts->mpi_family != MPI_OPEN || !context->briefing->dock)
        return;
    struct strv argv = {0};
    struct buffer said = {0};
    strv_add(&argv, "ldd");
    strv_add(&argv, path);
    capture_run((struct capture){&argv, &context->env, NULL, LOADER_TIMEOUT}, &said,
                &(struct error){""});
    char *found = strstr(buffer_text(&said), sign);
    char *end = found ? strstr(found, " (0x") : NULL;
    if (end) {
        *end = '\0';
        str_replace(&facts->mpi_library, realpath(found + strlen(sign), NULL));
    }
    buffer_free(&said);
    strv_free(&argv);
}

/* A line in a docstring's example is no import. */
static bool imports(const char *source, const char *module)
{
    bool found = false;
    bool in_string = false;
    for (const char *line = source; line && !found; line = strchr(line, '\n')) {
        line += *line == '\n';
        const char *name = text_starts_with(line, "import ") || text_starts_with(line, "from ")
                               ? strchr(line, ' ') + 1
                               : "";
        found = !in_string && strcspn(name, " .,;\r\n") == strlen(module) &&
                text_starts_with(name, module);
        for (const char *at = line; *at && *at != '\n'; at++)
            if (text_starts_with(at, "\"\"\"") || text_starts_with(at, "'''"))
                in_string = !in_string;
    }
    return found;
}

/* A package that holds builds for several MPIs picks one as it starts. */
static void examine_package(const struct context *context, const char *files,
                            struct host_facts *facts)
{
    const char *python = context->program;
    char *pattern = str_format("%.*s../lib/python3*/*-packages/%s",
                               (int)(path_last_name(python) - python), python, files);
    glob_t found = {0};
    glob(pattern, GLOB_NOSORT, NULL, &found);
    enum mpi_family family = MPI_UNUSED;
    for (size_t i = 0; i < found.gl_pathc; i++) {
        enum mpi_family linked = family_linked(found.gl_pathv[i], NULL);
        family = family == MPI_UNUSED || family == linked ? linked : MPI_UNKNOWN;
    }
    facts->mpi_family = family == MPI_UNUSED ? MPI_UNKNOWN : family;
    if (found.gl_pathc)
        locate_library(context, found.gl_pathv[0], facts);
    globfree(&found);
    free(pattern);
}

/* Without a context, its Python is in a container. */
static void examine_script(const struct context *context, const char *script,
                           struct host_facts *facts)
{
    static const char *const packages[][2] = {{"mpi4py", "mpi4py/MPI*.so"},
                                              {"horovod", "horovod/*/mpi_lib*.so"}};
    struct buffer source = {0};
    if (path_is_file(script))
        file_read(script, LARGEST_SCRIPT, &source);
    for (size_t i = 0; i < COUNT_OF(packages) && !facts->mpi_sign; i++) {
        if (imports(buffer_text(&source), packages[i][0])) {
            facts->mpi_sign = str_format("%s imports %s", script, packages[i][0]);
            facts->mpi_family = MPI_UNKNOWN;
            if (context)
                examine_package(context, packages[i][1], facts);
        }
    }
    buffer_free(&source);
}

static void examine(const struct context *context, const char *library, const struct strv *words,
                    struct host_facts *facts)
{
    size_t script = 1;
    while (script < words->count && text_equal(words->items[script], "-u"))
        script++;
    if (library) {
        facts->mpi_family = family_of(library);
        facts->mpi_sign = str_format("%s is linked with %s", words->items[0], library);
    } else if (script < words->count && text_ends_with(words->items[script], ".py") &&
               text_starts_with(path_last_name(words->items[0]), "python")) {
        examine_script(context, words->items[script], facts);
    }
}

void mpi_need_find(const struct context *context, const struct strv *words,
                   struct host_facts *facts)
{
    char *library = NULL;
    if (words->count)
        family_linked(context->program, &library);
    examine(context, library, words, facts);
    if (library)
        locate_library(context, context->program, facts);
    free(library);
}

void mpi_need_find_inside(const char *library, const struct strv *words, struct host_facts *facts)
{
    examine(NULL, library && family_of(library) != MPI_UNUSED ? library : NULL, words, facts);
}
