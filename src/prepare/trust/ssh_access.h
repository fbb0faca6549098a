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

/* A job like this one, whose ssh shares no connection and takes these options first. Only its
 * `ssh_options` are to be freed. */
struct ssh_settings ssh_access_settings(const struct ssh_settings *ssh, char *const *options);

/* Many clusters have ssh forget host keys. If the first host is one such, adds the option that has
 * it keep them. */
void ssh_access_keep_host_keys(const struct ssh_settings *ssh, const struct hosts *hosts,
                               struct strv *options);
/* Returns one for each host. It records nothing, and sends no secret. */
struct ssh_access *ssh_access_probe(const struct ssh_settings *ssh, const struct hosts *hosts);
void ssh_access_free(struct ssh_access *accesses, size_t count);
/* `env` has the password. Hosts that refuse it get a problem. */
void ssh_access_try_password(const struct ssh_settings *ssh, const struct hosts *hosts,
                             struct ssh_access *accesses, const struct strv *env);
/* Logs in afresh with nothing but keys. Returns a problem or NULL for each; the caller frees all.
 */
char **ssh_access_prove(const struct ssh_settings *ssh, const struct hosts *hosts, size_t width);
