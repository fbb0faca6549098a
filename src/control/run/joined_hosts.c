/* The first host's dealings with the peers of a joined job: it admits those that call late, and
 * tells all how the job fares. */
#include "control/run/internal.h"
#include "engine/join/rendezvous.h"
#include "output/event_text.h"
#include "output/events.h"

#include <signal.h>
#include <stdlib.h>

enum { LONGEST_NEWS = 2000 };

static struct message describe_standing(const struct run *run)
{
    const struct job *job = run->spec->job;
    const struct run_record *record = recorder_record(run->recorder);
    uint32_t used_restarts = run->supervisor.recovery.restarts;
    return (struct message){
        .type = MSG_JOB_NEWS,
        .news = {.standing = {str_copy(job->run_id), record->attempts, used_restarts},
                 .world_size = record->world_size,
                 .may_restart = job_is_elastic(job) || used_restarts < job->restarts}};
}

static void on_arrival(void *context, uint32_t node_rank)
{
    struct run *run = context;
    struct message message = describe_standing(run);
    message.news.level = LEVEL_NEWS;
    message.news.text = str_format("this host has joined run %s, and waits for its next attempt",
                                   run->spec->job->run_id);
    rendezvous_tell(run->spec->rendezvous, node_rank, &message);
    message_free(&message);
    /* It may be another machine than the one that had that name. */
    json_object_del(run->shared.first_health, run->spec->hosts.items[node_rank].label);
    run_tell(run, (struct input){.kind = INPUT_HOST_CALLED, .index = node_rank});
}

static void on_stop_request(void *context)
{
    note(LEVEL_NEWS, "a joined host asks for the job to end");
    run_tell(context, (struct input){.kind = INPUT_SIGNAL, .index = SIGTERM, .is_request = true});
}

void joined_hosts_admit(struct run *run, bool is_attempting)
{
    struct rendezvous *rendezvous = run->spec->rendezvous;
    if (!rendezvous || !job_may_restart(run->spec->job))
        return;
    bool is_port_needed = is_attempting && rendezvous_shares_port(rendezvous);
    rendezvous_admit(rendezvous, (struct arrival_handler){is_port_needed ? NULL : on_arrival,
                                                          on_stop_request, run});
}

static bool concerns_peers(const struct run_event *event)
{
    switch (event->kind) {
    case EVENT_FAILED:
        return event->goes_on;
    case EVENT_STOPPING:
        return event->failure.kind == FAILURE_GROWTH;
    case EVENT_STARTED:
    case EVENT_RESTARTING:
    case EVENT_RESTART_FAILED:
    case EVENT_AWAITING_OLD_RANKS:
    case EVENT_RESIZED:
        return true;
    default:
        return false;
    }
}

/* Each host has shown its own ranks' last lines already, so a failure's cause is enough. */
void joined_hosts_tell(const struct run *run, const struct run_event *event)
{
    const struct rendezvous *rendezvous = run->spec->rendezvous;
    if (!rendezvous || !concerns_peers(event))
        return;
    struct message message = describe_standing(run);
    enum log_level level = LEVEL_NEWS;
    char *text = event_text(event, &level);
    message.news.level = level;
    message.news.is_failure = event->kind == EVENT_FAILED;
    if (text)
        message.news.text = str_format("%.*s", LONGEST_NEWS,
                                       message.news.is_failure ? event->report->message : text);
    for (uint32_t i = 1; i < run->spec->job->nodes; i++)
        rendezvous_tell(rendezvous, i, &message);
    message_free(&message);
    free(text);
}
