/* How a host admits this machine, found out with plain ssh before any agent can be there. */
#pragma once

#include "base/buffer.h"
#include "engine/ssh/settings.h"
#include "job/hosts.h"

#define SSH_ACCESS_PASSWORD_OPTIONS "BatchMode=no", "NumberOfPasswordPrompts=1"

struct ssh_access {
    char *problem;
    struct strv settings;   /* from "ssh -G", as NAME=VALUE */
    struct buffer new_keys; /* lines for known_hosts, if it was not known */
    bool needs_password;
};

/* Returns a copy of the settings that shares no connection, and has these options first. The caller
 * frees the copy with ssh_settings_free. */
struct ssh_settings ssh_access_settings(const struct ssh_settings *ssh, char *const *options);

/* Many clusters tell ssh to forget host keys. If that holds for the first host, adds an option that
 * makes ssh keep the keys. */
void ssh_access_keep_host_keys(const struct ssh_settings *ssh, const struct hosts *hosts,
                               struct strv *options);
/* Tries a login to each host, and returns one result for each. Records no key, and sends no
 * password. */
struct ssh_access *ssh_access_probe(const struct ssh_settings *ssh, const struct hosts *hosts);
void ssh_access_free(struct ssh_access *accesses, size_t count);
/* `env` has the password. Hosts that refuse it get a problem. */
void ssh_access_try_password(const struct ssh_settings *ssh, const struct hosts *hosts,
                             struct ssh_access *accesses, const struct strv *env);
/* Logs in afresh with keys alone. Returns a problem or NULL for each host. The caller frees the
 * problems and the array. */
char **ssh_access_prove(const struct ssh_settings *ssh, const struct hosts *hosts, size_t width);
