#include "machine/cgroup.h"

#include "base/file.h"
#include "base/strv.h"

#include <stdlib.h>

enum { LARGEST_FILE = 64 << 10 };

static bool lists(const char *controllers, const char *controller)
{
    struct strv names = {0};
    strv_add_split(&names, controllers, ',');
    bool is_there = strv_contains(&names, controller);
    strv_free(&names);
    return is_there;
}

/* `mount` is "" for version 2. */
static bool climb(const char *root, const char *mount, char *group, cgroup_visit_fn *visit,
                  void *context)
{
    if (strcmp(group, "/") == 0) /* as in a container; the loop would visit the top twice */
        *group = '\0';
    bool goes_on = true;
    for (char *slash = group + strlen(group); slash && goes_on; slash = strrchr(group, '/')) {
        *slash = '\0';
        char *directory = str_format("%s/sys/fs/cgroup/%s%s", root, mount, group);
        goes_on = visit(context, directory, !*mount);
        free(directory);
    }
    return goes_on;
}

void cgroup_walk(const char *root, const char *controller, cgroup_visit_fn *visit, void *context)
{
    struct buffer text = {0};
    char *path = str_format("%s/proc/self/cgroup", root);
    file_read(path, LARGEST_FILE, &text);
    bool goes_on = true;
    for (char *lines = buffer_text(&text), *line; goes_on && (line = strsep(&lines, "\n"));) {
        strsep(&line, ":");
        const char *controllers = strsep(&line, ":");
        if (line && (!*controllers || lists(controllers, controller)))
            goes_on = climb(root, *controllers ? controller : "", line, visit, context);
    }
    free(path);
    buffer_free(&text);
}

static bool add_throttled_time(void *context, const char *directory, bool is_version_2)
{
    uint64_t time = 0;
    file_read_number(directory, "cpu.stat", is_version_2 ? "throttled_usec " : "throttled_time ",
                     &time);
    *(millis *)context += (millis)(time / (is_version_2 ? 1000 : 1000000));
    return true;
}

millis cgroup_throttled_time(const char *root)
{
    millis time = 0;
    cgroup_walk(root, "cpu", add_throttled_time, &time);
    return time;
}

static void append_file(const char *directory, const char *name, struct buffer *text)
{
    char *path = path_join(directory, name);
    file_read(path, LARGEST_FILE, text);
    free(path);
}

/* Both versions give the quota and then the period; "max" and -1 mean no limit. */
static uint32_t read_cpu_limit(const char *directory, bool is_version_2)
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

static bool keep_tightest_limit(void *context, const char *directory, bool is_version_2)
{
    uint32_t *tightest = context;
    uint32_t limit = read_cpu_limit(directory, is_version_2);
    if (limit && (!*tightest || limit < *tightest))
        *tightest = limit;
    return true;
}

uint32_t cgroup_cpu_quota(const char *root)
{
    uint32_t tightest = 0;
    cgroup_walk(root, "cpu", keep_tightest_limit, &tightest);
    return tightest;
}
