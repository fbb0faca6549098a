/* How a host admits this machine, found out with plain ssh before any agent can be there. */
#pragma once

#include "base/buffer.h"
#include "job/hosts.h"
#include "job/job.h"

#define DOOR_PASSWORD_OPTIONS "BatchMode=no", "NumberOfPasswordPrompts=1"

struct door {
    char *problem;
    struct strv settings;   /* from "ssh -G", as NAME=VALUE */
    struct buffer new_keys; /* lines for known_hosts, if it was not known */
    bool needs_password;
};

/* A job like this one, whose ssh shares no connection and takes these options first. Only its
 * `ssh_options` are to be freed. */
struct job doors_adapt_job(const struct job *job, char *const *options);

/* Many clusters have ssh forget host keys. If the first host is one such, adds the option that has
 * it keep them. */
void doors_keep_host_keys(const struct job *job, const struct hosts *hosts, struct strv *options);
/* Returns one for each host. It records nothing, and sends no secret. */
struct door *doors_knock(const struct job *job, const struct hosts *hosts);
void doors_free(struct door *doors, size_t count);
/* `env` has the password. Hosts that refuse it get a problem. */
void doors_try_password(const struct job *job, const struct hosts *hosts, struct door *doors,
                        const struct strv *env);
/* Logs in afresh with nothing but keys. Returns a problem or NULL for each; the caller frees all.
 */
char **doors_prove(const struct job *job, const struct hosts *hosts, size_t width);
