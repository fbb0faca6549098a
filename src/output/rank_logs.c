#include "output/rank_logs.h"

#include <stdlib.h>

struct rank_logs {
    struct log_store *store;
    struct rank_log **files; /* the store's; NULL without a directory */
    millis *last_written;
};

struct rank_logs *rank_logs_create(struct log_store *store, struct role_place place)
{
    struct rank_logs *logs = mem_array(1, sizeof *logs);
    logs->last_written = mem_array(place.rank_count, sizeof *logs->last_written);
    logs->store = store;
    logs->files = place.directory ? log_store_open(store, place) : NULL;
    return logs;
}

void rank_logs_destroy(struct rank_logs *logs)
{
    if (logs)
        free(logs->last_written);
    free(logs);
}

void rank_logs_write(struct rank_logs *logs, const struct output *output)
{
    logs->last_written[output->rank] = clock_now();
    if (logs->files)
        log_store_write(logs->store, logs->files[output->rank], output->bytes.data,
                        output->bytes.length);
}

bool rank_logs_have_room(struct rank_logs *logs)
{
    return !sink_is_congested(log_store_sink(logs->store));
}

millis rank_logs_last_written(const struct rank_logs *logs, size_t rank)
{
    return logs->last_written[rank];
}

const char *rank_logs_path(const struct rank_logs *logs, size_t rank)
{
    return logs->files ? logs->files[rank]->file.path : NULL;
}
