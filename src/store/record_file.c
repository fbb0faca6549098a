#include "store/record_file.h"

#include "base/file.h"
#include "store/run_dir.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#define DRAFT_NAME RUN_DIR_OWN_PREFIX "draft"
#define RESERVE_NAME RUN_DIR_OWN_PREFIX "reserve"
/* The reserve is larger than the record by ROOM_BESIDES: for the cause of the end, and for a
 * detached run's last screen. */
enum { ROOM_BESIDES = 32 << 10, SMALL_RECORD = ROOM_BESIDES / 4 };

/* Returns 0 or an errno. */
static int reserve(const char *directory, size_t record_size)
{
    char *path = path_join(directory, RESERVE_NAME);
    int fd = open(path, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, PRIVATE_FILE);
    int error = fd < 0 ? errno : posix_fallocate(fd, 0, (off_t)(record_size + ROOM_BESIDES));
    if (fd >= 0 && close(fd) < 0)
        error = errno;
    free(path);
    return error;
}

static void drop_reserve(const char *directory)
{
    char *path = path_join(directory, RESERVE_NAME);
    unlink(path);
    free(path);
}

int record_file_reserve(const char *directory, struct error *err)
{
    int error = reserve(directory, 0);
    if (!error)
        return 0;
    drop_reserve(directory);
    return fail(err, "cannot keep a record in the run directory %s: %s", directory,
                strerror(error));
}

static int store_by(const char *draft_name, const char *directory, const struct buffer *text)
{
    char *draft = path_join(directory, draft_name);
    char *path = run_dir_record_path(directory);
    if (run_dir_is_foreign_record(path))
        str_replace(&path, path_join(directory, RUN_FILE_ASIDE));
    int result = file_replace_by(draft, path, text->data, text->length);
    free(path);
    free(draft);
    return result;
}

/* A plan may be larger than the free room, and the run's status matters more. */
static void leave_out_plan(struct buffer *text)
{
    text->length = (size_t)(strstr(buffer_text(text), RUN_FILE_PLAN_SIGN) - text->data);
    buffer_add_text(text, RUN_FILE_PLAN_SIGN "null}\n");
}

static int store_in_reserve(const char *directory, struct buffer *text)
{
    if (reserve(directory, text->length - min_size(text->length, ROOM_BESIDES)) != 0)
        leave_out_plan(text);
    return store_by(RESERVE_NAME, directory, text);
}

int record_file_store(const char *directory, struct buffer *text)
{
    if (text->length > SMALL_RECORD)
        reserve(directory, text->length);
    if (store_by(DRAFT_NAME, directory, text) == 0)
        return 0;
    if (store_in_reserve(directory, text) < 0)
        return -1;
    reserve(directory, text->length); /* in the room of the record that was replaced */
    return 0;
}

int record_file_store_last(const char *directory, struct buffer *text)
{
    if (store_by(DRAFT_NAME, directory, text) < 0)
        return store_in_reserve(directory, text);
    drop_reserve(directory);
    return 0;
}
