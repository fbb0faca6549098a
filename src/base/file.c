#include "base/file.h"

#include "base/pinned_files.h"
#include "base/strv.h"
#include "base/text_decode.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum { READ_SIZE = 4096 };

int fd_read_all(int fd, size_t limit, struct buffer *out)
{
    while (out->length <= limit) {
        size_t room = max_size(READ_SIZE, out->capacity - out->length);
        ssize_t got = read(fd, buffer_reserve(out, room), room);
        if (got == 0)
            return 0;
        if (got > 0)
            out->length += (size_t)got;
        else if (errno != EINTR)
            return -1;
    }
    errno = EFBIG;
    return -1;
}

int file_read(const char *path, size_t limit, struct buffer *out)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return -1;
    int result = fd_read_all(fd, limit, out);
    fd_close(&fd);
    return result;
}

int file_read_start(const char *path, char *start, size_t size)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    ssize_t got = fd < 0 ? -1 : read(fd, start, size - 1);
    fd_close(&fd);
    start[got < 0 ? 0 : got] = '\0';
    return got < 0 ? -1 : 0;
}

int file_read_named(const char *kind, const char *path, size_t limit, struct buffer *out,
                    struct error *err)
{
    const char *pinned = pinned_files_find(path);
    if (pinned) {
        buffer_add_text(out, pinned);
        return 0;
    }
    if (file_read(path, limit, out) == 0) {
        text_decode(out, NULL);
        pinned_files_add(path, buffer_text(out));
        return 0;
    }
    if (errno == EFBIG)
        return fail(
            err,
            "cannot read %s %s: it is over the limit of %zu MiB; check that it is the right file",
            kind, path, limit >> 20);
    return fail(err, "cannot read %s %s: %s; check the path", kind, path, strerror(errno));
}

void fd_read_end(int fd, size_t most, struct buffer *out)
{
    struct stat info;
    if (fstat(fd, &info) < 0)
        return;
    size_t length = min_size((size_t)info.st_size, most);
    ssize_t got = pread(fd, buffer_reserve(out, length), length, info.st_size - (off_t)length);
    out->length += got > 0 ? (size_t)got : 0;
}

int fd_create_memory_file(const char *name)
{
    int fd = memfd_create(name, MFD_CLOEXEC);
    if (fd >= 0)
        fcntl(fd, F_SETFL, O_APPEND);
    return fd;
}

size_t fd_write_all(int fd, const char *bytes, size_t length)
{
    size_t done = 0;
    while (done < length) {
        ssize_t wrote = write(fd, bytes + done, length - done);
        if (wrote >= 0)
            done += (size_t)wrote;
        else if (errno == EAGAIN) /* another process made a shared descriptor non-blocking */
            poll(&(struct pollfd){.fd = fd, .events = POLLOUT}, 1, -1);
        else if (errno != EINTR)
            break;
    }
    return done;
}

/* Writes the draft, closes `fd` and renames the draft. `fd` may be -1. On failure the draft is
 * deleted. */
static int finish_draft(int fd, const char *draft, const char *path, const char *bytes,
                        size_t length)
{
    if (fd < 0)
        return -1;
    bool is_whole = fd_write_all(fd, bytes, length) == length && ftruncate(fd, (off_t)length) == 0;
    is_whole = close(fd) == 0 && is_whole; /* NFS reports a full disk only here */
    if (is_whole && rename(draft, path) == 0)
        return 0;
    int reason = errno;
    unlink(draft);
    errno = reason;
    return -1;
}

int file_replace(const char *path, const char *bytes, size_t length)
{
    char *draft = str_format("%s.XXXXXX", path);
    int result = finish_draft(mkostemp(draft, O_CLOEXEC), draft, path, bytes, length);
    free(draft);
    return result;
}

int file_replace_by(const char *draft, const char *path, const char *bytes, size_t length)
{
    int fd = open(draft, O_WRONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC, PRIVATE_FILE);
    return finish_draft(fd, draft, path, bytes, length);
}

int file_rewrite(const char *path, const char *bytes, size_t length)
{
    struct stat info;
    char *real = stat(path, &info) == 0 ? realpath(path, NULL) : NULL;
    if (!real)
        return -1;
    char *draft = str_format("%s.XXXXXX", real);
    int fd = mkostemp(draft, O_CLOEXEC);
    bool is_whole = fd >= 0 && fchmod(fd, info.st_mode & ALLPERMS) == 0 &&
                    fd_write_all(fd, bytes, length) == length && fsync(fd) == 0;
    int result = is_whole ? rename(draft, real) : -1;
    int reason = errno;
    if (result < 0 && fd >= 0)
        unlink(draft);
    fd_close(&fd);
    free(draft);
    free(real);
    errno = reason;
    return result;
}

bool fds_lead_to_one_place(int a, int b)
{
    struct stat first;
    struct stat second;
    return fstat(a, &first) == 0 && fstat(b, &second) == 0 && first.st_dev == second.st_dev &&
           first.st_ino == second.st_ino;
}

bool fd_write_packed(int fd, char *const *words)
{
    struct buffer bytes = {0};
    for (; words && *words; words++)
        buffer_add(&bytes, *words, strlen(*words) + 1);
    bool is_whole = fd_write_all(fd, bytes.data, bytes.length) == bytes.length;
    buffer_free(&bytes);
    return is_whole;
}

void fd_set_nonblocking(int fd)
{
    fcntl(fd, F_SETFL, fcntl(fd, F_GETFL) | O_NONBLOCK);
}

bool fd_reopen(int onto, const char *path, int flags)
{
    int fd = open(path, flags | O_CLOEXEC, PRIVATE_FILE);
    bool is_done = fd >= 0 && dup2(fd, onto) >= 0;
    fd_close(&fd);
    return is_done;
}

void fd_close(int *fd)
{
    int reason = errno;
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
    errno = reason;
}

bool path_exists(const char *path)
{
    struct stat status; /* access() fails for a device file that a cgroup forbids */
    return stat(path, &status) == 0;
}

bool path_exists_in(const char *directory, const char *name)
{
    char *path = path_join(directory, name);
    bool exists = path_exists(path);
    free(path);
    return exists;
}

bool path_is_file(const char *path)
{
    struct stat info;
    return stat(path, &info) == 0 && S_ISREG(info.st_mode);
}

bool path_is_directory(const char *path)
{
    struct stat info;
    return stat(path, &info) == 0 && S_ISDIR(info.st_mode);
}

int path_make_directories(const char *path, mode_t mode)
{
    if (mkdir(path, mode) == 0 || errno == EEXIST)
        return 0;
    if (errno != ENOENT)
        return -1;
    char *partial = str_format("%s/", path);
    int reason = 0;
    for (char *slash = partial; !reason && (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        if (!path_exists(partial) && mkdir(partial, mode) < 0 && errno != EEXIST)
            reason = errno;
        *slash = '/';
    }
    free(partial);
    errno = reason;
    return reason ? -1 : 0;
}

int path_make_parent(const char *path, mode_t mode)
{
    char *directory = path_directory(path);
    int result = *directory ? path_make_directories(directory, mode) : 0;
    free(directory);
    return result;
}

void path_remove_starting(const char *directory, const char *prefix)
{
    int fd = open(directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    DIR *listing = fd < 0 ? NULL : fdopendir(fd);
    if (!listing) {
        fd_close(&fd);
        return;
    }
    for (const struct dirent *entry; (entry = readdir(listing));)
        if (strncmp(entry->d_name, prefix, strlen(prefix)) == 0)
            unlinkat(fd, entry->d_name, 0);
    closedir(listing);
}

bool path_make_private(const char *path)
{
    struct stat info;
    mkdir(path, 0700);
    return lstat(path, &info) == 0 && S_ISDIR(info.st_mode) && info.st_uid == geteuid() &&
           (info.st_mode & 0777) == 0700;
}

char *path_join(const char *directory, const char *path)
{
    if (*path == '/')
        return str_copy(path);
    while (strncmp(path, "./", 2) == 0)
        path += 1 + strspn(path + 1, "/");
    if (!*path || strcmp(path, ".") == 0)
        return str_copy(directory);
    return str_format("%s/%s", strcmp(directory, "/") == 0 ? "" : directory, path);
}

const char *path_inside(const char *path, const char *directory)
{
    size_t length = strlen(directory);
    while (length && directory[length - 1] == '/')
        length--;
    if (length == 0 || strncmp(path, directory, length) != 0)
        return NULL;
    return path[length] == '/' || path[length] == '\0' ? path + length : NULL;
}

char *path_tidy(const char *path)
{
    struct buffer tidy = {0};
    for (const char *part = path; *(part += strspn(part, "/")); part += strcspn(part, "/")) {
        size_t length = strcspn(part, "/");
        const char *last = strrchr(buffer_text(&tidy), '/');
        if (length == 2 && strncmp(part, "..", 2) == 0)
            tidy.length = last ? (size_t)(last - tidy.data) : 0;
        else if (length != 1 || *part != '.')
            buffer_printf(&tidy, "/%.*s", (int)length, part);
    }
    buffer_add_text(&tidy, tidy.length ? "" : "/");
    return buffer_take(&tidy);
}

const char *path_last_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

char *path_directory(const char *path)
{
    return str_slice(path, (size_t)(path_last_name(path) - path));
}

char *path_search(const char *search_path, const char *const *names)
{
    struct strv directories = {0};
    strv_add_split(&directories, search_path ? search_path : "/usr/local/bin:/usr/bin:/bin", ':');
    char *found = NULL;
    for (size_t i = 0; i < directories.count && !found; i++) {
        for (const char *const *name = names; *name && !found; name++) {
            found = path_join(*directories.items[i] ? directories.items[i] : ".", *name);
            if (!path_is_file(found) || access(found, X_OK) < 0)
                str_replace(&found, NULL);
        }
    }
    strv_free(&directories);
    return found;
}

bool file_read_number(const char *directory, const char *name, const char *key, uint64_t *number)
{
    enum { LARGEST_FILE = 64 << 10 };
    struct buffer text = {0};
    char *path = path_join(directory, name);
    file_read(path, LARGEST_FILE, &text);
    const char *at = strstr(buffer_text(&text), key);
    char *end = NULL;
    *number = at ? strtoull(at + strlen(key), &end, 10) : 0;
    bool is_there = at && end != at + strlen(key);
    free(path);
    buffer_free(&text);
    return is_there;
}
