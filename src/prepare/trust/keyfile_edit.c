#include "prepare/trust/keyfile_edit.h"

#include "base/file.h"
#include "base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/file.h>
#include <unistd.h>

#define MADE_FILE "# " KEYFILE_EDIT_MARK " made this file"
#define ENDED_LINE "# " KEYFILE_EDIT_MARK " ended the line above"
enum { LARGEST_FILE = 256 << 20 };

static bool has_line(const struct buffer *text, const char *line)
{
    char *whole = str_format("\n%s\n", line);
    size_t length = strlen(whole);
    bool has = memmem(text->data, text->length, whole, length) ||
               (text->length >= length - 1 && memcmp(text->data, whole + 1, length - 1) == 0);
    free(whole);
    return has;
}

/* Returns how many lines it added, or -1 with errno set and the file as it was. */
static int append(int fd, const struct strv *lines, bool is_new)
{
    struct buffer text = {0};
    flock(fd, LOCK_EX); /* hosts may share a home */
    buffer_text(&text);
    int added = fd_read_all(fd, LARGEST_FILE, &text) < 0 ? -1 : 0;
    size_t old_length = text.length;
    if (old_length && text.data[old_length - 1] != '\n')
        buffer_add_text(&text, "\n" ENDED_LINE "\n");
    buffer_add_text(&text, is_new ? MADE_FILE "\n" : "");
    for (size_t i = 0; added >= 0 && i < lines->count; i++) {
        if (!has_line(&text, lines->items[i])) {
            buffer_printf(&text, "%s\n", lines->items[i]);
            added++;
        }
    }
    size_t length = added > 0 || (added == 0 && is_new) ? text.length - old_length : 0;
    if (length && (fd_write_all(fd, text.data + old_length, length) < length || fsync(fd) < 0)) {
        int reason = errno;
        added = -1;
        if (ftruncate(fd, (off_t)old_length) == 0)
            errno = reason;
    }
    buffer_free(&text);
    return added;
}

int keyfile_edit_add(const char *path, const struct strv *lines, struct error *err)
{
    if (lines->count == 0)
        return 0;
    path_make_parent(path, 0700);
    int fd = open(path, O_RDWR | O_APPEND | O_CLOEXEC | O_CREAT | O_EXCL, 0600);
    bool is_new = fd >= 0;
    if (!is_new && errno == EEXIST)
        fd = open(path, O_RDWR | O_APPEND | O_CLOEXEC);
    int added = fd < 0 ? -1 : append(fd, lines, is_new);
    if (added < 0)
        error_set(err,
                  "cannot add to %s: %s; it is as it was. Make it writable, and run this again",
                  path, strerror(errno));
    if (added < 0 && is_new)
        unlink(path);
    fd_close(&fd);
    return added;
}

/* What follows the mark, or NULL. */
static const char *label_of(const char *line)
{
    const char *last_word = strrchr(line, ' ');
    return last_word && text_starts_with(last_word, " " KEYFILE_EDIT_MARK ":")
               ? strchr(last_word, ':') + 1
               : NULL;
}

static bool is_note(const char *line)
{
    return text_equal(line, MADE_FILE) || text_equal(line, ENDED_LINE);
}

/* Once no marked line is left, the notes are removed too, with the file or the line break that each
 * note describes. */
static int write_back(const char *path, struct strv *lines, bool has_ours)
{
    bool was_made = !has_ours && strv_contains(lines, MADE_FILE);
    if (!has_ours && lines->count > 2 && text_equal(lines->items[lines->count - 2], ENDED_LINE) &&
        !*lines->items[lines->count - 1])
        strv_remove(lines, lines->count - 1);
    for (size_t i = lines->count; !has_ours && i > 0; i--)
        if (is_note(lines->items[i - 1]))
            strv_remove(lines, i - 1);
    char *text = strv_join(lines, "\n");
    int result = was_made && !*text ? unlink(path) : file_rewrite(path, text, strlen(text));
    free(text);
    return result < 0 && errno != ENOENT ? -1 : 0;
}

/* A host may have been trusted under another of its names. */
static void add_labels(const struct strv *lines, const struct strv *names, struct strv *labels)
{
    strv_add_all(labels, names);
    for (size_t i = 0; i < lines->count; i++) {
        char *name = str_slice(lines->items[i], strcspn(lines->items[i], " "));
        if (label_of(lines->items[i]) && strv_contains(names, name))
            strv_add(labels, label_of(lines->items[i]));
        free(name);
    }
}

int keyfile_edit_remove(const char *path, const struct strv *names, struct error *err)
{
    struct buffer text = {0};
    struct strv lines = {0};
    int removed = file_read(path, LARGEST_FILE, &text) < 0 && errno != ENOENT ? -1 : 0;
    bool has_ours = false;
    if (memchr(buffer_text(&text), '\0', text.length)) {
        removed = -1;
        errno = EILSEQ;
    }
    strv_add_split(&lines, text.data, '\n');
    struct strv labels = {0};
    if (names)
        add_labels(&lines, names, &labels);
    for (size_t i = lines.count; removed >= 0 && i > 0; i--) {
        const char *label = label_of(lines.items[i - 1]);
        bool goes = label && (!names || strv_contains(&labels, label));
        has_ours = has_ours || (label && !goes);
        removed += goes;
        if (goes)
            strv_remove(&lines, i - 1);
    }
    if (removed < 0 || (removed && write_back(path, &lines, has_ours) < 0))
        removed =
            fail(err,
                 "cannot edit %s: %s; it is as it was. Remove the lines marked " KEYFILE_EDIT_MARK
                 " yourself",
                 path, strerror(errno));
    strv_free(&labels);
    strv_free(&lines);
    buffer_free(&text);
    return removed;
}

bool keyfile_edit_has_lines(const char *path)
{
    struct buffer text = {0};
    file_read(path, LARGEST_FILE, &text);
    bool has = strstr(buffer_text(&text), " " KEYFILE_EDIT_MARK ":") != NULL;
    buffer_free(&text);
    return has;
}

int keyfile_edit_add_comment(const char *path, const char *kind, const char *label,
                             struct error *err)
{
    struct strv lines = {0};
    strv_printf(&lines, "%s" KEYFILE_EDIT_MARK ":%s", kind, label);
    int added = keyfile_edit_add(path, &lines, err);
    strv_free(&lines);
    return added;
}

bool keyfile_edit_list_others(const char *path, const char *start, const struct strv *names,
                              struct strv *others)
{
    struct buffer text = {0};
    struct strv lines = {0};
    struct strv named = {0};
    bool any = false;
    file_read(path, LARGEST_FILE, &text);
    strv_add_split(&lines, buffer_text(&text), '\n');
    add_labels(&lines, names, &named);
    for (size_t i = 0; i < lines.count; i++) {
        const char *label =
            text_starts_with(lines.items[i], start) ? label_of(lines.items[i]) : NULL;
        any = any || label;
        if (label && !strv_contains(&named, label) && !strv_contains(others, label))
            strv_add(others, label);
    }
    strv_free(&named);
    strv_free(&lines);
    buffer_free(&text);
    return any;
}
