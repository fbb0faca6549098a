#include "prepare/sync/rsync.h"

#include "base/file.h"
#include "base/process.h"
#include "base/signals.h"
#include "base/text.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#define CHANGE_MARK "change:"
enum { FILES_VANISHED = 24, LINES_SHOWN = 3 };

void rsync_add_command(bool pulls, const char *local, const struct strv *filters,
                       bool shows_progress, struct strv *argv)
{
    char *self = process_own_binary();
    strv_add_each(argv, "rsync", "--links", "--perms", "--times", "--omit-dir-times", "--sparse",
                  "--stats", "--no-human-readable", "--no-protect-args");
    strv_add(argv, "--partial-dir=" RSYNC_PARTIAL_DIRECTORY);
    if (filters)
        strv_add(argv, "--recursive");
    else /* a file may vanish after it was listed */
        strv_add_each(argv, "--files-from=-", "--from0", "--ignore-missing-args");
    for (size_t i = 0; filters && i < filters->count; i++)
        strv_printf(argv, "--filter=%c %s", *filters->items[i], filters->items[i] + 1);
    strv_add(argv, "--out-format=" CHANGE_MARK "%i");
    strv_printf(argv, "--rsh=%s agent --tunnel", self);
    /* Compares times to the nanosecond, or an edit within a second that keeps the size would be
     * missed. An rsync before 3.1.3 refuses this spelling, but would misread --modify-window=-1. */
    strv_add(argv, "-@-1");
    if (shows_progress)
        strv_add_each(argv, "--info=progress2", "--no-inc-recursive", "--outbuf=none");
    if (pulls)
        strv_add(argv, "host:./");
    strv_printf(argv, "%s/", local);
    if (!pulls)
        strv_add(argv, "host:./");
    free(self);
}

static void read_figure(const char *line, const char *title, uint64_t *figure)
{
    if (text_starts_with(line, title))
        *figure = strtoull(line + strlen(title), NULL, 10);
}

void rsync_read_line(const char *line, struct rsync_figures *figures)
{
    if (text_starts_with(line, CHANGE_MARK)) {
        figures->has_changed = true;
        return;
    }
    read_figure(line, "Number of regular files transferred: ", &figures->files);
    read_figure(line, "Total transferred file size: ", &figures->bytes);
    char *end = NULL;
    uint64_t bytes = strtoull(line, &end, 10);
    unsigned long percent = strtoul(end, &end, 10);
    if (*end == '%' && percent <= 100) {
        figures->bytes = bytes;
        figures->percent = (unsigned)percent;
    }
}

bool rsync_has_succeeded(int wait_status)
{
    return WIFEXITED(wait_status) &&
           (WEXITSTATUS(wait_status) == 0 || WEXITSTATUS(wait_status) == FILES_VANISHED);
}

static const char *choose_remedy(const char *stderr_tail)
{
    static const char *const remedies[][2] = {
        {"No space left", "the disk is full; make room, and sync again"},
        {"unknown option", "an rsync is too old; both sides need 3.1.3 or later"},
        {"Disk quota", "the quota is used up; make room, and sync again"},
        {"Read-only file system", "the disk is read-only; choose another place"},
        {"Permission denied", "permission is denied; change the owner or mode, or leave the file "
                              "out with --exclude-path"},
    };
    for (size_t i = 0; i < COUNT_OF(remedies); i++)
        if (strstr(stderr_tail, remedies[i][0]))
            return remedies[i][1];
    return NULL;
}

char *rsync_explain(struct buffer *stderr_tail, int wait_status)
{
    static const char *const consequences[] = {"rsync error: ", "connection unexpectedly closed",
                                               "Broken pipe", NULL};
    struct strv all = {0};
    struct strv shown = {0};
    const char *remedy = choose_remedy(buffer_text(stderr_tail));
    if (remedy)
        strv_add(&shown, remedy);
    text_last_lines(stderr_tail, SIZE_MAX, &all);
    for (size_t i = 0; i < all.count && shown.count < LINES_SHOWN; i++)
        if (!text_holds_any(all.items[i], consequences))
            strv_add(&shown, all.items[i]);
    if (shown.count == 0)
        strv_printf(&shown, "rsync %s", signal_describe_end(wait_status).text);
    char *text = strv_join(&shown, "\n");
    strv_free(&shown);
    strv_free(&all);
    return text;
}

int rsync_remote_op(char **words, struct strv *answer, struct error *err)
{
    (void)answer;
    const char *directory = words[0];
    if (text_equal(words[1], "make") && path_make_directories(directory, 0777) < 0)
        return fail(err, "cannot make %s: %s", directory, strerror(errno));
    if (chdir(directory) < 0)
        return fail(err, "cannot enter %s: %s", directory, strerror(errno));
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    execvp("rsync", words + 2);
    return fail(err, "cannot run rsync: %s; install it there, or put it on the login's PATH",
                strerror(errno));
}
