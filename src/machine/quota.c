#include "machine/quota.h"

#include "base/file.h"
#include "machine/cgroup.h"

#include <stdlib.h>

enum { LARGEST_FILE = 16 << 10 };

static void append_file(const char *directory, const char *name, struct buffer *text)
{
    char *path = path_join(directory, name);
    file_read(path, LARGEST_FILE, text);
    free(path);
}

/* Both versions give the quota and then the period; "max" and -1 mean no limit. */
static uint32_t read_limit(const char *directory, bool is_version_2)
{
    struct buffer text = {0};
    append_file(directory, is_version_2 ? "cpu.max" : "cpu.cfs_quota_us", &text);
    if (!is_version_2)
        append_file(directory, "cpu.cfs_period_us", &text);
    char *rest = NULL;
    long long quota = strtoll(buffer_text(&text), &rest, 10);
    long long period = strtoll(rest, NULL, 10);
    buffer_free(&text);
    return quota > 0 && period > 0
               ? (uint32_t)min_size(max_size((size_t)(quota / period), 1), UINT32_MAX)
               : 0;
}

static bool tighten(void *context, const char *directory, bool is_version_2)
{
    uint32_t *tightest = context;
    uint32_t limit = read_limit(directory, is_version_2);
    if (limit && (!*tightest || limit < *tightest))
        *tightest = limit;
    return true;
}

uint32_t quota_read(const char *root)
{
    uint32_t tightest = 0;
    cgroup_walk(root, "cpu", tighten, &tightest);
    return tightest;
}
