#include "machine/memory.h"

#include "base/file.h"
#include "machine/cgroup.h"

#include <stdlib.h>

#define NO_LIMIT (1ULL << 60)

static const struct version {
    const char *events;
    const char *limit;
    const char *peak;
    const char *anonymous; /* keys of memory.stat */
    const char *shared;
} versions[] = {
    {"memory.oom_control", "memory.limit_in_bytes", "memory.max_usage_in_bytes", "\ntotal_rss ",
     "\ntotal_shmem "},
    {"memory.events", "memory.max", "memory.peak", "anon ", "\nshmem "},
};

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
        record->is_own =
            file_read_number(directory, version->events, "\noom_kill ", &record->kills);
    if (reading->wants_limit && file_read_number(directory, version->limit, "", &limit) &&
        limit < (record->limit ? record->limit : NO_LIMIT)) {
        record->limit = limit;
        file_read_number(directory, version->peak, "", &record->peak);
    }
    return reading->wants_limit || !record->is_own;
}

struct memory_record memory_read(const char *root, bool wants_limit)
{
    struct group_reading reading = {.wants_limit = wants_limit};
    cgroup_walk(root, "memory", read_group, &reading);
    char *proc = str_format("%s/proc", root);
    if (!reading.record.is_own)
        file_read_number(proc, "vmstat", "\noom_kill ", &reading.record.kills);
    free(proc);
    return reading.record;
}

struct room_reading {
    struct memory_room room;
    uint64_t host_size;
};

static bool read_room(void *context, const char *directory, bool is_version_2)
{
    struct room_reading *reading = context;
    const struct version *version = &versions[is_version_2];
    uint64_t limit = 0;
    uint64_t anonymous = 0;
    uint64_t shared = 0;
    if (!file_read_number(directory, version->limit, "", &limit) || limit >= reading->host_size ||
        !file_read_number(directory, "memory.stat", version->anonymous, &anonymous))
        return true;
    file_read_number(directory, "memory.stat", version->shared, &shared);
    uint64_t room = limit - min_size(limit, anonymous + shared);
    if (room < reading->room.bytes)
        reading->room = (struct memory_room){room, true, anonymous + shared};
    return true;
}

struct memory_room memory_read_room(const char *root)
{
    struct room_reading reading = {0};
    char *proc = str_format("%s/proc", root);
    file_read_number(proc, "meminfo", "MemTotal:", &reading.host_size);
    bool is_known = file_read_number(proc, "meminfo", "MemAvailable:", &reading.room.bytes);
    free(proc);
    reading.host_size *= 1024;
    reading.room.bytes = is_known ? reading.room.bytes * 1024 : UINT64_MAX;
    cgroup_walk(root, "memory", read_room, &reading);
    return reading.room;
}
