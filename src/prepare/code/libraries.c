#include "prepare/code/libraries.h"

#include "base/digest.h"
#include "base/duration.h"
#include "base/file.h"
#include "base/text.h"
#include "prepare/code/entry.h"
#include "prepare/python_env.h"

#include <dirent.h>
#include <fts.h>
#include <stdlib.h>
#include <sys/stat.h>

/* Reading all of a framework after every run would take long. In a package with more files than
 * this, only the files written since the sweep began are read. The others count by size. */
enum { MOST_FILES_READ = 200, DIGESTED_BYTES = 64 << 10 };

struct package {
    struct strv paths;
    struct stat *infos;
};

static bool is_code(const char *name)
{
    static const char *const endings[] = {".py", ".so",   ".pth", ".egg", ".egg-link",
                                          ".cu", ".yaml", ".yml", NULL};
    const char *ending = strrchr(name, '.');
    return (ending && text_is_among(ending, endings)) || strstr(name, ".so.") ||
           text_equal(name, "METADATA");
}

static void collect(char *path, struct package *package)
{
    FTS *tree = fts_open((char *[]){path, NULL}, FTS_LOGICAL | FTS_NOCHDIR, NULL);
    for (FTSENT *entry; tree && (entry = fts_read(tree));) {
        const char *name = path_last_name(entry->fts_path);
        if (entry->fts_info == FTS_D && text_equal(name, "__pycache__"))
            fts_set(tree, entry, FTS_SKIP);
        if (entry->fts_info != FTS_F || !is_code(name))
            continue;
        package->infos = mem_grow(package->infos, package->paths.count, sizeof *package->infos);
        package->infos[package->paths.count] = *entry->fts_statp;
        strv_add(&package->paths, entry->fts_path);
    }
    if (tree)
        fts_close(tree);
}

static void add_package(char *path, time_t begun, struct strv *answer)
{
    struct package package = {0};
    collect(path, &package);
    uint64_t sum = 0; /* which does not depend on the order of the files */
    int64_t latest = 0;
    for (size_t i = 0; i < package.paths.count; i++) {
        const struct stat *info = &package.infos[i];
        bool is_read = package.paths.count <= MOST_FILES_READ || info->st_mtime > begun;
        char *digest = is_read ? digest_file(package.paths.items[i], DIGESTED_BYTES) : NULL;
        char *line = str_format("%s %lld %s", package.paths.items[i] + strlen(path),
                                (long long)info->st_size, digest ? digest : "");
        sum += digest_bytes(line, strlen(line));
        int64_t modified = nanoseconds_of(info->st_mtim);
        latest = modified > latest ? modified : latest;
        free(line);
        free(digest);
    }
    if (package.paths.count)
        code_entry_add(answer, (struct code_entry){CODE_PACKAGE, sum, latest}, path);
    strv_free(&package.paths);
    free(package.infos);
}

void libraries_list(const char *library, time_t begun, struct strv *answer)
{
    DIR *directory = opendir(library);
    if (!directory)
        return;
    code_entry_add(answer, (struct code_entry){.kind = CODE_DIRECTORY}, library);
    for (const struct dirent *entry; (entry = readdir(directory));) {
        char *path = path_join(library, entry->d_name);
        if (*entry->d_name != '.')
            add_package(path, begun, answer);
        free(path);
    }
    closedir(directory);
}

void libraries_find(const char *path, struct strv *libraries)
{
    const char *bin = strstr(path, "/bin/");
    char *prefix = bin ? str_slice(path, (size_t)(bin - path)) : str_copy(path);
    if (*prefix && python_env_is_at(prefix))
        python_env_glob(prefix, "lib/python3*/site-packages", libraries);
    free(prefix);
}
