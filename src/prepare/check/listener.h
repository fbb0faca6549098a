/* The far end of the network's measurements. A caller sends the token, then one request
 * per byte. */
#pragma once

enum {
    REQUEST_CLOCK = 'c', /* answered with microseconds since 1970, as 8 bytes */
    REQUEST_SINK = 's',  /* all that follows is counted; answered at its end with 8 bytes */
};

/* Serves the bound TCP socket, and answers datagrams on its port that start with the token. */
_Noreturn void listener_serve(int socket_fd, int datagram_fd, const char *token);
long long listener_clock(void);
