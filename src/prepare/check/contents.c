#include "prepare/check/contents.h"

#include "base/digest.h"
#include "base/file.h"
#include "base/text.h"
#include "prepare/python_env.h"

#include <fts.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#define LONGEST_WALK (2 * SECOND)
#define UNMEASURED ""
enum { DIGESTED_BYTES = 16 << 20, DEEPEST_SOURCES = 4, LARGEST_SOURCE = 1 << 20 };

struct tree {
    size_t files;
    size_t unreadable;
    uint64_t bytes;
    uint64_t digest; /* a sum, so that the order of the walk does not matter */
};

static bool is_source(const FTSENT *entry)
{
    return text_ends_with(entry->fts_name, ".py") || text_ends_with(entry->fts_name, ".sh");
}

static bool holds_no_sources(const FTSENT *entry)
{
    return *entry->fts_name == '.' || entry->fts_level >= DEEPEST_SOURCES ||
           python_env_is_at(entry->fts_path);
}

static void add_file(struct tree *tree, const FTSENT *entry, const char *root, bool reads)
{
    char *contents = reads ? digest_file(entry->fts_path, LARGEST_SOURCE) : NULL;
    char *text = str_format("%s %jd %s", entry->fts_path + strlen(root),
                            (intmax_t)entry->fts_statp->st_size, contents ? contents : "");
    tree->files++;
    tree->bytes += (uint64_t)entry->fts_statp->st_size;
    tree->digest += digest_bytes(text, strlen(text));
    free(text);
    free(contents);
}

static bool is_unreadable(const FTSENT *entry)
{
    int kind = entry->fts_info;
    return kind == FTS_SLNONE || kind == FTS_DNR || kind == FTS_NS ||
           (kind == FTS_F && access(entry->fts_path, R_OK) < 0);
}

/* Returns false if the walk takes too long. */
static bool walk(char *root, bool only_sources, struct tree *tree)
{
    millis deadline = clock_now() + LONGEST_WALK;
    FTS *files =
        fts_open((char *[]){root, NULL},
                 FTS_COMFOLLOW | FTS_NOCHDIR | (only_sources ? FTS_PHYSICAL : FTS_LOGICAL), NULL);
    FTSENT *entry = NULL;
    while (files && (entry = fts_read(files)) && clock_now() < deadline) {
        bool is_subdirectory = entry->fts_info == FTS_D && entry->fts_level > 0;
        if (is_subdirectory && (text_equal(entry->fts_name, "__pycache__") ||
                                (only_sources && holds_no_sources(entry))))
            fts_set(files, entry, FTS_SKIP);
        else if (!only_sources && is_unreadable(entry))
            tree->unreadable++;
        else if (entry->fts_info == FTS_F && (!only_sources || is_source(entry)))
            add_file(tree, entry, root, only_sources);
    }
    if (files)
        fts_close(files);
    return files && !entry;
}

static char *describe_tree(char *root, bool only_sources)
{
    struct tree tree = {0};
    if (!walk(root, only_sources, &tree))
        return str_copy(UNMEASURED);
    char *text =
        str_format("%zu file%s, %s, digest %012" PRIx64, tree.files, text_plural(tree.files),
                   text_size(tree.bytes).text, tree.digest & 0xffffffffffff);
    if (tree.unreadable)
        str_replace(&text, str_format("%s, and %zu unreadable or dangling", text, tree.unreadable));
    return text;
}

static char *describe(char *path)
{
    if (path_is_directory(path))
        return describe_tree(path, false);
    char *digest = path_is_file(path) ? digest_file(path, DIGESTED_BYTES) : NULL;
    return digest ? digest : str_copy(UNMEASURED);
}

int contents_remote_op(char **words, struct strv *answer, struct error *err)
{
    (void)err;
    char *text = describe_tree((char[]){"."}, true);
    strv_printf(answer, "sources=%s", text);
    for (char **word = words + 1; *word; word++) {
        char *path = remote_op_locate(words[0], *word);
        str_replace(&text, describe(path));
        strv_printf(answer, "place=%s", path);
        strv_printf(answer, "contents=%s", text);
        free(path);
    }
    free(text);
    return 0;
}
