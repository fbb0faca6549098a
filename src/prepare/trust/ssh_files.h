/* The files of this machine that ssh uses for a host. */
#pragma once

#include "prepare/trust/ssh_access.h"

/* The file in which ssh records this host. The caller frees it. */
char *ssh_access_known_hosts(const struct ssh_access *access);
/* All such files for UserKnownHostsFile, each after a space. The caller frees the text. */
char *ssh_access_quote_known_hosts(const struct ssh_access *access);
void ssh_access_list_identities(const struct ssh_access *access, struct strv *files);
