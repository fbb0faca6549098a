#include "store/run_dir.h"

#include "base/file.h"
#include "base/random.h"
#include "base/text.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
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

char *run_dir_record_path(const char *directory)
{
    char *path = path_join(directory, RUN_FILE_ASIDE);
    if (!path_exists(path))
        str_replace(&path, path_join(directory, RUN_FILE));
    return path;
}

enum record_kind { RECORD_ABSENT, RECORD_FOREIGN, RECORD_OF_REFUSAL, RECORD_OF_RUN };

/* Every release has begun its records with these keys, in this order. */
static enum record_kind judge_record(const char *path)
{
    static const char pattern[] = "{\"format\": *, \"run_id\": \"*\", \"status\": \"*\", "
                                  "\"exit_code\": *, \"started\": *, \"attempts\": *";
    struct stat info = {0};
    if (lstat(path, &info) < 0 && errno == ENOENT)
        return RECORD_ABSENT;
    char start[1024];
    if (!S_ISREG(info.st_mode) || file_read_start(path, start, sizeof start) < 0 ||
        fnmatch(pattern, start, 0) != 0)
        return RECORD_FOREIGN;
    bool is_queued = strstr(start, "\"status\": \"queued\"") != NULL;
    return !is_queued && strstr(start, "\"attempts\": 0,") ? RECORD_OF_REFUSAL : RECORD_OF_RUN;
}

bool run_dir_is_foreign_record(const char *path)
{
    return judge_record(path) == RECORD_FOREIGN;
}

bool run_dir_is_foreign_events(const char *path)
{
    char start[256];
    if (file_read_start(path, start, sizeof start) < 0)
        return errno != ENOENT;
    return fnmatch("{\"format\": *, \"run_id\": \"*\", \"time\": *", start, 0) != 0;
}

char *run_dir_events_path(const char *directory)
{
    char *path = path_join(directory, RUN_EVENTS_FILE);
    if (run_dir_is_foreign_events(path))
        str_replace(&path, path_join(directory, RUN_EVENTS_FILE_ASIDE));
    return path;
}

bool run_dir_is_rank_log(const char *name)
{
    if (!text_starts_with(name, "rank-"))
        return false;
    const char *number = name + strlen("rank-");
    size_t digits = strspn(number, "0123456789");
    return digits && text_equal(number + digits, ".log");
}

char *run_dir_name_mark(uint32_t attempt, uint32_t rank)
{
    return str_format(RUN_DIR_OWN_PREFIX "attempt-%u-rank-%u", attempt, rank);
}

/* The name of an entry that a run would write to, or NULL. The caller frees it. */
static char *find_obstacle(const char *path)
{
    char *found = NULL;
    DIR *listing = opendir(path);
    for (const struct dirent *entry; listing && !found && (entry = readdir(listing));)
        if (run_dir_is_rank_log(entry->d_name) || text_equal(entry->d_name, RUN_DIR_ROLES) ||
            text_equal(entry->d_name, RUN_FILE_ASIDE))
            found = str_copy(entry->d_name);
    if (listing)
        closedir(listing);
    return found;
}

/* A run that was refused started no rank, so its record may be replaced. */
static int check_vacant(const char *path, struct error *err)
{
    char *record = path_join(path, RUN_FILE);
    enum record_kind kind = judge_record(record);
    char *obstacle = kind == RECORD_FOREIGN ? str_copy(RUN_FILE) : find_obstacle(path);
    int result = 0;
    if (kind == RECORD_OF_RUN)
        result = fail(err, "the run directory %s already holds a run", path);
    else if (obstacle)
        result = fail(err, "the run directory %s already holds '%s', which a run would write to",
                      path, obstacle);
    free(obstacle);
    free(record);
    return result;
}

static int lock(struct run_dir *directory, bool must_be_free, struct error *err)
{
    const char *path = directory->path;
    if (path_make_directories(path, PRIVATE_DIRECTORY) == 0)
        directory->lock_fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (directory->lock_fd < 0 || access(path, W_OK) < 0)
        return fail(err, "cannot use the run directory %s: %s", path, strerror(errno));
    /* Some network file systems have no locks; that is no reason to refuse. */
    if (flock(directory->lock_fd, LOCK_EX | LOCK_NB) < 0 && errno == EWOULDBLOCK && must_be_free)
        return fail(err, "the run directory %s is in use by another run", path);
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
    if (lock(directory, true, err) == 0 && check_vacant(directory->path, err) == 0)
        return 0;
    run_dir_close(directory);
    return -1;
}

/* The lock may be held, because a file server can keep the lock of a node that has crashed. That is
 * safe to ignore, as Slurm has said that the earlier job is over. */
int run_dir_reopen(struct run_dir *directory, const char *path, struct error *err)
{
    *directory = (struct run_dir){str_copy(path), -1};
    return lock(directory, false, err);
}

void run_dir_close(struct run_dir *directory)
{
    if (directory->path)
        fd_close(&directory->lock_fd);
    str_replace(&directory->path, NULL);
}

bool run_dir_register(const struct run_dir *directory, const char *run_id)
{
    char *home = run_dir_usual_place("");
    char *link = run_dir_usual_place(run_id);
    char *real = realpath(directory->path, NULL);
    /* A submitted job may be there already. */
    bool is_linked = home && real && path_make_directories(home, PRIVATE_DIRECTORY) == 0 &&
                     (symlink(real, link) == 0 || errno == EEXIST);
    free(real);
    free(link);
    free(home);
    return is_linked;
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

static char *add_task(const char *text, const char *separator)
{
    const char *task = getenv(SUBMITTED_VARIABLE) ? getenv("SLURM_ARRAY_TASK_ID") : NULL;
    return text && task ? str_format("%s%stask-%s", text, separator, task) : str_copy_or_null(text);
}

char *run_id_of_submission(void)
{
    return add_task(getenv(SUBMITTED_VARIABLE), "-");
}

char *run_dir_of_submission(const char *run_dir)
{
    return add_task(run_dir, "/");
}
