/* The memory of bad hosts. A run's record has its own as `bad_hosts`, and one file beside the
 * user's runs has those of all runs, so that later runs are warned. docs/formats.md has the keys.
 */
#pragma once

#include "base/buffer.h"
#include "job/hosts.h"
#include "supervise/run_event.h"

#include <jansson.h>

#define BAD_HOSTS_MEMORY (7 * DAY)

/* Puts EVENT_BAD_HOST into a list, in the place of what the list has of that host. */
void bad_hosts_note(json_t *list, const struct run_event *event);
/* Adds the labels of the hosts whose faults have not expired. The list may be NULL. */
void bad_hosts_list(const json_t *list, struct strv *labels);
/* As in "node2, 3h ago: lost host ...". The caller frees it. */
char *bad_hosts_describe(const json_t *entry);

/* NULL if the user has no state directory. The caller frees it. */
char *bad_hosts_path(void);
/* A sink_store_fn, which adds a run's list to that file. */
int bad_hosts_store(const char *path, struct buffer *list);
/* Warns of each of these hosts that the file has. */
void bad_hosts_warn(const struct hosts *hosts);
