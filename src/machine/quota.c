#include "machine/quota.h"

#include "base/file.h"
#include "base/text.h"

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

static uint32_t tighter(uint32_t a, uint32_t b)
{
    return a && (!b || a < b) ? a : b;
}

/* Every ancestor's limit holds. In a container only the top of the path may exist. */
static uint32_t read_hierarchy(const char *root, const char *mount, char *group)
{
    uint32_t limit = 0;
    for (char *slash = group + strlen(group); slash; slash = strrchr(group, '/')) {
        *slash = '\0';
        char *directory = str_format("%s/sys/fs/cgroup/%s%s", root, mount, group);
        limit = tighter(limit, read_limit(directory, !*mount));
        free(directory);
    }
    return limit;
}

uint32_t quota_read(const char *root)
{
    struct buffer text = {0};
    char *self = str_format("%s/proc/self", root);
    append_file(self, "cgroup", &text);
    uint32_t limit = 0;
    for (char *lines = buffer_text(&text), *line; (line = strsep(&lines, "\n"));) {
        strsep(&line, ":");
        const char *controllers = strsep(&line, ":");
        if (line && (!*controllers || text_equal(controllers, "cpu") ||
                     text_starts_with(controllers, "cpu,") || text_ends_with(controllers, ",cpu")))
            limit = tighter(limit, read_hierarchy(root, *controllers ? "cpu" : "", line));
    }
    free(self);
    buffer_free(&text);
    return limit;
}
