/* Gathers what a launch's agents see of their ranks. */
#include "control/launch/internal.h"

#include "supervise/stacks.h"

#include <stdlib.h>

enum { LONGEST_DUMP = 32 << 10 };

void launch_free_inspection(struct launch *launch)
{
    struct inspection_state *inspection = &launch->inspection;
    for (size_t i = 0; inspection->dumps && i < launch->plan->world_size; i++)
        buffer_free(&inspection->dumps[i]);
    if (inspection->postures)
        postures_free(inspection->postures, launch->plan->world_size);
    free(inspection->dumps);
    free(inspection->is_awaited);
    *inspection = (struct inspection_state){0};
}

void launch_inspect(struct launch *launch, struct inspect request, const struct launch_state *state)
{
    launch_free_inspection(launch);
    if (!launch->relay)
        return;
    struct inspection_state *inspection = &launch->inspection;
    *inspection =
        (struct inspection_state){.id = request.id,
                                  .is_awaited = mem_array(state->agent_count, sizeof(bool)),
                                  .postures = mem_array(state->rank_count, sizeof(struct posture)),
                                  .dumps = mem_array(state->rank_count, sizeof(struct buffer))};
    for (size_t i = 0; i < state->agent_count && state->phase == PHASE_RUNNING; i++) {
        if (state->agents[i].ranks_alive == 0)
            continue;
        inspection->is_awaited[i] = true;
        inspection->awaited_count++;
        fleet_send(launch->fleet, i, &(struct message){.type = MSG_INSPECT, .inspect = request});
    }
}

void launch_note_inspected(struct launch *launch, size_t agent, struct inspected *inspected)
{
    struct inspection_state *inspection = &launch->inspection;
    if (!inspection->awaited_count || inspected->id != inspection->id ||
        !inspection->is_awaited[agent])
        return;
    for (struct rank_view *view = inspected->views; view < inspected->views + inspected->count;
         view++) {
        if (view->rank >= launch->plan->world_size ||
            inspection->postures[view->rank].bearing != BEARING_UNHEARD)
            continue;
        struct posture *posture = &inspection->postures[view->rank];
        posture->bearing =
            view->state == 'T' || view->state == 't' ? BEARING_STOPPED : BEARING_ALIVE;
        posture->view = *view;
        *view = (struct rank_view){0};
        if (posture->view.stack)
            stacks_read_spy(posture->view.stack, &posture->frames);
    }
    inspection->is_awaited[agent] = false;
    if (--inspection->awaited_count == 0)
        launch->setting.inspected(launch->setting.context);
}

bool launch_is_inspected(const struct launch *launch)
{
    return launch->inspection.awaited_count == 0;
}

bool launch_close_inspection(struct launch *launch, const struct launch_state *state,
                             size_t *frozen)
{
    struct posture *postures = launch->inspection.postures;
    bool is_complete = launch_is_inspected(launch);
    launch->inspection.awaited_count = 0;
    for (size_t i = 0; postures && i < state->rank_count; i++) {
        if (state->ranks[i].order)
            postures[i].bearing = BEARING_ENDED;
        *frozen += postures[i].view.is_frozen;
    }
    return is_complete;
}

void launch_note_dump(struct launch *launch, const struct output *output)
{
    struct inspection_state *inspection = &launch->inspection;
    if (inspection->postures && inspection->postures[output->rank].view.is_frozen &&
        output->stream == STREAM_ERR)
        buffer_add_tail(&inspection->dumps[output->rank], output->bytes.data, output->bytes.length,
                        LONGEST_DUMP);
}

const struct posture *launch_postures(struct launch *launch)
{
    struct inspection_state *inspection = &launch->inspection;
    if (!inspection->postures)
        return NULL;
    for (size_t i = 0; i < launch->plan->world_size; i++)
        if (inspection->dumps[i].length && inspection->postures[i].frames.count == 0)
            stacks_read_faulthandler(buffer_text(&inspection->dumps[i]),
                                     &inspection->postures[i].frames);
    postures_describe(inspection->postures, launch->plan->world_size);
    return inspection->postures;
}

millis launch_last_active(const struct launch *launch)
{
    millis output = launch->relay ? relay_last_active(launch->relay) : 0;
    return output > launch->last_progress ? output : launch->last_progress;
}

millis launch_last_output(const struct launch *launch, size_t rank)
{
    return rank_logs_last_written(relay_logs(launch->relay), rank);
}
