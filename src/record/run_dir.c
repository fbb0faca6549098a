#include "record/run_dir.h"

#include "base/file.h"
#include "base/random.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/file.h>
#include <time.h>
#include <unistd.h>

char *run_id_create(void)
{
    char stamp[32] = "";
    struct tm utc;
    strftime(stamp, sizeof stamp, "%Y%m%d-%H%M%S", gmtime_r(&(time_t){time(NULL)}, &utc));
    char *id = random_hex(6);
    str_replace(&id, str_format("%s-%s", stamp, id));
    return id;
}

char *run_dir_usual_place(const char *run_id)
{
    const char *state = getenv("XDG_STATE_HOME");
    const char *home = getenv("HOME");
    if (state && *state == '/')
        return str_format("%s/rankrun/%s", state, run_id);
    return home && *home == '/' ? str_format("%s/.local/state/rankrun/%s", home, run_id) : NULL;
}

static int claim(struct run_dir *directory, mode_t mode, struct error *err)
{
    const char *path = directory->path;
    if (path_make_directories(path, mode) == 0)
        directory->lock_fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (directory->lock_fd < 0 || access(path, W_OK) < 0)
        return fail(err, "cannot use the run directory %s: %s", path, strerror(errno));
    /* Some network file systems have no locks; that is no reason to refuse. */
    if (flock(directory->lock_fd, LOCK_EX | LOCK_NB) < 0 && errno == EWOULDBLOCK)
        return fail(err, "the run directory %s is in use by another run", path);
    /* A run that was refused started no rank, and is worth nothing to keep. */
    if (faccessat(directory->lock_fd, "rank-0.log", F_OK, 0) == 0 ||
        faccessat(directory->lock_fd, RUN_DIR_ROLES, F_OK, 0) == 0)
        return fail(err, "the run directory %s already holds a run", path);
    return 0;
}

int run_dir_open(struct run_dir *directory, const char *wanted, const char *run_id,
                 struct error *err)
{
    *directory = (struct run_dir){wanted ? str_copy(wanted) : run_dir_usual_place(run_id), -1};
    if (!directory->path)
        return fail(
            err,
            "there is no place for a run directory, as neither XDG_STATE_HOME nor HOME is set");
    if (claim(directory, wanted ? 0777 : 0700, err) == 0)
        return 0;
    run_dir_close(directory);
    return -1;
}

void run_dir_close(struct run_dir *directory)
{
    if (directory->path)
        fd_close(&directory->lock_fd);
    str_replace(&directory->path, NULL);
}

void run_dir_reserve(const struct run_dir *directory, size_t plan_size)
{
    enum { ROOM_BESIDES = 64 << 10 };
    static const char name[] = ".reserve";
    int fd =
        plan_size ? openat(directory->lock_fd, name, O_WRONLY | O_CREAT | O_CLOEXEC, 0600) : -1;
    if (fd >= 0)
        posix_fallocate(fd, 0, (off_t)(plan_size + ROOM_BESIDES));
    else
        unlinkat(directory->lock_fd, name, 0);
    fd_close(&fd);
}

void run_dir_register(const struct run_dir *directory, const char *run_id)
{
    char *home = run_dir_usual_place("");
    char *link = run_dir_usual_place(run_id);
    char *real = realpath(directory->path, NULL);
    /* A submitted job may be there already. */
    if (home && real && path_make_directories(home, 0700) == 0)
        (void)!symlink(real, link);
    free(real);
    free(link);
    free(home);
}

void run_dir_unregister(const char *run_id)
{
    char *link = run_dir_usual_place(run_id);
    if (link)
        unlink(link);
    free(link);
}

bool run_dir_is_held(const char *path)
{
    int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    bool is_held = fd >= 0 && flock(fd, LOCK_SH | LOCK_NB) < 0 && errno == EWOULDBLOCK;
    fd_close(&fd);
    return is_held;
}

static char *add_suffixes(const char *text, const char *separator)
{
    static const char *const parts[][2] = {{"task", "SLURM_ARRAY_TASK_ID"},
                                           {"requeue", "SLURM_RESTART_COUNT"}};
    char *whole = str_copy_or_null(text);
    for (size_t i = 0; whole && getenv(SUBMITTED_VARIABLE) && i < COUNT_OF(parts); i++)
        if (getenv(parts[i][1]))
            str_replace(&whole, str_format("%s%s%s-%s", whole, separator, parts[i][0],
                                           getenv(parts[i][1])));
    return whole;
}

char *run_id_of_submission(void)
{
    return add_suffixes(getenv(SUBMITTED_VARIABLE), "-");
}

char *run_dir_of_submission(const char *run_dir)
{
    return add_suffixes(run_dir, "/");
}
