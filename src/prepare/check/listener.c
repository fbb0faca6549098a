#include "prepare/check/listener.h"

#include "base/file.h"
#include "base/socket.h"

#include <poll.h>
#include <signal.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

enum { PIECE_SIZE = 256 << 10, TIMEOUT_SECONDS = 30 };

static char bytes[PIECE_SIZE];

long long listener_clock(void)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return (now.tv_sec * 1000000LL) + (now.tv_nsec / 1000);
}

static void serve_connection(int fd, const char *token)
{
    size_t length = strlen(token);
    setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){.tv_sec = TIMEOUT_SECONDS},
               sizeof(struct timeval));
    socket_send_promptly(fd);
    if (recv(fd, bytes, length, MSG_WAITALL) != (ssize_t)length ||
        memcmp(bytes, token, length) != 0)
        return;
    for (char request = 0; read(fd, &request, 1) == 1;) {
        long long reply = request == REQUEST_CLOCK ? listener_clock() : 0;
        for (ssize_t got; request == REQUEST_SINK && (got = read(fd, bytes, sizeof bytes)) > 0;)
            reply += got;
        fd_write_all(fd, (const char *)&reply, sizeof reply);
    }
}

static void echo(int fd, const char *token)
{
    struct sockaddr_storage sender;
    socklen_t size = sizeof sender;
    ssize_t got = recvfrom(fd, bytes, sizeof bytes, 0, (struct sockaddr *)&sender, &size);
    if (got >= (ssize_t)strlen(token) && memcmp(bytes, token, strlen(token)) == 0)
        sendto(fd, "", 1, 0, (struct sockaddr *)&sender, size);
}

_Noreturn void listener_serve(int socket_fd, int datagram_fd, const char *token)
{
    signal(SIGCHLD, SIG_IGN);
    struct pollfd watched[] = {{.fd = socket_fd, .events = POLLIN},
                               {.fd = datagram_fd, .events = POLLIN}};
    while (poll(watched, COUNT_OF(watched), -1) > 0) {
        if (watched[1].revents)
            echo(datagram_fd, token);
        int fd = watched[0].revents ? accept(socket_fd, NULL, NULL) : -1;
        if (fd >= 0 && fork() == 0) {
            serve_connection(fd, token);
            _exit(0);
        }
        fd_close(&fd);
    }
    _exit(0);
}
