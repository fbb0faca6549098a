/* Runs the command of --on-event for each event, with the event's JSON on its standard input. */
#pragma once

#include "job/job.h"

struct event_command;

/* The job is borrowed. For NULL, or a job without the option, this returns NULL, which the other
 * functions accept. */
struct event_command *event_command_create(const struct job *job);
/* Queues the event, and returns at once. */
void event_command_send(struct event_command *runner, const char *name, const char *json);
/* Gives the commands a few seconds to end, kills the rest, and frees the runner. This call waits,
 * so it is not for callbacks. */
void event_command_finish(struct event_command *runner);
/* Creates, sends and finishes, for a process that has only one event. */
void event_command_tell(const struct job *job, const char *name, const char *json);
