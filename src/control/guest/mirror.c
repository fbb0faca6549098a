#include "control/guest/mirror.h"

#include "base/file.h"
#include "base/hostname.h"
#include "base/text.h"
#include "job/bounds.h"
#include "job/values.h"
#include "record/display.h"

#include <stdlib.h>
#include <unistd.h>

struct mirror {
    const struct job *job;
    struct display *displays[STREAM_COUNT]; /* one and the same, if they lead to one place */
    struct numbers ranks;
    bool shown[MAX_RANKS_PER_HOST]; /* by local rank */
};

struct mirror *mirror_create(struct loop *loop, const struct job *job,
                             void (*changed)(void *context), void *context)
{
    struct mirror *mirror = mem_array(1, sizeof *mirror);
    mirror->job = job;
    mirror->displays[STREAM_ERR] = display_create(loop, STDERR_FILENO, changed, context);
    mirror->displays[STREAM_OUT] = job->json || fds_lead_to_one_place(STDOUT_FILENO, STDERR_FILENO)
                                       ? mirror->displays[STREAM_ERR]
                                       : display_create(loop, STDOUT_FILENO, changed, context);
    value_read_rank_list(job->show_ranks ? job->show_ranks : "all", MAX_RANKS_PER_HOST,
                         mirror->shown, &(struct error){""});
    return mirror;
}

void mirror_destroy(struct mirror *mirror)
{
    if (mirror->displays[STREAM_OUT] != mirror->displays[STREAM_ERR])
        display_destroy(mirror->displays[STREAM_OUT]);
    display_destroy(mirror->displays[STREAM_ERR]);
    numbers_free(&mirror->ranks);
    free(mirror);
}

static uint32_t find_local_rank(const struct mirror *mirror, uint32_t rank)
{
    uint32_t local = 0;
    while (local < mirror->ranks.count && mirror->ranks.items[local] != rank)
        local++;
    return local;
}

void mirror_add_rank(struct mirror *mirror, uint32_t rank)
{
    if (find_local_rank(mirror, rank) == mirror->ranks.count &&
        mirror->ranks.count < MAX_RANKS_PER_HOST)
        numbers_add(&mirror->ranks, rank);
}

void mirror_write(struct mirror *mirror, const struct output *output)
{
    uint32_t local = find_local_rank(mirror, output->rank);
    struct display *display = mirror->displays[output->stream];
    if (local == mirror->ranks.count || !mirror->shown[local])
        return;
    if (display->labels.count != mirror->ranks.count)
        display_label_numbers(display, mirror->job->label, hostname_own(), &mirror->ranks);
    display_write(display, &(struct output){local, output->stream, output->bytes});
}

bool mirror_has_room(struct mirror *mirror)
{
    return !sink_is_congested(mirror->displays[STREAM_OUT]->sink) &&
           !sink_is_congested(mirror->displays[STREAM_ERR]->sink);
}

bool mirror_drain(struct mirror *mirror)
{
    bool is_drained = true;
    for (size_t stream = 0; stream < STREAM_COUNT; stream++) {
        display_flush(mirror->displays[stream]);
        is_drained = sink_is_empty(mirror->displays[stream]->sink) && is_drained;
    }
    return is_drained;
}
