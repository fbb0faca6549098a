/* Runs the command of --on-event for each event, with the event's JSON on its standard input. */
#pragma once

struct event_command;

/* `command` is a line for sh, and is borrowed. Without one this returns NULL, which the other
 * functions accept. */
struct event_command *event_command_create(const char *command);
/* It never waits. */
void event_command_send(struct event_command *runner, const char *name, const char *json);
/* Gives the commands a few seconds to end, kills the rest, and frees the runner. This call waits,
 * so it is not for callbacks. */
void event_command_finish(struct event_command *runner);
/* All three, for a process that has only one event to tell of. */
void event_command_tell(const char *command, const char *name, const char *json);
