#include "control/allocation_progress.h"

#include "base/changes.h"
#include "base/env.h"
#include "base/file.h"
#include "base/json.h"
#include "base/text.h"
#include "control/caller.h"
#include "store/run_dir.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MOST_FILES = 100000, COMPARED_BYTES = 64 << 10 };

static bool is_own_output(const char *path)
{
    struct stat own;
    struct stat other;
    return fstat(STDOUT_FILENO, &own) == 0 && stat(path, &other) == 0 &&
           own.st_ino == other.st_ino && own.st_dev == other.st_dev;
}

/* Logs change in every allocation. The directories hold many files and no result. */
static bool is_not_the_programs(const char *path)
{
    const char *name = path_last_name(path);
    if (!path_is_directory(path))
        return (text_starts_with(name, "slurm-") && text_ends_with(name, ".out")) ||
               is_own_output(path);
    return text_is_among(name,
                         (const char *const[]){"__pycache__", ".git", "site-packages", NULL}) ||
           path_exists_in(path, RUN_DIR_SCRIPT);
}

/* A run directory may hold checkpoints, which are then seen through the program's arguments. */
static uint64_t read_change_token(const struct job *job, const char *path)
{
    char *whole = caller_locate(job, path);
    struct changes changes =
        changes_read_files(whole, MOST_FILES, job->progress_file ? NULL : is_not_the_programs);
    free(whole);
    return changes.token;
}

static uint64_t sum_change_tokens(const struct job *job)
{
    uint64_t sum = read_change_token(job, job->progress_file ? job->progress_file : ".");
    for (size_t i = 1; i < job->command.count && !job->progress_file; i++) {
        const char *equals = strrchr(job->command.items[i], '=');
        const char *path = equals ? equals + 1 : job->command.items[i];
        if (strchr(path, '/'))
            sum += read_change_token(job, path);
    }
    return sum;
}

/* Each role has a directory and arguments of its own. */
static char *describe_files(const struct job *job)
{
    uint64_t sum = job->role_count ? 0 : sum_change_tokens(job);
    for (size_t i = 0; i < job->role_count; i++)
        sum += sum_change_tokens(&job->roles[i]);
    return str_format("%llx", (unsigned long long)sum);
}

static int open_log(const struct job *job, const char *run_directory, off_t *size)
{
    const char *role = job->role_count ? job->roles->role : "";
    char *path =
        str_format("%s/%s/%s/rank-0.log", run_directory, *role ? RUN_DIR_ROLES : ".", role);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    *size = fd < 0 ? 0 : lseek(fd, 0, SEEK_END);
    free(path);
    return fd;
}

/* A program that starts from the beginning each time gets about as far each time. */
static bool has_new_output(const json_t *marks, const struct job *job, const char *run_directory)
{
    static char earlier[COMPARED_BYTES];
    static char later[COMPARED_BYTES];
    off_t end = 0;
    int fd = open_log(job, run_directory, &end);
    off_t before = (off_t)json_integer_at(marks, "earlier_log_start");
    off_t start = (off_t)json_integer_at(marks, "log_start");
    bool is_new = end - start > (start - before) * 5 / 4;
    if (!is_new && end > start) {
        size_t length = min_size(
            (size_t)(end - start < start - before ? end - start : start - before), COMPARED_BYTES);
        is_new = pread(fd, earlier, length, before) != pread(fd, later, length, start) ||
                 memcmp(earlier, later, length) != 0;
    }
    fd_close(&fd);
    return is_new;
}

void allocation_progress_begin(json_t *slurm, const struct job *job, const char *run_directory,
                               uint32_t attempts)
{
    off_t size = 0;
    int fd = open_log(job, run_directory, &size);
    char *files = describe_files(job);
    json_t *marks = json_pack("{s:i, s:s, s:I, s:I, s:b}", "attempts", attempts, "files", files,
                              "log_start", (json_int_t)size, "earlier_log_start",
                              json_integer_at(json_object_get(slurm, "progress"), "log_start"),
                              "is_judged", false);
    json_object_set_new(slurm, "progress", marks);
    fd_close(&fd);
    free(files);
}

unsigned allocation_progress_judge(json_t *slurm, const struct job *job, const char *run_directory,
                                   uint32_t attempts)
{
    json_t *marks = json_object_get(slurm, "progress");
    json_int_t idle = json_integer_at(slurm, "idle_allocations");
    if (!json_is_false(json_object_get(marks, "is_judged")))
        return (unsigned)idle;
    char *files = describe_files(job);
    bool has_progressed = attempts > json_integer_at(marks, "attempts") &&
                          (!text_equal(files, json_text_at(marks, "files")) ||
                           (!job->progress_file && has_new_output(marks, job, run_directory)));
    idle = has_progressed ? 0 : idle + 1;
    json_object_set_new(marks, "is_judged", json_true());
    json_object_set_new(slurm, "idle_allocations", json_integer(idle));
    free(files);
    return (unsigned)idle;
}
