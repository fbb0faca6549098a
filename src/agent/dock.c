#include "agent/dock.h"

#include "base/file.h"
#include "base/process.h"
#include "base/random.h"
#include "base/socket.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

enum { NAME_DIGITS = 16 };

char *dock_choose_path(void)
{
    /* Unlike /tmp it is never shared between hosts, and MPI needs it anyway. */
    char *path = random_hex(NAME_DIGITS);
    str_replace(&path, str_format("/dev/shm/rankrun-%s", path));
    return path;
}

static void on_caller(EVENT_ARGS)
{
    const struct dock *dock = context;
    int fd = accept4(event_fd, NULL, NULL, SOCK_CLOEXEC);
    if (fd >= 0)
        dock->arrived(dock->context, fd);
}

int dock_open(struct dock *dock, struct loop *loop, const char *path, const char *program_name,
              struct error *err)
{
    if (mkdir(path, S_IRWXU) < 0)
        return errno == EEXIST
                   ? fail(err, "it is the same machine as another of the job's hosts, which MPI "
                               "would not tell apart; name it once, with slots")
                   : fail(err,
                          "cannot make a directory in /dev/shm: %s; MPI needs that to be writable",
                          strerror(errno));
    dock->path = str_copy(path);
    char *program = path_join(path, program_name);
    char *binary = process_own_binary();
    char *socket_path = path_join(path, "socket");
    int fd = symlink(binary, program) < 0 ? -1 : socket_listen_at(socket_path);
    int result = fd < 0 ? fail(err, "cannot make a socket in %s: %s", path, strerror(errno)) : 0;
    if (fd >= 0) {
        dock->listener = loop_watcher(loop, fd, EV_READ, on_caller, dock);
        event_add(dock->listener, NULL);
    }
    free(socket_path);
    free(binary);
    free(program);
    return result;
}

void dock_close(struct dock *dock)
{
    if (!dock->path)
        return;
    watcher_close(&dock->listener);
    path_remove_starting(dock->path, "");
    rmdir(dock->path);
    str_replace(&dock->path, NULL);
}

int dock_connect(const char *path)
{
    char *socket_path = path_join(path, "socket");
    int fd = socket_connect_to(socket_path);
    int reason = errno;
    free(socket_path);
    errno = reason;
    return fd;
}
