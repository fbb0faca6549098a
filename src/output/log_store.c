#include "output/log_store.h"

#include "base/file.h"
#include "base/text.h"
#include "output/events.h"
#include "output/log_index.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/stat.h>

#define INDEX_DELAY ((millis)200)

struct role_logs {
    char *directory;
    struct rank_log **ranks; /* the sink points into each, so none may move */
    uint32_t count;
};

struct log_store {
    struct log_budget *budget;
    struct sink *sink;
    struct role_logs *roles;
    size_t role_count;
    struct log_index index;
    struct target index_file;
    struct event *index_timer;
    bool is_continued;
    bool has_warned;
    void (*changed)(void *context);
    void *context;
};

static int first_reason(const struct log_store *store)
{
    for (size_t role = 0; role < store->role_count; role++)
        for (uint32_t rank = 0; rank < store->roles[role].count; rank++)
            if (store->roles[role].ranks[rank]->file.error)
                return store->roles[role].ranks[rank]->file.error;
    return 0;
}

static void on_sink_changed(void *context)
{
    struct log_store *store = context;
    int reason = store->has_warned ? 0 : first_reason(store);
    if (reason) {
        store->has_warned = true;
        note(LEVEL_WARNING,
             "the ranks' logs cannot grow (%s); the job goes on, and each log keeps its "
             "start and its end",
             log_file_explain(reason));
    }
    store->changed(store->context);
}

static void write_index(struct log_store *store)
{
    struct buffer *out = &store->index.out;
    if (store->index_file.path && out->length)
        sink_write(store->sink, &store->index_file, out->data, out->length);
    out->length = 0;
}

static void on_index_due(EVENT_ARGS)
{
    write_index(context);
}

struct log_store *log_store_create(struct log_budget *budget, void (*changed)(void *context),
                                   void *context)
{
    struct log_store *store = mem_array(1, sizeof *store);
    *store = (struct log_store){.budget = budget, .changed = changed, .context = context};
    store->sink = sink_create(on_sink_changed, store);
    store->index_file.fd = -1;
    store->index_timer = loop_timer(on_index_due, store);
    return store;
}

static void close_file(struct target *file)
{
    fd_close(&file->fd);
    log_file_destroy(file->log);
    free(file->path);
}

void log_store_destroy(struct log_store *store)
{
    if (!store)
        return;
    event_release(&store->index_timer);
    log_index_free(&store->index);
    if (!sink_destroy(store->sink))
        return;
    for (size_t role = 0; role < store->role_count; role++) {
        struct role_logs *logs = &store->roles[role];
        for (uint32_t rank = 0; rank < logs->count; rank++) {
            close_file(&logs->ranks[rank]->file);
            free(logs->ranks[rank]);
        }
        free(logs->ranks);
        free(logs->directory);
    }
    close_file(&store->index_file);
    free(store->roles);
    free(store);
}

void log_store_begin(struct log_store *store, const char *run_directory, bool is_continued)
{
    if (!run_directory)
        return;
    store->is_continued = is_continued;
    store->index_file.path = path_join(run_directory, LOG_INDEX_FILE);
    store->index_file.log = log_file_create_minor(store->budget);
}

static void mark_ends(struct log_store *store, millis time)
{
    for (size_t role = 0; role < store->role_count; role++) {
        const struct role_logs *logs = &store->roles[role];
        for (uint32_t rank = 0; rank < logs->count; rank++) {
            const struct rank_log *log = logs->ranks[rank];
            if (log->size)
                log_index_add_mark(&store->index, (struct log_mark){time, log->size, log->rank});
        }
    }
}

/* With marks on both sides of the attempt's line, a reader knows which bytes are of which attempt,
 * however the other marks are spaced. The first attempt's line waits for some output, so that a
 * silent run makes no index. */
void log_store_note_attempt(struct log_store *store, uint32_t attempt)
{
    millis now = max_millis(clock_wall(), store->index.last.time);
    mark_ends(store, now);
    log_index_note_attempt(&store->index, now, attempt);
    mark_ends(store, now);
    if (attempt)
        write_index(store);
}

static struct rank_log *create_log(struct log_store *store, struct role_place place, uint32_t rank)
{
    struct rank_log *log = mem_array(1, sizeof *log);
    struct stat info;
    log->rank = place.ranks_before + rank;
    log->file.fd = -1;
    log->file.needs_directory = rank == 0 && place.is_new_directory;
    log->file.path = str_format("%s/rank-%u.log", place.directory, rank);
    log->file.log = log_file_create(store->budget);
    if (store->is_continued && stat(log->file.path, &info) == 0) {
        log->size = (uint64_t)info.st_size;
        log_index_note_earlier_size(&store->index, log->rank, log->size);
    }
    sink_write(store->sink, &log->file, "", 0);
    return log;
}

struct rank_log **log_store_open(struct log_store *store, struct role_place place)
{
    size_t index = 0;
    while (index < store->role_count && !text_equal(store->roles[index].directory, place.directory))
        index++;
    if (index == store->role_count) {
        store->roles = mem_grow(store->roles, store->role_count++, sizeof *store->roles);
        store->roles[index].directory = str_copy(place.directory);
    }
    struct role_logs *role = &store->roles[index];
    for (; role->count < place.rank_count; role->count++) {
        role->ranks = mem_grow(role->ranks, role->count, sizeof(struct rank_log *));
        role->ranks[role->count] = create_log(store, place, role->count);
    }
    return role->ranks;
}

void log_store_write(struct log_store *store, struct rank_log *log, const char *bytes,
                     size_t length)
{
    log_index_note_output(&store->index, (struct log_mark){clock_wall(), log->size, log->rank},
                          &log->marked);
    log->size += length;
    sink_write(store->sink, &log->file, bytes, length);
    if (store->index.out.length && !timer_is_running(store->index_timer))
        timer_start(store->index_timer, INDEX_DELAY);
}

struct sink *log_store_sink(const struct log_store *store)
{
    return store->sink;
}

void log_store_finish(struct log_store *store)
{
    if (store->index.last.time) {
        log_index_end_attempt(&store->index);
        write_index(store);
        sink_finish_log(store->sink, &store->index_file);
    }
    for (size_t role = 0; role < store->role_count; role++)
        for (uint32_t rank = 0; rank < store->roles[role].count; rank++)
            sink_finish_log(store->sink, &store->roles[role].ranks[rank]->file);
}

uint64_t log_store_missing(const struct log_store *store)
{
    uint64_t missing = 0;
    for (size_t role = 0; role < store->role_count; role++)
        for (uint32_t rank = 0; rank < store->roles[role].count; rank++)
            missing += target_missing(&store->roles[role].ranks[rank]->file);
    return missing;
}

void log_store_report_losses(const struct log_store *store)
{
    uint64_t missing = log_store_missing(store);
    if (missing)
        note(LEVEL_WARNING, "%" PRIu64 " bytes are missing from the ranks' logs: %s", missing,
             log_file_explain(first_reason(store)));
}
