#include "prepare/sync/manifest.h"

#include "base/capture.h"
#include "base/digest.h"
#include "base/env.h"
#include "base/file.h"
#include "base/text.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

/* A tree that takes longer to list is left to rsync alone. */
#define LISTING_TIMEOUT (3 * SECOND)
enum { FEWEST_HOSTS = 3, LARGEST_LIST = 32 << 20, PIECE_SIZE = 512 << 10 };

struct feed {
    struct crew *crew;
    size_t host;
    const struct buffer *names;
    size_t sent;
};

/* What rsync goes by. Returns false if there is no such file. */
static bool describe(int directory, const char *name, bool is_coarse, struct buffer *text)
{
    struct stat info;
    char target[PATH_MAX];
    if (fstatat(directory, name, &info, AT_SYMLINK_NOFOLLOW) < 0)
        return false;
    int64_t figures[] = {info.st_mode, S_ISREG(info.st_mode) ? info.st_size : 0,
                         S_ISREG(info.st_mode) ? info.st_mtime : 0,
                         S_ISREG(info.st_mode) && !is_coarse ? info.st_mtim.tv_nsec : 0};
    ssize_t length = S_ISLNK(info.st_mode) ? readlinkat(directory, name, target, sizeof target) : 0;
    buffer_add(text, figures, sizeof figures);
    buffer_add(text, target, length > 0 ? (size_t)length : 0);
    return true;
}

/* NULL if a name is missing, as one is that rsync has had to escape. The caller frees it. */
static char *digest_names(const char *path, bool is_coarse, struct buffer *names)
{
    int directory = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    struct buffer text = {0};
    bool is_whole = directory >= 0;
    for (char *name = buffer_text(names), *end; is_whole && (end = strchr(name, '\n'));
         name = end + 1) {
        char *stop = end > name && end[-1] == '/' ? end - 1 : end; /* a slash would follow a link */
        char last = *stop;
        *stop = '\0';
        is_whole = describe(directory, name, is_coarse, &text);
        *stop = last;
    }
    char *digest = is_whole && text.length
                       ? str_format("%" PRIx64, digest_bytes(text.data, text.length))
                       : NULL;
    buffer_free(&text);
    fd_close(&directory);
    return digest;
}

int manifest_chore(char **words, struct strv *answer, struct error *err)
{
    (void)err;
    struct buffer names = {0};
    char *digest = fd_read_all(STDIN_FILENO, LARGEST_LIST, &names) < 0
                       ? NULL
                       : digest_names(words[0], text_equal(words[1], "coarse"), &names);
    strv_printf(answer, "digest=%s", digest ? digest : "");
    free(digest);
    buffer_free(&names);
    return 0;
}

static bool list_names(const char *source, const struct strv *filters, struct buffer *names)
{
    struct strv argv = {0};
    struct strv env = {0};
    rsync_add_listing(filters, source, &argv);
    strv_add_array(&env, environ);
    int result = capture_run((struct capture){&argv, &env, NULL, LISTING_TIMEOUT}, names,
                             &(struct error){""});
    strv_free(&env);
    strv_free(&argv);
    /* Before the top directory it says that it would make it. */
    const char *top = strstr(buffer_text(names), "./\n");
    if (top)
        buffer_drop_front(names, (size_t)(top - names->data));
    return result == 0 && top && names->length < LARGEST_LIST;
}

static void send_piece(void *context, uint32_t taken)
{
    struct feed *feed = context;
    size_t length = min_size(feed->names->length - feed->sent, PIECE_SIZE);
    (void)taken;
    crew_send_input(feed->crew, feed->host, (struct bytes){feed->names->data + feed->sent, length});
    feed->sent += length;
}

static void ask_hosts(struct crew *crew, const struct buffer *names, const char *digest,
                      bool is_coarse, struct transfer *transfers)
{
    struct feed *feeds = mem_array(crew->count, sizeof *feeds);
    for (size_t i = 0; i < crew->count; i++) {
        if (!transfers[i].local)
            continue;
        struct strv words = {0};
        strv_add(&words, transfers[i].remote);
        strv_add(&words, is_coarse ? "coarse" : "fine");
        feeds[i] = (struct feed){crew, i, names, 0};
        chore_start(crew, i, "manifest", &words,
                    &(struct conversation){.input_taken = send_piece, .context = &feeds[i]});
        send_piece(&feeds[i], 0);
        strv_free(&words);
    }
    struct strv *answers = chore_await_answers(crew, NEVER);
    for (size_t i = 0; i < crew->count; i++) {
        transfers[i].has_succeeded = text_equal(env_get(&answers[i], "digest"), digest);
        transfers[i].figures.percent = transfers[i].has_succeeded ? 100 : 0;
    }
    chore_answers_free(answers, crew->count);
    free(feeds);
}

void manifest_compare(struct crew *crew, const char *source, const struct strv *filters,
                      struct transfer *transfers)
{
    size_t count = 0;
    bool is_coarse = false;
    for (size_t i = 0; i < crew->count; i++) {
        count += transfers[i].local != NULL;
        is_coarse = is_coarse || transfers[i].is_coarse;
    }
    struct buffer names = {0};
    char *digest = count >= FEWEST_HOSTS && list_names(source, filters, &names)
                       ? digest_names(source, is_coarse, &names)
                       : NULL;
    if (digest)
        ask_hosts(crew, &names, digest, is_coarse, transfers);
    free(digest);
    buffer_free(&names);
}
