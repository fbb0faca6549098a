/* A joined host's own record of the run, by which ps and stop find the run on that host. There is
 * none where the first host's record can be seen. The logs are only the first host's. */
#pragma once

#include "job/job.h"
#include "link/message.h"

struct peer_record;

/* `stop` is called when "rankrun stop" asks for that. */
struct peer_record *peer_record_create(const struct job *job, void (*stop)(void *context),
                                       void *context);
void peer_record_note_news(struct peer_record *record, const struct job_news *news);
/* Records the end, and frees the record. It waits, so it is not for callbacks. */
void peer_record_finish(struct peer_record *record, int status, bool is_stop, const char *reason);
