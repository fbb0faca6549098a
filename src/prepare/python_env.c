#include "prepare/python_env.h"

#include "base/buffer.h"
#include "base/file.h"

#include <glob.h>

bool python_env_is_at(const char *directory)
{
    return path_exists_in(directory, "pyvenv.cfg") || path_exists_in(directory, "conda-meta");
}

void python_env_glob(const char *directory, const char *pattern, struct strv *paths)
{
    struct buffer whole = {0};
    for (const char *at = directory; *at; at++)
        buffer_printf(&whole, "%s%c", strchr("\\*?[{},", *at) ? "\\" : "", *at);
    buffer_printf(&whole, "/%s", pattern);
    glob_t found = {0};
    glob(buffer_text(&whole), GLOB_BRACE, NULL, &found);
    for (size_t i = 0; i < found.gl_pathc; i++)
        strv_add(paths, found.gl_pathv[i]);
    globfree(&found);
    buffer_free(&whole);
}
