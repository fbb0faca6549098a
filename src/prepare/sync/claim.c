#include "prepare/sync/claim.h"

#include "base/digest.h"
#include "base/file.h"
#include "base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

/* Makes the link or, with no target, removes it. Its directory's times stay as they were. */
static int change_link(const char *link, const char *target)
{
    char *directory = path_directory(link);
    struct stat before = {0};
    stat(directory, &before);
    int result = target ? symlink(target, link) : unlink(link);
    int reason = errno;
    if (result == 0)
        utimensat(AT_FDCWD, directory, (struct timespec[]){before.st_atim, before.st_mtim}, 0);
    free(directory);
    errno = reason;
    return result;
}

static char *choose_link(const char *directory, const char *token)
{
    char *existing = str_copy(directory);
    while (*existing && !path_exists(existing))
        *strrchr(existing, '/') = '\0';
    const char *rest = directory + strlen(existing);
    str_replace(&existing, str_format("%s/" CLAIM_PREFIX "%s-%" PRIx64, existing, token,
                                      digest_bytes(rest, strlen(rest))));
    return existing;
}

struct claim claim_make(const char *directory, const char *token, const char *name)
{
    char *link = choose_link(directory, token);
    if (change_link(link, name) == 0)
        return (struct claim){link, NULL};
    char owner[PATH_MAX] = "";
    ssize_t length = readlink(link, owner, sizeof owner - 1);
    free(link);
    return (struct claim){NULL, length > 0 ? str_copy(owner) : NULL};
}

void claim_release(const char *link)
{
    if (link)
        change_link(link, NULL);
}

char *claim_identify(const char *directory)
{
    struct stat info;
    if (stat(directory, &info) < 0)
        return str_copy("");
    return str_format("%ju %jd.%ld", (uintmax_t)info.st_ino, (intmax_t)info.st_ctim.tv_sec,
                      info.st_ctim.tv_nsec);
}

/* A path under the caller's home moves under this host's home, unless this host sees the caller's
 * own directory at that path. */
static char *choose_destination(const char *caller_home, const char *path, const char *token,
                                const char *callers_identity)
{
    char *link = choose_link(path, token);
    char *identity = claim_identify(path);
    char owner[sizeof CLAIMANT_HERE] = "";
    bool is_callers =
        (readlink(link, owner, sizeof owner - 1) > 0 && text_equal(owner, CLAIMANT_HERE)) ||
        (*identity && text_equal(identity, callers_identity));
    const char *rest = *caller_home && !is_callers ? path_inside(path, caller_home) : NULL;
    free(identity);
    free(link);
    return rest ? str_format("%s%s", getenv("HOME") ? getenv("HOME") : "~", rest) : str_copy(path);
}

int claim_remote_op(char **words, struct strv *answer, struct error *err)
{
    char *path = choose_destination(words[0], words[1], words[2], words[3]);
    if (*path != '/') {
        free(path);
        return fail(err, "its login sets no HOME; name the directory by a path outside your home");
    }
    struct claim claim = claim_make(path, words[2], getenv("RANKRUN_HOST"));
    char *identity = claim_identify(path);
    strv_printf(answer, "path=%s", path);
    strv_printf(answer, "identity=%s", identity);
    if (claim.link || claim.owner)
        strv_printf(answer, "%s=%s", claim.link ? "link" : "owner",
                    claim.link ? claim.link : claim.owner);
    free(identity);
    free(claim.link);
    free(claim.owner);
    free(path);
    return 0;
}

int claim_release_remote_op(char **words, struct strv *answer, struct error *err)
{
    (void)answer;
    (void)err;
    claim_release(*words);
    return 0;
}
