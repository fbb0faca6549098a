#include "control/peer/local_echo.h"

#include "base/file.h"
#include "base/hostname.h"
#include "base/text.h"
#include "job/bounds.h"
#include "job/values.h"
#include "output/display.h"

#include <stdlib.h>
#include <unistd.h>

struct local_echo {
    const struct job *job;
    struct display *displays[STREAM_COUNT]; /* one and the same, if they lead to one place */
    struct numbers ranks;
    bool is_labelled;
    bool shown[MAX_RANKS_PER_HOST]; /* by local rank */
};

struct local_echo *local_echo_create(const struct job *job, void (*changed)(void *context),
                                     void *context)
{
    struct local_echo *echo = mem_array(1, sizeof *echo);
    echo->job = job;
    echo->displays[STREAM_ERR] = display_create(STDERR_FILENO, job->timestamps, changed, context);
    echo->displays[STREAM_OUT] =
        job->json || fds_lead_to_one_place(STDOUT_FILENO, STDERR_FILENO)
            ? echo->displays[STREAM_ERR]
            : display_create(STDOUT_FILENO, job->timestamps, changed, context);
    value_read_rank_list(job->show_ranks ? job->show_ranks : "all", MAX_RANKS_PER_HOST, echo->shown,
                         &(struct error){0});
    return echo;
}

void local_echo_destroy(struct local_echo *echo)
{
    if (echo->displays[STREAM_OUT] != echo->displays[STREAM_ERR])
        display_destroy(echo->displays[STREAM_OUT]);
    display_destroy(echo->displays[STREAM_ERR]);
    numbers_free(&echo->ranks);
    free(echo);
}

static uint32_t find_local_rank(const struct local_echo *echo, uint32_t rank)
{
    uint32_t local = 0;
    while (local < echo->ranks.count && echo->ranks.items[local] != rank)
        local++;
    return local;
}

void local_echo_add_rank(struct local_echo *echo, uint32_t rank)
{
    if (echo->ranks.count < MAX_RANKS_PER_HOST)
        numbers_add(&echo->ranks, rank);
    echo->is_labelled = false;
}

void local_echo_forget_ranks(struct local_echo *echo)
{
    numbers_free(&echo->ranks);
}

void local_echo_write(struct local_echo *echo, const struct output *output)
{
    uint32_t local = find_local_rank(echo, output->rank);
    struct display *display = echo->displays[output->stream];
    if (local == echo->ranks.count || !echo->shown[local])
        return;
    for (size_t stream = 0; stream < STREAM_COUNT && !echo->is_labelled; stream++)
        display_label_numbers(echo->displays[stream], echo->job, hostname_own(), &echo->ranks);
    echo->is_labelled = true;
    display_write(display, &(struct output){local, output->stream, output->bytes});
}

bool local_echo_has_room(struct local_echo *echo)
{
    return display_has_room(echo->displays[STREAM_OUT]) &&
           display_has_room(echo->displays[STREAM_ERR]);
}

bool local_echo_drain(struct local_echo *echo)
{
    bool is_drained = true;
    for (size_t stream = 0; stream < STREAM_COUNT; stream++) {
        display_flush(echo->displays[stream]);
        is_drained = display_is_drained(echo->displays[stream]) && is_drained;
    }
    return is_drained;
}
