/* Prepares this machine's logins to the hosts: asks the user to accept new host keys, and for a
 * password where one is needed. */
#pragma once

#include "prepare/trust/ssh_access.h"

struct logins {
    struct ssh_access *accesses; /* one per host; a login works unless there is a problem */
    struct strv env;             /* for ssh */
    int password_fd;
    int keys_recorded;
};

void logins_prepare(struct logins *logins, const struct ssh_settings *ssh, bool accepts_keys,
                    const struct hosts *hosts);
void logins_free(struct logins *logins, size_t host_count);
