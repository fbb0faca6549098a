#include "agent/host/container_entry.h"

#include "base/env.h"
#include "base/file.h"
#include "base/status.h"
#include "base/text.h"
#include "job/variables.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

#define ENTRY_FLAG "--enter-container"
#define USUAL_PATH "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
enum { LARGEST_ENVIRONMENT = 8 << 20 };

void container_entry_add_command(struct strv *argv, pid_t holder, const char *directory)
{
    strv_add_each(argv, CONTAINER_ENTRY_PROGRAM, ENTRY_FLAG);
    strv_printf(argv, "%d", holder);
    strv_add(argv, directory);
}

bool container_entry_is_meant(char *const *argv)
{
    return text_equal(argv[0], CONTAINER_ENTRY_PROGRAM) && text_equal(argv[1], ENTRY_FLAG) &&
           argv[2] && argv[3] && argv[4];
}

/* These describe the holder, and not the image. */
static bool is_of_holder(const char *entry)
{
    static const char *const names[] = {"HOME", "HOSTNAME", "PWD",      "OLDPWD", "SHLVL", "TERM",
                                        "_",    "SLURM_*",  "SLURMD_*", "SRUN_*", NULL};
    return env_name_matches(entry, names) || variable_describes_host(entry) ||
           variable_describes_launch(entry);
}

static bool stays_outside(const char *entry)
{
    static const char *const names[] = {"PATH", "LD_LIBRARY_PATH", "LD_PRELOAD", "PYTHONHOME",
                                        NULL};
    return env_name_matches(entry, names) || text_starts_with(entry, CONTAINER_ENTRY_PREFIX);
}

/* The image's variables beat the inherited ones, and those with the prefix beat both. */
static struct strv compose_environment(const struct strv *outside, struct strv *of_image)
{
    struct strv env = {0};
    strv_add_all(&env, outside);
    env_drop(&env, stays_outside);
    env_drop(of_image, is_of_holder);
    /* pyxis gives the holder the host's variables too. */
    for (size_t i = 0; i < of_image->count; i++)
        if (!stays_outside(of_image->items[i]) || !strv_contains(outside, of_image->items[i]))
            env_put(&env, of_image->items[i]);
    env_offer(&env, "PATH", USUAL_PATH);
    for (size_t i = 0; i < outside->count; i++)
        if (text_starts_with(outside->items[i], CONTAINER_ENTRY_PREFIX))
            env_put(&env, outside->items[i] + strlen(CONTAINER_ENTRY_PREFIX));
    if (env_get(&env, "PREPEND_PATH"))
        env_prepend(&env, "PATH", env_get(&env, "PREPEND_PATH"));
    env_unset(&env, "PREPEND_PATH");
    return env;
}

static int open_namespace(const char *process, const char *kind, ino_t *identity)
{
    char *path = str_format("/proc/%s/ns/%s", process, kind);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    struct stat info = {0};
    if (fd >= 0 && fstat(fd, &info) == 0)
        *identity = info.st_ino;
    free(path);
    return fd;
}

/* Root's podman makes no user namespace, and a process cannot enter its own. */
static int enter(const char *holder)
{
    ino_t own = 0;
    ino_t theirs = 0;
    ino_t of_mounts = 0;
    int users = open_namespace(holder, "user", &theirs);
    int mounts = open_namespace(holder, "mnt", &of_mounts);
    char *path = str_format("/proc/%s/root", holder);
    int root = open(path, O_PATH | O_CLOEXEC);
    free(path);
    if (users < 0 || mounts < 0 || root < 0 || open_namespace("self", "user", &own) < 0)
        return -1;
    if ((own != theirs && setns(users, CLONE_NEWUSER) < 0) || setns(mounts, CLONE_NEWNS) < 0 ||
        fchdir(root) < 0 || chroot(".") < 0)
        return -1;
    return chdir("/");
}

static int complain(const char *deed, const char *object, int status)
{
    fprintf(stderr, "rankrun: cannot %s %s: %s\n", deed, object, strerror(errno));
    return status;
}

_Noreturn void container_entry_run(char *const *argv)
{
    struct strv outside = {0};
    struct strv of_image = {0};
    struct buffer packed = {0};
    char *path = str_format("/proc/%s/environ", argv[2]);
    int result = file_read(path, LARGEST_ENVIRONMENT, &packed) < 0 ? -1 : enter(argv[2]);
    free(path);
    if (result < 0)
        _exit(complain("enter the container of process", argv[2], STATUS_OWN_FAILURE));
    prctl(PR_SET_PDEATHSIG, SIGKILL); /* a change of credentials has cleared it */
    if (chdir(argv[3]) < 0)
        _exit(complain("enter, in the container, the directory", argv[3], STATUS_OWN_FAILURE));
    strv_add_array(&outside, environ);
    strv_add_packed(&of_image, buffer_text(&packed), packed.length);
    struct strv env = compose_environment(&outside, &of_image);
    environ = env.items;
    execvp(argv[4], argv + 4);
    _exit(complain("execute", argv[4], errno == ENOENT ? STATUS_NOT_FOUND : STATUS_CANNOT_EXECUTE));
}
