#include "runs/pruning.h"

#include "base/changes.h"
#include "base/file.h"
#include "base/text.h"
#include "record/run_dir.h"
#include "runs/registry.h"

#include <errno.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <time.h>

enum { OPEN_DIRECTORIES = 16 };

static int remove_entry(const char *path, const struct stat *info, int kind, struct FTW *place)
{
    (void)info;
    (void)kind;
    (void)place;
    return remove(path);
}

/* A run whose rankrun was killed has no end, so its files tell how long it went on. */
static bool is_due(const struct known_run *run, millis age)
{
    if (registry_has_ended(run))
        return registry_age(run, "ended") >= age;
    return text_equal(run->status, STATUS_DEAD) &&
           (time(NULL) - changes_read(run->directory, SIZE_MAX).latest) * SECOND >= age;
}

/* An array's tasks and a requeued job run inside the directory of the first start. */
static bool shelters_another(const struct known_runs *runs, const struct known_run *run,
                             const bool *are_due)
{
    for (size_t i = 0; i < runs->count; i++)
        if (!are_due[i] && path_inside(runs->items[i].directory, run->directory))
            return true;
    return false;
}

/* Of a run with a --run-dir of the user's choosing, only our link to it goes. */
int pruning_prune(const struct job *job, struct buffer *result, struct error *err)
{
    if (!job->older_than || job->command.count)
        return fail(err, "'prune' takes only an age, as in 'rankrun prune --older-than 30d'");
    struct known_runs runs;
    registry_list(&runs);
    size_t count = 0;
    int status = 0;
    bool *are_due = mem_array(runs.count, sizeof *are_due);
    for (size_t i = 0; i < runs.count; i++)
        are_due[i] = is_due(&runs.items[i], job->older_than);
    for (const struct known_run *run = runs.items; run < runs.items + runs.count; run++) {
        if (!are_due[run - runs.items] || shelters_another(&runs, run, are_due))
            continue;
        char *path = run_dir_usual_place(json_text_at(run->record, "run_id"));
        if (job->dry_run)
            buffer_printf(result, "%s\n", path);
        if (!job->dry_run &&
            nftw(path, remove_entry, OPEN_DIRECTORIES, FTW_DEPTH | FTW_PHYS | FTW_MOUNT) < 0)
            status = fail(err, "cannot delete all of %s: %s; check its permissions", path,
                          strerror(errno));
        else
            count++;
        free(path);
    }
    if (!job->quiet)
        buffer_printf(result, "%s %zu of %zu run%s.\n", job->dry_run ? "Would prune" : "Pruned",
                      count, runs.count, text_plural(runs.count));
    free(are_due);
    registry_free(&runs);
    return status;
}
