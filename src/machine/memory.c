#include "machine/memory.h"

#include "base/file.h"
#include "base/text.h"

#include <stdlib.h>

enum { LARGEST_FILE = 64 << 10 };
#define NO_LIMIT (1ULL << 60)

static const struct version {
    const char *mount;
    const char *events;
    const char *limit;
    const char *peak;
} versions[] = {
    {"/memory", "memory.oom_control", "memory.limit_in_bytes", "memory.max_usage_in_bytes"},
    {"", "memory.events", "memory.max", "memory.peak"},
};

/* The number after `key`, or with "" the file's first. */
static bool read_number(const char *directory, const char *name, const char *key, uint64_t *number)
{
    struct buffer text = {0};
    char *path = path_join(directory, name);
    file_read(path, LARGEST_FILE, &text);
    const char *at = strstr(buffer_text(&text), key);
    char *end = NULL;
    *number = at ? strtoull(at + strlen(key), &end, 10) : 0;
    bool is_there = at && end != at + strlen(key);
    free(path);
    buffer_free(&text);
    return is_there;
}

/* In a container only the top of the path may exist. */
static void read_hierarchy(const char *root, const struct version *version, char *group,
                           bool wants_limit, struct memory_record *record)
{
    for (char *slash = group + strlen(group); slash && (wants_limit || !record->is_own);
         slash = strrchr(group, '/')) {
        *slash = '\0';
        char *directory = str_format("%s/sys/fs/cgroup%s%s", root, version->mount, group);
        uint64_t limit = 0;
        if (!record->is_own)
            record->is_own = read_number(directory, version->events, "\noom_kill ", &record->kills);
        if (wants_limit && read_number(directory, version->limit, "", &limit) &&
            limit < (record->limit ? record->limit : NO_LIMIT)) {
            record->limit = limit;
            read_number(directory, version->peak, "", &record->peak);
        }
        free(directory);
    }
}

struct memory_record memory_read(const char *root, bool wants_limit)
{
    struct memory_record record = {0};
    struct buffer text = {0};
    char *proc = str_format("%s/proc", root);
    char *path = path_join(proc, "self/cgroup");
    file_read(path, LARGEST_FILE, &text);
    for (char *lines = buffer_text(&text), *line;
         !record.is_own && (line = strsep(&lines, "\n"));) {
        strsep(&line, ":");
        const char *controllers = strsep(&line, ":");
        if (line && (!*controllers || text_equal(controllers, "memory")))
            read_hierarchy(root, &versions[!*controllers], line, wants_limit, &record);
    }
    if (!record.is_own)
        read_number(proc, "vmstat", "\noom_kill ", &record.kills);
    free(path);
    free(proc);
    buffer_free(&text);
    return record;
}
