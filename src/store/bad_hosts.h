/* Remembers bad hosts. A run's record lists the run's own as `bad_hosts`. One file beside the
 * user's runs lists those of all runs, so that later runs are warned. docs/formats.md has the
 * keys. */
#pragma once

#include "base/buffer.h"
#include "job/hosts.h"
#include "supervise/run_event.h"

#include <jansson.h>

#define BAD_HOSTS_MEMORY (7 * DAY)

/* Adds an EVENT_BAD_HOST to a list. The new entry replaces any earlier entry for that host. */
void bad_hosts_note(json_t *list, const struct run_event *event);
/* Adds the labels of the hosts whose faults have not expired. The list may be NULL. */
void bad_hosts_list(const json_t *list, struct strv *labels);
/* As in "node2, 3h ago: lost host ...". The caller frees it. */
char *bad_hosts_describe(const json_t *entry);

/* The path of the file of all runs, or NULL if the user has no state directory. The caller frees
 * it. */
char *bad_hosts_path(void);
/* A sink_store_fn, which adds a run's list to that file. */
int bad_hosts_store(const char *path, struct buffer *list);
/* Warns of each of these hosts that the file of all runs lists. */
void bad_hosts_warn(const struct hosts *hosts);
