#include "agent/host/mpi_need.h"

#include "base/capture.h"
#include "base/env.h"
#include "base/file.h"
#include "base/text.h"
#include "job/launchers/shell_words.h"
#include "job/launchers/wrappers.h"
#include "machine/linkage.h"

#include <glob.h>
#include <stdlib.h>

enum { LARGEST_SCRIPT = 4 << 20, LARGEST_SHELL_SCRIPT = 256 << 10 };
#define LOADER_TIMEOUT (10 * SECOND)

/* Cray's libraries are named for their compiler, and before version 9 for its release too. Fortran
 * and C++ programs may name only the library of their own bindings. */
static enum mpi_family family_of(const char *library)
{
    static const char *const names[MPI_FAMILY_COUNT][20] = {
        [MPI_CRAY] = {"libmpi_cray*", "libmpi_gnu*", "libmpi_intel*", "libmpi_amd*", "libmpi_aocc*",
                      "libmpi_nvidia*", "libmpi_nvhpc*", "libmpi_pgi*", "libmpi_allinea*",
                      "libmpi_gtl_*", "libmpich_*", "libmpifort_*", "libmpichf90_*",
                      "libmpichcxx_*"},
        [MPI_MPICH] = {"libmpich.so*", "libmpichfort.so*", "libmpichcxx.so*", "libmpi.so.12",
                       "libmpifort.so*", "libmpicxx.so*", "libmpi_ilp64.so*", "libmpi_dbg*"},
        [MPI_OPEN] = {"libmpi.so.40", "libmpi.so.20", "libmpi_mpifh.so*", "libmpi_usempi*",
                      "libmpi_cxx.so*", "liboshmem.so*"},
        [MPI_UNKNOWN] = {"libmpi.so*", "libmpi_abi.so*", "libmpi_ibm*", "libmpi_mt.so*",
                         "libmpi++*", "libmpitrampoline.so*"},
    };
    enum mpi_family family = MPI_FAMILY_COUNT - 1;
    while (family != MPI_UNUSED && !env_name_matches(library, names[family]))
        family--;
    return family;
}

/* The library that best shows the family, or NULL. Cray's may stand beside a plain libmpi.so.12. */
static const char *pick_library(const struct strv *libraries)
{
    const char *best = NULL;
    for (size_t i = 0; i < libraries->count; i++)
        if (family_of(libraries->items[i]) > (best ? family_of(best) : MPI_UNUSED))
            best = libraries->items[i];
    return best;
}

static enum mpi_family family_linked(const char *path)
{
    struct strv libraries = {0};
    linkage_list(path, &libraries);
    const char *library = pick_library(&libraries);
    enum mpi_family family = library ? family_of(library) : MPI_UNUSED;
    strv_free(&libraries);
    return family;
}

/* Adds NAME=PATH for each library that would be loaded. The path is "" for one that is missing. */
static void list_loaded(const struct exec_env *exec_env, struct capture_cache *answers,
                        const char *path, struct strv *loaded)
{
    struct strv argv = {0};
    struct strv lines = {0};
    struct buffer said = {0};
    strv_add_each(&argv, "ldd", path);
    capture_ask(answers, (struct capture){&argv, &exec_env->env, NULL, LOADER_TIMEOUT}, &said,
                &(struct error){0});
    text_add_saved_lines(buffer_text(&said), &lines);
    for (size_t i = 0; i < lines.count; i++) {
        const char *arrow = strstr(lines.items[i], " => ");
        const char *file = arrow ? arrow + strlen(" => ") : "";
        const char *end = strstr(file, " (0x");
        if (arrow)
            strv_printf(loaded, "%.*s=%.*s", (int)(arrow - lines.items[i]), lines.items[i],
                        (int)(end ? end - file : 0), file);
    }
    buffer_free(&said);
    strv_free(&lines);
    strv_free(&argv);
}

/* Open MPI 4 and 5 have one library name, and each needs its own launcher. */
static void locate_library(const struct exec_env *exec_env, struct capture_cache *answers,
                           const char *path, struct host_facts *facts)
{
    if (facts->mpi_family != MPI_OPEN || !exec_env->config->socket_dir)
        return;
    struct strv loaded = {0};
    list_loaded(exec_env, answers, path, &loaded);
    str_replace(&facts->mpi_library, realpath(env_text(&loaded, "libmpi.so.40"), NULL));
    strv_free(&loaded);
}

/* Running ldd takes as long as the rest of a start, so it is not run for shells and Pythons. */
static bool may_lead_to_mpi(const struct strv *libraries)
{
    static const char *const usual[] = {
        "libc.so*",      "libm.so*",       "libdl.so*",     "libpthread.so*",
        "librt.so*",     "libutil.so*",    "ld-linux*",     "libgcc_s.so*",
        "libstdc++.so*", "libpython*",     "libz.so*",      "libexpat.so*",
        "libtinfo*",     "libselinux.so*", "libresolv.so*", NULL};
    for (size_t i = 0; i < libraries->count; i++)
        if (!env_name_matches(libraries->items[i], usual))
            return true;
    return false;
}

/* HDF5 is linked with MPI and never starts it, and PyTorch starts it only if it is asked to. */
static const char *find_starter(const struct strv *loaded)
{
    static const char *const starts[] = {"MPI_Init",         "MPI_Init_thread", "mpi_init_",
                                         "mpi_init_thread_", "mpi_init_f08_",   NULL};
    for (size_t i = 0; i < loaded->count; i++) {
        const char *entry = loaded->items[i];
        if (family_of(entry) == MPI_UNUSED && !text_starts_with(entry, "libtorch") &&
            linkage_names_any(strchr(entry, '=') + 1, starts))
            return entry;
    }
    return NULL;
}

static void examine_libraries(const struct exec_env *exec_env, struct capture_cache *answers,
                              const char *name, const char *path, struct host_facts *facts)
{
    struct strv direct = {0};
    struct strv loaded = {0};
    linkage_list(path, &direct);
    const char *library = pick_library(&direct);
    if (!library && may_lead_to_mpi(&direct))
        list_loaded(exec_env, answers, path, &loaded);
    const char *indirect = pick_library(&loaded);
    const char *starter = indirect ? find_starter(&loaded) : NULL;
    if (library)
        facts->mpi_sign = str_format("%s is linked with %s", name, library);
    else if (starter)
        facts->mpi_sign =
            str_format("%s is linked with %.*s through %.*s", name, (int)env_name_length(indirect),
                       indirect, (int)env_name_length(starter), starter);
    if (library || starter)
        facts->mpi_family = family_of(library ? library : indirect);
    locate_library(exec_env, answers, path, facts);
    strv_free(&loaded);
    strv_free(&direct);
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
static void examine_package(const struct exec_env *exec_env, struct capture_cache *answers,
                            const char *python, const char *files, struct host_facts *facts)
{
    char *pattern = str_format("%.*s../lib/python3*/*-packages/%s",
                               (int)(path_last_name(python) - python), python, files);
    glob_t found = {0};
    glob(pattern, GLOB_NOSORT, NULL, &found);
    enum mpi_family family = MPI_UNUSED;
    for (size_t i = 0; i < found.gl_pathc; i++) {
        enum mpi_family linked = family_linked(found.gl_pathv[i]);
        family = family == MPI_UNUSED || family == linked ? linked : MPI_UNKNOWN;
    }
    facts->mpi_family = family == MPI_UNUSED ? MPI_UNKNOWN : family;
    if (found.gl_pathc)
        locate_library(exec_env, answers, found.gl_pathv[0], facts);
    globfree(&found);
    free(pattern);
}

/* Only a module in the working directory is read. */
static char *find_source(struct command_target target)
{
    char *path = str_copy(target.name);
    if (target.kind == TARGET_PYTHON_FILE)
        return path;
    for (char *at = path; (at = strchr(at, '.'));)
        *at = '/';
    str_replace(&path, str_format("%s%s.py", path, path_is_directory(path) ? "/__main__" : ""));
    return path;
}

/* `python` is NULL if it is out of sight, as in a container. */
static void examine_script(const struct exec_env *exec_env, struct capture_cache *answers,
                           const char *python, struct command_target target,
                           struct host_facts *facts)
{
    static const char *const packages[][2] = {{"mpi4py", "mpi4py/MPI*.so"},
                                              {"horovod", "horovod/*/mpi_lib*.so"}};
    if (target.kind != TARGET_PYTHON_FILE && target.kind != TARGET_PYTHON_MODULE)
        return;
    struct buffer source = {0};
    char *script = find_source(target);
    if (path_is_file(script))
        file_read(script, LARGEST_SCRIPT, &source);
    else if (target.kind == TARGET_PYTHON_MODULE) /* as in "python -m mpi4py solver.py" */
        buffer_printf(&source, "import %s\n", target.name);
    for (size_t i = 0; i < COUNT_OF(packages) && !facts->mpi_sign; i++) {
        if (imports(buffer_text(&source), packages[i][0])) {
            facts->mpi_sign =
                str_format("%s%s imports %s", target.kind == TARGET_PYTHON_MODULE ? "-m " : "",
                           target.name, packages[i][0]);
            facts->mpi_family = MPI_UNKNOWN;
            if (python)
                examine_package(exec_env, answers, python, packages[i][1], facts);
        }
    }
    free(script);
    buffer_free(&source);
}

/* `file` is the program's path, or NULL if the PATH on which it will be looked up is unknown. */
static void examine(const struct exec_env *exec_env, struct capture_cache *answers,
                    const struct strv *words, struct command_target target, const char *file,
                    struct host_facts *facts)
{
    const char *name = target.kind == TARGET_NONE ? "" : words->items[target.start];
    if (!file && strchr(name, '/'))
        file = name;
    if (file)
        examine_libraries(exec_env, answers, name, file, facts);
    if (!facts->mpi_sign)
        examine_script(exec_env, answers, file, target, facts);
}

/* A script's last command is its work. An earlier one may be a tool that each rank runs alone. */
static void examine_shell(const struct exec_env *exec_env, struct capture_cache *answers,
                          struct command_target shell, struct host_facts *facts)
{
    struct buffer text = {0};
    if (shell.kind == TARGET_SHELL_TEXT)
        buffer_add_text(&text, shell.name);
    else if (path_is_file(shell.name))
        file_read(shell.name, LARGEST_SHELL_SCRIPT, &text);
    struct shell_command last = {0};
    struct shell_command next;
    size_t offset = 0;
    size_t end = 0;
    while (shell_read_command(buffer_text(&text), &offset, &next)) {
        shell_command_free(&last);
        last = next;
        end = offset;
    }
    const char *line = last.words.count ? text.data + end : NULL;
    while (line && line > text.data && line[-1] != '\n')
        line--;
    if (line && !strstr(line, "RANK")) /* as in: [ $RANK = 0 ] && ./solver */
        examine(exec_env, answers, &last.words, wrappers_find_target(&last.words), NULL, facts);
    shell_command_free(&last);
    buffer_free(&text);
}

void mpi_need_find(const struct exec_env *exec_env, struct capture_cache *answers,
                   const struct strv *words, struct host_facts *facts)
{
    struct command_target target = wrappers_find_target(words);
    if (target.kind == TARGET_PROGRAM && text_ends_with(target.name, ".sh"))
        target.kind = TARGET_SHELL_FILE;
    if (target.kind == TARGET_SHELL_FILE || target.kind == TARGET_SHELL_TEXT)
        examine_shell(exec_env, answers, target, facts);
    else if (target.kind != TARGET_NONE)
        examine(exec_env, answers, words, target, target.start ? NULL : exec_env->program, facts);
}

void mpi_need_find_inside(const char *library, const struct strv *words, struct host_facts *facts)
{
    struct command_target target = wrappers_find_target(words);
    if (library && family_of(library) != MPI_UNUSED) {
        facts->mpi_family = family_of(library);
        facts->mpi_sign = str_format("%s is linked with %s", words->items[0], library);
    } else {
        examine_script(NULL, NULL, NULL, target, facts);
    }
}
