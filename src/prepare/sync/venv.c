#include "prepare/sync/venv.h"

#include "base/file.h"
#include "prepare/python_env.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

enum { LARGEST_SCRIPT = 1 << 20 };

void venv_list(const char *directory, struct strv *found)
{
    struct strv files = {0};
    python_env_glob(directory, "{,*/,.[!.]*/,*/*/}pyvenv.cfg", &files);
    for (size_t i = 0; i < files.count; i++) {
        const char *inside = files.items[i] + strlen(directory);
        strv_add_owned(found, str_slice(inside, strlen(inside) - strlen("/pyvenv.cfg")));
    }
    strv_free(&files);
}

/* Copies the text, with paths under the old home moved as remote_op_locate moves them. Returns
 * whether any path has moved. */
static bool move_paths(const char *text, const char *old_home, struct buffer *out)
{
    bool has_moved = false;
    size_t length = strlen(old_home);
    const char *start = text;
    for (const char *at; length > 1 && (at = strstr(text, old_home)); text = at + length) {
        buffer_add(out, text, (size_t)(at - text));
        char *path = str_slice(at, length + strcspn(at + length, " \t\r\n\"':;"));
        bool is_whole = at == start || strchr(" \t\n\"'=:!(", at[-1]);
        char *moved = is_whole ? remote_op_locate(old_home, path) : str_copy(path);
        buffer_add(out, moved, strlen(moved) - (strlen(path) - length));
        has_moved = has_moved || strcmp(moved, path) != 0;
        free(moved);
        free(path);
    }
    buffer_add_text(out, text);
    return has_moved;
}

static int move_file(const char *path, const char *old_home, struct strv *answer)
{
    struct buffer old = {0};
    struct buffer new = {0};
    char target[PATH_MAX] = "";
    int result = 0;
    bool has_moved = false;
    if (readlink(path, target, sizeof target - 1) > 0) {
        if ((has_moved = move_paths(target, old_home, &new)))
            result = unlink(path) < 0 ? -1 : symlink(buffer_text(&new), path);
    } else if (path_is_file(path) && file_read(path, LARGEST_SCRIPT, &old) == 0 &&
               strlen(buffer_text(&old)) == old.length && move_paths(old.data, old_home, &new)) {
        has_moved = true;
        result = file_rewrite(path, new.data, new.length);
    }
    if (has_moved)
        strv_printf(answer, "rewritten=%s", path);
    buffer_free(&new);
    buffer_free(&old);
    return result;
}

static int move(const char *venv, char **old_homes, struct strv *answer, struct error *err)
{
    struct strv files = {0};
    python_env_glob(
        venv, "{pyvenv.cfg,bin/*,lib/python*/site-packages/{*.pth,*.egg-link,__editable__*.py}}",
        &files);
    int result = 0;
    for (size_t i = 0; i < files.count * 2 && result == 0; i++)
        if (move_file(files.items[i / 2], old_homes[i % 2], answer) < 0)
            result = fail(err, "cannot put this host's home into %s: %s", files.items[i / 2],
                          strerror(errno));
    strv_free(&files);
    return result;
}

int venv_remote_op(char **words, struct strv *answer, struct error *err)
{
    for (char **venv = words + 2; *venv; venv++) {
        if (!path_exists(*venv)) /* it was excluded */
            continue;
        if (move(*venv, words, answer, err) < 0)
            return -1;
        char *python = path_join(*venv, "bin/python");
        if (access(python, X_OK) < 0)
            strv_printf(answer,
                        "warning=%s leads to a Python that is not there; install or sync the one "
                        "that pyvenv.cfg names",
                        python);
        free(python);
    }
    return 0;
}
