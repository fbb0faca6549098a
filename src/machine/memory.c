#include "machine/memory.h"

#include "base/file.h"
#include "machine/cgroup.h"

#include <stdlib.h>

enum { LARGEST_FILE = 64 << 10 };
#define NO_LIMIT (1ULL << 60)

static const struct version {
    const char *events;
    const char *limit;
    const char *peak;
} versions[] = {
    {"memory.oom_control", "memory.limit_in_bytes", "memory.max_usage_in_bytes"},
    {"memory.events", "memory.max", "memory.peak"},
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

struct group_reading {
    struct memory_record record;
    bool wants_limit;
};

static bool read_group(void *context, const char *directory, bool is_version_2)
{
    struct group_reading *reading = context;
    struct memory_record *record = &reading->record;
    const struct version *version = &versions[is_version_2];
    uint64_t limit = 0;
    if (!record->is_own)
        record->is_own = read_number(directory, version->events, "\noom_kill ", &record->kills);
    if (reading->wants_limit && read_number(directory, version->limit, "", &limit) &&
        limit < (record->limit ? record->limit : NO_LIMIT)) {
        record->limit = limit;
        read_number(directory, version->peak, "", &record->peak);
    }
    return reading->wants_limit || !record->is_own;
}

struct memory_record memory_read(const char *root, bool wants_limit)
{
    struct group_reading reading = {.wants_limit = wants_limit};
    cgroup_walk(root, "memory", read_group, &reading);
    char *proc = str_format("%s/proc", root);
    if (!reading.record.is_own)
        read_number(proc, "vmstat", "\noom_kill ", &reading.record.kills);
    free(proc);
    return reading.record;
}
