#include "control/couriers.h"

#include "agent/dock.h"
#include "base/status.h"
#include "engine/launcher/courier.h"
#include "link/channel.h"

#include <stdlib.h>
#include <strings.h>

struct visit {
    struct couriers *couriers;
    struct channel *channel;
    uint32_t id;
};

struct couriers {
    struct loop *loop;
    struct fleet *fleet;
    const struct strv *host_names;
    size_t next_host; /* launchers mostly go through them in order */
    struct dock dock;
    struct visit **visits; /* by id */
    size_t count;
};

void couriers_note_done(struct couriers *couriers, const struct errand_done *done)
{
    if (done->id >= couriers->count)
        return;
    struct channel *channel = couriers->visits[done->id]->channel;
    channel_send(channel, &(struct message){.type = MSG_ERRAND_DONE, .errand_done = *done});
    channel_close(channel);
}

static void on_errand(void *context, struct message *message)
{
    const struct visit *visit = context;
    struct couriers *couriers = visit->couriers;
    const struct strv *names = couriers->host_names;
    if (message->type != MSG_ERRAND)
        return;
    message->errand.id = visit->id;
    for (size_t tried = 0; tried < names->count; tried++) {
        size_t host = couriers->next_host++ % names->count;
        if (strcasecmp(names->items[host], message->errand.host) == 0) {
            fleet_send(couriers->fleet, host, message);
            return;
        }
    }
    char *complaint = str_format("%s is not one of this job's hosts\n", message->errand.host);
    couriers_note_done(couriers, &(struct errand_done){visit->id, STATUS_SSH_FAILED, complaint});
    free(complaint);
}

/* As with ssh, the command goes on. */
static void on_courier_gone(void *context, const char *problem)
{
    (void)context;
    (void)problem;
}

static void on_arrival(void *context, int fd)
{
    struct couriers *couriers = context;
    struct visit *visit = mem_array(1, sizeof *visit);
    visit->couriers = couriers;
    visit->id = (uint32_t)couriers->count;
    visit->channel = channel_create(
        couriers->loop, fd, fd, (struct channel_handlers){on_errand, on_courier_gone, NULL, visit});
    couriers->visits = mem_grow(couriers->visits, couriers->count, sizeof(struct visit *));
    couriers->visits[couriers->count++] = visit;
}

struct couriers *couriers_create(struct loop *loop, struct fleet *fleet, const char *dock,
                                 const struct strv *host_names, struct error *err)
{
    struct couriers *couriers = mem_array(1, sizeof *couriers);
    *couriers = (struct couriers){.loop = loop,
                                  .fleet = fleet,
                                  .host_names = host_names,
                                  .dock = {.arrived = on_arrival, .context = couriers}};
    if (dock_open(&couriers->dock, loop, dock, COURIER_NAME, err) == 0)
        return couriers;
    couriers_destroy(couriers);
    return NULL;
}

void couriers_stop_listening(struct couriers *couriers)
{
    dock_close(&couriers->dock);
}

void couriers_destroy(struct couriers *couriers)
{
    if (!couriers)
        return;
    dock_close(&couriers->dock);
    for (size_t i = 0; i < couriers->count; i++) {
        channel_destroy(couriers->visits[i]->channel);
        free(couriers->visits[i]);
    }
    free(couriers->visits);
    free(couriers);
}
