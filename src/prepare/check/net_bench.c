#include "prepare/check/net_bench.h"

#include "base/file.h"
#include "base/socket.h"
#include "prepare/check/listener.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdlib.h>
#include <unistd.h>

/* The kernel repeats a lost SYN after a second. */
#define CONNECT_TIMEOUT ((millis)2500)
#define LOAD_TIME ((millis)200)
enum {
    TARGET_WORDS = 3,
    PINGS = 5,
    TIMEOUT_SECONDS = 5,
    DATAGRAM_TRIES = 4,
    DATAGRAM_WAIT_MS = 250
};
enum { PIECE_SIZE = 256 << 10, IPV4_HEADERS = 28, IPV6_HEADERS = 48, LARGEST_DATAGRAM = 65000 };

static char filler[PIECE_SIZE];

static int bind_datagrams_like(int socket_fd)
{
    struct sockaddr_storage own = {0};
    socklen_t size = sizeof own;
    getsockname(socket_fd, (struct sockaddr *)&own, &size);
    int fd = socket(own.ss_family, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (fd >= 0 && bind(fd, (struct sockaddr *)&own, size) < 0)
        fd_close(&fd);
    return fd;
}

int net_bench_listen_remote_op(char **words, struct strv *answer, struct error *err)
{
    int fd = socket_bind_everywhere(0, false);
    int datagram_fd = fd < 0 ? -1 : bind_datagrams_like(fd);
    pid_t pid = fd < 0 || listen(fd, SOMAXCONN) < 0 ? -1 : fork();
    if (pid == 0)
        listener_serve(fd, datagram_fd, words[0]);
    if (pid > 0)
        strv_printf(answer, "port=%u", socket_port(fd));
    fd_close(&datagram_fd);
    fd_close(&fd);
    return pid < 0 ? fail(err, "cannot listen on a TCP port: %s", strerror(errno)) : 0;
}

static int start_connecting(char **target, const char **problem)
{
    return socket_start_connecting(target[1], (uint32_t)strtoul(target[2], NULL, 10), problem);
}

/* Leaves the socket blocking, with the token sent. Returns what is wrong, or NULL. */
static const char *finish_connecting(int fd, const char *token, millis deadline)
{
    int reason = 0;
    millis left = deadline - clock_now();
    if (poll(&(struct pollfd){.fd = fd, .events = POLLOUT}, 1, left > 0 ? (int)left : 0) <= 0)
        return "no answer";
    getsockopt(fd, SOL_SOCKET, SO_ERROR, &reason, &(socklen_t){sizeof reason});
    if (reason)
        return strerror(reason);
    struct timeval timeout = {.tv_sec = TIMEOUT_SECONDS};
    fcntl(fd, F_SETFL, 0);
    setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout);
    setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof timeout);
    socket_send_promptly(fd);
    fd_write_all(fd, token, strlen(token));
    return NULL;
}

static bool read_reply(int fd, long long *reply)
{
    return recv(fd, reply, sizeof *reply, MSG_WAITALL) == sizeof *reply;
}

/* The fastest exchange is the least disturbed, so it gives both figures. */
static char *ping(int fd)
{
    long long best = LLONG_MAX;
    long long lead = 0;
    for (int i = 0; i < PINGS; i++) {
        long long sent = listener_clock();
        long long theirs = 0;
        if (write(fd, &(char){REQUEST_CLOCK}, 1) != 1 || !read_reply(fd, &theirs))
            return str_copy("!something else answers there");
        long long trip = listener_clock() - sent;
        lead = trip < best ? theirs - sent - (trip / 2) : lead;
        best = trip < best ? trip : best;
    }
    return str_format("%lld %lld", best, lead);
}

int net_bench_reach_remote_op(char **words, struct strv *answer, struct error *err)
{
    (void)err;
    size_t count = 0;
    while (words[count])
        count++;
    count /= TARGET_WORDS;
    int *fds = mem_array(count, sizeof *fds);
    const char **problems = mem_array(count, sizeof *problems);
    for (size_t i = 0; i < count; i++)
        fds[i] = start_connecting(words + (i * TARGET_WORDS), &problems[i]);
    millis deadline = clock_now() + CONNECT_TIMEOUT;
    for (size_t i = 0; i < count; i++) {
        const char *token = words[i * TARGET_WORDS];
        const char *problem = fds[i] < 0 ? problems[i] : finish_connecting(fds[i], token, deadline);
        char *link = problem ? str_format("!%s", problem) : NULL;
        if (!link)
            link = *token ? ping(fds[i]) : str_copy("0 0");
        strv_printf(answer, "link=%s", link);
        free(link);
        fd_close(&fds[i]);
    }
    free(problems);
    free(fds);
    return 0;
}

static bool is_echoed(int fd, const char *token, size_t size)
{
    memcpy(filler, token, min_size(strlen(token), sizeof filler));
    for (int i = 0; i < DATAGRAM_TRIES; i++) {
        /* Too large means that a router has told the kernel, which then adapts. */
        if (send(fd, filler, size, 0) < 0 && errno == EMSGSIZE)
            return true;
        if (poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, DATAGRAM_WAIT_MS) > 0 &&
            recv(fd, &(char){0}, 1, 0) == 1)
            return true;
    }
    return false;
}

/* If a firewall drops small datagrams too, no loss is reported. */
static void try_largest_packet(int connected_fd, const char *token, struct strv *answer)
{
    struct sockaddr_storage peer = {0};
    socklen_t size = sizeof peer;
    getpeername(connected_fd, (struct sockaddr *)&peer, &size);
    bool is_ipv6 = peer.ss_family == AF_INET6;
    int level = is_ipv6 ? IPPROTO_IPV6 : IPPROTO_IP;
    int fd = socket(peer.ss_family, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    int mtu = 0;
    if (fd >= 0 && connect(fd, (struct sockaddr *)&peer, size) == 0 &&
        getsockopt(fd, level, is_ipv6 ? IPV6_MTU : IP_MTU, &mtu, &(socklen_t){sizeof mtu}) == 0) {
        setsockopt(fd, level, is_ipv6 ? IPV6_MTU_DISCOVER : IP_MTU_DISCOVER, &(int){IP_PMTUDISC_DO},
                   sizeof(int));
        strv_printf(answer, "mtu=%d", mtu);
        size_t payload =
            min_size((size_t)mtu - (is_ipv6 ? IPV6_HEADERS : IPV4_HEADERS), LARGEST_DATAGRAM);
        /* A busy listener's late echo of a large datagram would pass for that of a small one. */
        if (!is_echoed(fd, token, payload) && is_echoed(fd, token, strlen(token)) &&
            !is_echoed(fd, token, payload))
            strv_add(answer, "drops=1");
    }
    fd_close(&fd);
}

static void measure_rate(int fd, struct strv *answer)
{
    millis began = clock_now();
    long long received = 0;
    /* What is still queued at the end must drain before the answer, so little is queued. */
    setsockopt(fd, IPPROTO_TCP, TCP_NOTSENT_LOWAT, &(int){PIECE_SIZE}, sizeof(int));
    fd_write_all(fd, &(char){REQUEST_SINK}, 1);
    while (clock_now() < began + LOAD_TIME && write(fd, filler, sizeof filler) > 0)
        continue;
    shutdown(fd, SHUT_WR);
    read_reply(fd, &received);
    strv_printf(answer, "rate=%lld", received * SECOND / (clock_now() - began + 1));
}

int net_bench_load_remote_op(char **words, struct strv *answer, struct error *err)
{
    (void)err;
    const char *problem = NULL;
    int fd = start_connecting(words, &problem);
    if (fd >= 0 && !finish_connecting(fd, words[0], clock_now() + CONNECT_TIMEOUT)) {
        try_largest_packet(fd, words[0], answer);
        measure_rate(fd, answer);
    }
    fd_close(&fd);
    return 0;
}
