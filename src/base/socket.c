#include "base/socket.h"

#include "base/duration.h"
#include "base/file.h"

#include <errno.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>

/* A cluster's name server drops a query now and then, most of all when every host asks at once. */
enum { LOOKUP_PATIENCE_MS = 1500, LOOKUP_PAUSE_MS = 250 };

int socket_bind_everywhere(uint32_t port, bool reuse)
{
    struct sockaddr_in6 any6 = {.sin6_family = AF_INET6, .sin6_port = htons((uint16_t)port)};
    struct sockaddr_in any4 = {.sin_family = AF_INET, .sin_port = htons((uint16_t)port)};
    int fd = socket(AF_INET6, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    bool ipv6 = fd >= 0;
    if (ipv6)
        setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &(int){0}, sizeof(int));
    else
        fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0)
        return -1;
    setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){reuse}, sizeof(int));
    if (ipv6 ? bind(fd, (struct sockaddr *)&any6, sizeof any6) < 0
             : bind(fd, (struct sockaddr *)&any4, sizeof any4) < 0)
        fd_close(&fd);
    return fd;
}

uint32_t socket_port(int fd)
{
    struct sockaddr_in6 own = {0}; /* IPv4 keeps its port in the same place */
    getsockname(fd, (struct sockaddr *)&own, &(socklen_t){sizeof own});
    return ntohs(own.sin6_port);
}

/* Of a name's addresses, IPv4 is the likelier to be routed. */
static const struct addrinfo *likeliest(const struct addrinfo *addresses)
{
    for (const struct addrinfo *at = addresses; at; at = at->ai_next)
        if (at->ai_family == AF_INET)
            return at;
    return addresses;
}

int socket_start_connecting(const char *address, uint32_t port, const char **problem)
{
    char service[16];
    snprintf(service, sizeof service, "%u", port);
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV};
    struct addrinfo *addresses = NULL;
    millis deadline = clock_now() + LOOKUP_PATIENCE_MS;
    int failure = getaddrinfo(address, service, &hints, &addresses);
    for (int tries = 1; failure && (tries == 1 || clock_now() < deadline); tries++) {
        poll(NULL, 0, LOOKUP_PAUSE_MS);
        failure = getaddrinfo(address, service, &hints, &addresses);
    }
    if (failure || !addresses) {
        *problem = gai_strerror(failure);
        return -1;
    }
    const struct addrinfo *target = likeliest(addresses);
    int fd = socket(target->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd >= 0 && connect(fd, target->ai_addr, target->ai_addrlen) < 0 && errno != EINPROGRESS)
        fd_close(&fd);
    if (fd < 0)
        *problem = strerror(errno);
    freeaddrinfo(addresses);
    return fd;
}

void socket_send_promptly(int fd)
{
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
}

static struct sockaddr_un name_of(const char *path)
{
    struct sockaddr_un name = {.sun_family = AF_UNIX};
    snprintf(name.sun_path, sizeof name.sun_path, "%s", path);
    return name;
}

int socket_claim_name(const char *name)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    size_t length = min_size(strlen(name), sizeof address.sun_path - 1);
    memcpy(address.sun_path + 1, name, length);
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd >= 0 && bind(fd, (struct sockaddr *)&address,
                        (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + length)) < 0)
        fd_close(&fd);
    return fd;
}

int socket_listen_at(const char *path)
{
    struct sockaddr_un name = name_of(path);
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd >= 0 &&
        (bind(fd, (struct sockaddr *)&name, sizeof name) < 0 || listen(fd, SOMAXCONN) < 0))
        fd_close(&fd);
    return fd;
}

int socket_connect_to(const char *path)
{
    struct sockaddr_un name = name_of(path);
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd >= 0 && connect(fd, (struct sockaddr *)&name, sizeof name) < 0)
        fd_close(&fd);
    return fd;
}

/* A message of one byte, with room for descriptors. */
struct carrier {
    char byte;
    struct iovec vector;
    struct msghdr message;
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(SOCKET_MOST_FDS * sizeof(int))];
};

static void carrier_init(struct carrier *carrier, size_t fd_count)
{
    *carrier = (struct carrier){
        .vector = {&carrier->byte, 1},
        .message = {.msg_iov = &carrier->vector,
                    .msg_iovlen = 1,
                    .msg_control = carrier->control,
                    .msg_controllen = fd_count ? CMSG_SPACE(fd_count * sizeof(int)) : 0},
    };
}

int socket_send_fds(int socket_fd, const int *fds, size_t count)
{
    struct carrier carrier;
    carrier_init(&carrier, count);
    struct cmsghdr *header = CMSG_FIRSTHDR(&carrier.message);
    if (header) {
        header->cmsg_len = CMSG_LEN(count * sizeof *fds);
        header->cmsg_level = SOL_SOCKET;
        header->cmsg_type = SCM_RIGHTS;
        memcpy(CMSG_DATA(header), fds, count * sizeof *fds);
    }
    return sendmsg(socket_fd, &carrier.message, 0) == 1 ? 0 : -1;
}

int socket_receive_fds(int socket_fd, int *fds)
{
    struct carrier carrier;
    carrier_init(&carrier, SOCKET_MOST_FDS);
    if (recvmsg(socket_fd, &carrier.message, MSG_CMSG_CLOEXEC) != 1)
        return -1;
    const struct cmsghdr *header = CMSG_FIRSTHDR(&carrier.message);
    size_t length = header ? header->cmsg_len - CMSG_LEN(0) : 0;
    if (length)
        memcpy(fds, CMSG_DATA(header), length);
    return (int)(length / sizeof *fds);
}

enum { KEEP_ALIVE_SECONDS = 2 };

void socket_keep_alive(int fd, millis longest_silence)
{
    setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &(int){1}, sizeof(int));
    setsockopt(fd, IPPROTO_TCP, TCP_KEEPIDLE, &(int){KEEP_ALIVE_SECONDS}, sizeof(int));
    setsockopt(fd, IPPROTO_TCP, TCP_KEEPINTVL, &(int){KEEP_ALIVE_SECONDS}, sizeof(int));
    setsockopt(fd, IPPROTO_TCP, TCP_USER_TIMEOUT,
               &(int){(int)min_millis(longest_silence, INT32_MAX)}, sizeof(int));
}

bool socket_has_fallen_silent(int fd)
{
    struct tcp_info info = {0};
    getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){sizeof info});
    return info.tcpi_last_ack_recv > 2 * SECOND * KEEP_ALIVE_SECONDS;
}

char *socket_peer_address(int fd)
{
    struct sockaddr_storage peer;
    socklen_t size = sizeof peer;
    char text[NI_MAXHOST];
    return getpeername(fd, (struct sockaddr *)&peer, &size) == 0 &&
                   getnameinfo((struct sockaddr *)&peer, size, text, sizeof text, NULL, 0,
                               NI_NUMERICHOST) == 0
               ? str_copy(text)
               : NULL;
}

bool socket_resolve(const char *name, struct strv *addresses)
{
    struct addrinfo *found = NULL;
    if (getaddrinfo(name, NULL, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found) != 0)
        return false;
    char text[NI_MAXHOST];
    for (const struct addrinfo *each = found; each; each = each->ai_next)
        if (getnameinfo(each->ai_addr, each->ai_addrlen, text, sizeof text, NULL, 0,
                        NI_NUMERICHOST) == 0)
            strv_add(addresses, text);
    freeaddrinfo(found);
    return true;
}

bool socket_is_own_address(const char *address)
{
    struct addrinfo *found = NULL;
    if (getaddrinfo(address, NULL, &(struct addrinfo){.ai_socktype = SOCK_DGRAM}, &found) != 0)
        return false;
    bool is_own = false;
    for (const struct addrinfo *each = found; each && !is_own; each = each->ai_next) {
        int fd = socket(each->ai_family, SOCK_DGRAM | SOCK_CLOEXEC, 0);
        is_own = fd >= 0 && bind(fd, each->ai_addr, each->ai_addrlen) == 0;
        fd_close(&fd);
    }
    freeaddrinfo(found);
    return is_own;
}
