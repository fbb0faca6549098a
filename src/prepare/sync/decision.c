#include "prepare/sync/decision.h"

#include "base/file.h"
#include "base/text.h"

#include <sys/stat.h>

/* Clocks that are this close count as one. No file system keeps times more coarsely. */
#define SLACK (2 * NANOSECONDS_PER_SECOND)
/* A file may be renamed or closed this long after it was written. */
#define WRITING_TIME (60 * NANOSECONDS_PER_SECOND)

/* Python writes these wherever it runs, and makes them again from the code. */
static bool is_cache(const struct entry *entry)
{
    return S_ISDIR(entry->mode)
               ? text_equal(path_last_name(entry->name), "__pycache__")
               : text_ends_with(entry->name, ".pyc") && strstr(entry->name, "__pycache__/");
}

static bool is_one_version(const struct entry *a, const struct entry *b)
{
    return a && b && entry_version(a) == entry_version(b);
}

/* The ctime shows a change whose author has put the mtime back. */
static bool is_untouched(const struct entry *present, const struct entry *recorded)
{
    return is_one_version(present, recorded) &&
           (!S_ISREG(present->mode) || present->ctime == recorded->ctime);
}

bool decision_needs_digest(const struct comparison *comparison)
{
    const struct entry *present = comparison->present;
    return comparison->recorded && present->size == comparison->recorded->size &&
           !is_untouched(present, comparison->recorded);
}

static bool is_as_last_synced(const struct comparison *comparison)
{
    const struct entry *present = comparison->present;
    const struct entry *recorded = comparison->recorded;
    if (!recorded || !entries_are_one_kind(present, recorded))
        return false;
    if (is_untouched(present, recorded))
        return true;
    return present->size == recorded->size && present->digest &&
           present->digest == recorded->digest &&
           (present->size <= QUICK_DIGEST_SIZE || is_one_version(present, recorded));
}

/* The clocks' difference is allowed for only if the file was written at the destination. A copied
 * file has the source's time. */
static bool is_older(const struct comparison *comparison)
{
    const struct entry *present = comparison->present;
    bool was_written_there = (uint64_t)present->ctime - (uint64_t)present->mtime < WRITING_TIME;
    int64_t lag = was_written_there && comparison->clock_lag > SLACK ? comparison->clock_lag : 0;
    return present->mtime < (int64_t)((uint64_t)comparison->source->mtime - (uint64_t)lag);
}

bool decision_may_remove(const struct comparison *comparison)
{
    return comparison->overwrites || is_as_last_synced(comparison) || is_cache(comparison->present);
}

static bool is_up_to_date(const struct comparison *comparison)
{
    const struct entry *recorded = comparison->recorded;
    if (is_one_version(comparison->present, recorded))
        return is_as_last_synced(comparison) &&
               recorded->origin == entry_version(comparison->source);
    return is_one_version(comparison->present, comparison->source);
}

enum decision decision_make(const struct comparison *comparison)
{
    const struct entry *source = comparison->source;
    const struct entry *present = comparison->present;
    if (!present->mode)
        return DECISION_COPY;
    bool is_one_kind = entries_are_one_kind(source, present);
    if (is_one_kind && is_up_to_date(comparison))
        return source->mode == present->mode ? DECISION_SAME : DECISION_COPY;
    /* rsync would pass over a file that has the source's size and time. */
    if (decision_may_remove(comparison))
        return is_one_kind && !is_one_version(source, present) ? DECISION_COPY : DECISION_REPLACE;
    if (is_one_kind && S_ISREG(present->mode) && !comparison->has_last_sync && is_older(comparison))
        return DECISION_COPY;
    return comparison->recorded && comparison->recorded->origin == entry_version(source)
               ? DECISION_KEEP
               : DECISION_CONFLICT;
}

bool decision_keeps(char decision)
{
    return decision == DECISION_KEEP || decision == DECISION_CONFLICT;
}

bool decision_copies(char decision)
{
    return decision == DECISION_COPY || decision == DECISION_REPLACE;
}

bool entry_is_copy_of(const struct entry *present, const struct entry *source)
{
    enum { COARSE_STEP = 100 };
    bool was_rounded = S_ISREG(present->mode) && present->size == source->size &&
                       present->mtime % COARSE_STEP == 0 &&
                       (uint64_t)source->mtime - (uint64_t)present->mtime < SLACK;
    return entries_are_one_kind(present, source) &&
           (was_rounded || is_one_version(present, source));
}
