#include "engine/join/key.h"

#include "base/file.h"
#include "base/random.h"

#include <errno.h>
#include <sodium.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

enum { USUAL_PORT = 29400, SECRET_DIGITS = 64, LONGEST_SECRET = 4096 };

/* Hosts that share a home may all try at once, and only the first link succeeds. */
static void create_secret(const char *directory, const char *path)
{
    char *draft = str_format("%s.XXXXXX", path);
    char *secret = random_hex(SECRET_DIGITS);
    int fd = path_make_directories(directory, 0700) < 0 ? -1 : mkstemp(draft);
    bool is_written = fd >= 0 && fd_write_all(fd, secret, SECRET_DIGITS) == SECRET_DIGITS;
    if (fd >= 0 && close(fd) == 0 && is_written)
        (void)!link(draft, path);
    if (fd >= 0)
        unlink(draft);
    free(secret);
    free(draft);
}

static int read_secret(struct buffer *secret, struct error *err)
{
    const char *home = getenv("HOME");
    char *directory = str_format("%s/.config/rankrun", home ? home : "");
    char *path = path_join(directory, "join-key");
    if (home && !path_exists(path))
        create_secret(directory, path);
    struct stat info;
    int result = 0;
    if (stat(path, &info) < 0 || file_read(path, LONGEST_SECRET, secret) < 0)
        result = fail(err, "cannot use %s: %s; set RANKRUN_JOIN_KEY to one secret on all hosts",
                      path, strerror(errno));
    else if ((info.st_mode & 077) || secret->length == 0)
        result =
            fail(err, "%s is empty, or others may read it; delete it to have another made", path);
    free(path);
    free(directory);
    return result;
}

int join_make_ticket(const struct job *job, struct ticket *ticket, struct error *err)
{
    struct buffer secret = {0};
    const char *stated = getenv("RANKRUN_JOIN_KEY");
    buffer_add_text(&secret, stated ? stated : "");
    int result = secret.length ? 0 : read_secret(&secret, err);
    buffer_printf(&secret, "\n%s", job->job_id ? job->job_id : "");
    crypto_generichash(ticket->key, sizeof ticket->key, (const unsigned char *)secret.data,
                       secret.length, NULL, 0);
    buffer_free(&secret);
    ticket->port = job->link_port ? job->link_port : USUAL_PORT;
    strv_add(&ticket->addresses, job->link_addr);
    return result;
}
