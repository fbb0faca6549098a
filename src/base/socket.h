/* Sockets. Functions that return -1 leave the reason in errno. */
#pragma once

#include "base/duration.h"
#include "base/strv.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { SOCKET_MOST_FDS = 4 };

/* A non-blocking TCP socket on every address. Port 0 is any. */
int socket_bind_everywhere(uint32_t port, bool reuse);
uint32_t socket_port(int fd);
/* Begins a non-blocking connection. Sets *problem on failure. A name is looked up with a blocking
 * call, which is repeated for a moment if it fails. */
int socket_start_connecting(const char *address, uint32_t port, const char **problem);
void socket_send_promptly(int fd);
/* Has the kernel close an idle connection whose other host has not answered for so long. A
 * suspended process at the other end does not count as silent. */
void socket_keep_alive(int fd, millis longest_silence);
/* Whether the other host of such a connection has missed its answers. */
bool socket_has_fallen_silent(int fd);
/* The numeric address at the other end, or NULL. The caller frees it. */
char *socket_peer_address(int fd);
/* Adds the name's numeric addresses, and returns whether it has any. */
bool socket_resolve(const char *name, struct strv *addresses);
/* Whether the name or address leads to this machine. */
bool socket_is_own_address(const char *address);

/* Binds an abstract socket, which serves as a lock on the name until the descriptor is closed. */
int socket_claim_name(const char *name);
int socket_listen_at(const char *path);
/* This call blocks. */
int socket_connect_to(const char *path);
/* Passes up to SOCKET_MOST_FDS descriptors, with one byte of data. socket_receive_fds returns how
 * many descriptors came. */
int socket_send_fds(int socket_fd, const int *fds, size_t count);
int socket_receive_fds(int socket_fd, int *fds);
