#include "engine/join/key.h"

#include "base/capture.h"
#include "base/file.h"
#include "base/random.h"
#include "engine/slurm/srun.h"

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

static void derive_key(const struct job *job, struct buffer *secret, struct ticket *ticket)
{
    buffer_printf(secret, "\n%s", job->job_id ? job->job_id : "");
    crypto_generichash(ticket->key, sizeof ticket->key, (const unsigned char *)secret->data,
                       secret->length, NULL, 0);
}

static bool read_through_slurm(const char *place, struct buffer *secret)
{
    struct strv argv = {0};
    struct strv env = {0};
    strv_add_each(&argv, "srun", place, "--nodes=1", "--ntasks=1", "--gres=none", "--mpi=none",
                  "--input=none");
    srun_add_flags(&argv);
    strv_add_each(&argv, "/bin/sh", "-c", "cat \"$HOME/.config/rankrun/join-key\"");
    strv_add_array(&env, environ);
    srun_clean_env(&env);
    bool is_read =
        capture_run((struct capture){&argv, &env, NULL, MINUTE}, secret, &(struct error){0}) == 0 &&
        secret->length;
    strv_free(&env);
    strv_free(&argv);
    return is_read;
}

/* An address is not a node's name, and then the job's first node is the likeliest. */
void join_fetch_key(const struct job *job, struct ticket *ticket)
{
    const char *stated = getenv("RANKRUN_JOIN_KEY");
    if (!getenv("SLURM_JOB_ID") || (stated && *stated))
        return;
    struct buffer secret = {0};
    char *named = str_format("--nodelist=%.*s", (int)strcspn(job->link_addr, "."), job->link_addr);
    if (read_through_slurm(named, &secret) || read_through_slurm("--relative=0", &secret))
        derive_key(job, &secret, ticket);
    free(named);
    buffer_free(&secret);
}

int join_make_ticket(const struct job *job, struct ticket *ticket, struct error *err)
{
    struct buffer secret = {0};
    const char *stated = getenv("RANKRUN_JOIN_KEY");
    buffer_add_text(&secret, stated ? stated : "");
    int result = secret.length ? 0 : read_secret(&secret, err);
    derive_key(job, &secret, ticket);
    buffer_free(&secret);
    ticket->port = job->link_port ? job->link_port : USUAL_PORT;
    strv_add(&ticket->addresses, job->link_addr);
    return result;
}
