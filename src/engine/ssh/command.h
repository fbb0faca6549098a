/* The ssh command line, and the sockets of kept connections. */
#pragma once

#include "engine/ssh/settings.h"
#include "job/hosts.h"

struct ssh_sockets {
    char *directory; /* NULL when connections are not kept */
};

/* The sockets' directory, or NULL if no connection is to be kept. The caller frees the path. */
char *ssh_sockets_directory(const struct ssh_settings *settings);
/* Returns a warning, which the caller frees, if connections cannot be kept. Else NULL. */
char *ssh_sockets_open(struct ssh_sockets *sockets, const struct ssh_settings *settings);
void ssh_sockets_free(struct ssh_sockets *sockets);
/* Whether there is a kept connection to this host. */
bool ssh_sockets_hold(const struct ssh_sockets *sockets, const struct ssh_settings *settings,
                      const struct host *host);
/* Removes the socket of the host's kept connection. Jobs that still use the connection keep it. */
void ssh_sockets_forget(const struct ssh_sockets *sockets, const struct ssh_settings *settings,
                        const struct host *host);

/* Adds all words but the remote command. With no `sockets`, sharing connections is left to the
 * user's own ssh configuration. */
void ssh_add_command(struct strv *argv, const struct ssh_settings *settings,
                     const struct host *host, const struct ssh_sockets *sockets);
/* The command that prints ssh's settings for the host. */
void ssh_add_query(struct strv *argv, const struct ssh_settings *settings, const struct host *host);
/* Makes a command from ssh_add_command report a jump host's failure. From 9.6 on, OpenSSH logs that
 * failure below the level of an error. */
void ssh_raise_log_level(struct strv *argv);
/* Whether the user's configuration might share a connection, as is usual at sites with two-factor
 * login. */
bool ssh_user_may_share_connections(void);
