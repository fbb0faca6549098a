/* How ssh logs in. A command starts from the job's settings, and changes them to suit its work. */
#pragma once

#include "job/job.h"

struct ssh_settings {
    uint32_t port;         /* of the hosts that state none, or 0 */
    struct strv options;   /* as after -o; of two with one key, ssh takes the first */
    struct strv arguments; /* from --engine-arg */
    millis persist;
    millis lost_timeout;
    bool logs_in_here; /* this machine too is reached by ssh */
};

struct ssh_settings ssh_settings_of(const struct job *job);
/* A copy in which `options` win over the settings' own. The list ends with NULL. */
struct ssh_settings ssh_settings_with(const struct ssh_settings *settings, char *const *options);
void ssh_settings_free(struct ssh_settings *settings);
