/* The local engine: each agent is a child of the controller. */
#include "engine/carrier.h"
#include "engine/engine.h"

#include <errno.h>
#include <stdlib.h>

struct local {
    struct engine_request request;
    struct carrier *carriers;
    int start_error;
};

static void *local_start(const struct engine_request *request, struct error *err)
{
    (void)err;
    struct local *local = mem_array(1, sizeof *local);
    local->request = *request;
    local->carriers = mem_array(request->hosts->count, sizeof *local->carriers);
    for (size_t i = 0; i < request->hosts->count; i++) {
        int fd = carrier_start_agent(&local->carriers[i], request->loop);
        if (fd >= 0) {
            request->events.linked(request->events.context, i,
                                   (struct agent_link){fd, NULL, false});
        } else {
            local->start_error = errno;
            request->events.finished(request->events.context, i);
        }
    }
    return local;
}

static void local_child_ended(void *state, pid_t pid, int wait_status)
{
    struct local *local = state;
    for (size_t i = 0; i < local->request.hosts->count; i++)
        if (carrier_note_exit(&local->carriers[i], pid, wait_status))
            local->request.events.finished(local->request.events.context, i);
}

static char *local_explain(void *state, size_t agent)
{
    struct local *local = state;
    struct carrier *carrier = &local->carriers[agent];
    if (!carrier->pid && !carrier->has_ended)
        return str_format("cannot start rankrun's agent: %s", strerror(local->start_error));
    return carrier_explain(carrier, "rankrun's agent");
}

static void local_add_command(const struct job *job, const struct hosts *hosts, struct strv *words)
{
    (void)job;
    (void)hosts;
    strv_add(words, "rankrun");
    strv_add(words, "agent");
}

static void local_destroy(void *state)
{
    struct local *local = state;
    for (size_t i = 0; i < local->request.hosts->count; i++)
        carrier_reset(&local->carriers[i]);
    free(local->carriers);
    free(local);
}

const struct engine engine_local = {
    .name = "local",
    .start = local_start,
    .child_ended = local_child_ended,
    .explain = local_explain,
    .add_command = local_add_command,
    .destroy = local_destroy,
};
