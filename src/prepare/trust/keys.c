#include "prepare/trust/keys.h"

#include "base/capture.h"
#include "base/file.h"
#include "base/random.h"
#include "base/text.h"
#include "prepare/trust/keyfile_edit.h"

#include <errno.h>
#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define KEYGEN_TIMEOUT MINUTE
enum { LARGEST_KEY = 64 << 10 };

char *keys_path(const char *name)
{
    const struct passwd *user = getpwuid(getuid()); /* ssh ignores HOME too */
    return str_format("%s/.ssh%s%s", user ? user->pw_dir : "", *name ? "/" : "", name);
}

char *keys_read_line(const char *line, size_t words_before)
{
    struct strv words = {0};
    strv_add_words(&words, line);
    char *key = words.count >= words_before + 2 && *words.items[0] != '#'
                    ? str_format("%s %s", words.items[words_before], words.items[words_before + 1])
                    : NULL;
    strv_free(&words);
    return key;
}

static int run_keygen(char *const *words, struct buffer *out, struct error *err)
{
    struct strv argv = {0};
    struct strv env = {0};
    strv_add(&argv, "ssh-keygen");
    strv_add_array(&argv, words);
    strv_add_array(&env, environ);
    int result = capture_run((struct capture){&argv, &env, NULL, KEYGEN_TIMEOUT}, out, err);
    strv_free(&env);
    strv_free(&argv);
    return result;
}

static void read_public_file(const char *file, struct buffer *out)
{
    char *path = str_format("%s.pub", file);
    file_read(path, LARGEST_KEY, out);
    free(path);
}

static char *read_key(char *file, bool may_have_passphrase)
{
    struct buffer said = {0};
    if (path_exists(file) &&
        run_keygen((char *const[]){"-y", "-P", "", "-f", file, NULL}, &said, &(struct error){0}) <
            0 &&
        may_have_passphrase)
        read_public_file(file, &said);
    char *key = keys_read_line(buffer_text(&said), 0);
    buffer_free(&said);
    return key;
}

/* A machine in FIPS mode allows no Ed25519. ssh does not mind which type a file's name suggests. */
static int generate(char *file, struct error *err)
{
    static char *const types[] = {"ed25519", "ecdsa"};
    struct buffer said = {0};
    int result = -1;
    for (size_t i = 0; i < COUNT_OF(types) && result < 0; i++)
        result = run_keygen((char *const[]){"-q", "-t", types[i], "-N", "", "-C", KEYFILE_EDIT_MARK,
                                            "-f", file, NULL},
                            &said, err);
    buffer_free(&said);
    return result;
}

/* The key is linked into place, since a host that shares this home may be making a key too. */
static int make_key(const char *file, bool *was_made, struct error *err)
{
    char *draft = random_hex(8);
    str_replace(&draft, str_format("%s.rankrun-%s", file, draft));
    char *public_draft = str_format("%s.pub", draft);
    char *public_file = str_format("%s.pub", file);
    int result =
        path_make_parent(file, 0700) < 0 ? fail(err, "%s", strerror(errno)) : generate(draft, err);
    *was_made = result == 0 && link(draft, file) == 0;
    if (*was_made)
        rename(public_draft, public_file);
    unlink(draft);
    unlink(public_draft);
    free(public_file);
    free(public_draft);
    free(draft);
    return result < 0
               ? fail_within(
                     err,
                     "cannot make the key %s; check that its disk is writable and not full: %s",
                     file, err->text)
               : 0;
}

static bool is_free(const char *file)
{
    char *public_file = str_format("%s.pub", file);
    bool is = !path_exists(file) && !path_exists(public_file);
    free(public_file);
    return is;
}

static char *read_first_key(const struct strv *files, bool may_have_passphrase)
{
    char *key = NULL;
    for (size_t i = 0; i < files->count && !key; i++)
        key = read_key(files->items[i], may_have_passphrase);
    return key;
}

char *keys_provide(const struct strv *files, bool may_have_passphrase, bool *was_made,
                   struct error *err)
{
    /* The name is chosen first, so that hosts with one home choose the same. */
    const char *vacant = NULL;
    for (size_t i = 0; i < files->count; i++)
        if (is_free(files->items[i]) && (!vacant || text_ends_with(files->items[i], "/id_ed25519")))
            vacant = files->items[i];
    char *key = read_first_key(files, may_have_passphrase);
    if (key || (vacant && make_key(vacant, was_made, err) < 0))
        return key;
    key = read_first_key(files, may_have_passphrase);
    if (!key)
        error_set(err, "it has no usable key, and no free name for one among ssh's identity files; "
                       "check their permissions and passphrases");
    return key;
}

const char *keys_find_made(const struct strv *files)
{
    const char *made = NULL;
    for (size_t i = 0; i < files->count && !made; i++) {
        struct buffer line = {0};
        read_public_file(files->items[i], &line);
        if (text_ends_with(buffer_text(&line), " " KEYFILE_EDIT_MARK "\n") &&
            path_exists(files->items[i]))
            made = files->items[i];
        buffer_free(&line);
    }
    return made;
}

void keys_add_usual_files(struct strv *files)
{
    static const char *const names[] = {"id_ed25519", "id_ecdsa", "id_rsa"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        strv_add_owned(files, keys_path(names[i]));
}

/* What is known of one name. */
struct known_host {
    const char *label;
    char *name;
    struct strv keys; /* that the host has */
    struct strv recorded;
    bool is_ours; /* trust has written some of the recorded keys */
};

static void look_up(const char *file, struct known_host *host)
{
    struct buffer said = {0};
    struct strv lines = {0};
    char *path = str_copy(file);
    if (path_exists(path))
        run_keygen((char *const[]){"-F", host->name, "-f", path, NULL}, &said, &(struct error){0});
    strv_add_split(&lines, buffer_text(&said), '\n');
    for (size_t i = 0; i < lines.count; i++) {
        char *key = *lines.items[i] == '@' ? NULL : keys_read_line(lines.items[i], 1);
        if (key)
            strv_add_owned(&host->recorded, key);
        host->is_ours = host->is_ours || strstr(lines.items[i], KEYFILE_EDIT_MARK);
    }
    free(path);
    strv_free(&lines);
    buffer_free(&said);
}

/* Returns false if the name is recorded with none of the host's keys. */
static bool add_missing(const char *known_hosts, struct known_host *host, struct strv *lines)
{
    look_up(known_hosts, host);
    look_up("/etc/ssh/ssh_known_hosts", host);
    bool agrees = host->recorded.count == 0;
    for (size_t i = 0; i < host->keys.count; i++)
        agrees = agrees || strv_contains(&host->recorded, host->keys.items[i]);
    for (size_t i = 0;
         agrees && (host->is_ours || host->recorded.count == 0) && i < host->keys.count; i++)
        if (!strv_contains(&host->recorded, host->keys.items[i]))
            strv_printf(lines, "%s %s " KEYFILE_EDIT_MARK ":%s", host->name, host->keys.items[i],
                        host->label);
    return agrees;
}

/* Takes the entries of one name, and returns how many that was. */
static size_t compare_name(const char *known_hosts, char *const *entries, struct strv *lines,
                           struct strv *changed)
{
    struct strv words = {0};
    strv_add_words(&words, *entries);
    size_t count = 1;
    if (words.count == 4) {
        struct known_host host = {words.items[0], words.items[1], {0}, {0}, false};
        size_t length = strlen(host.label) + strlen(host.name) + 2;
        for (count = 0; entries[count] && strncmp(entries[count], *entries, length) == 0; count++)
            strv_add(&host.keys, entries[count] + length);
        if (!add_missing(known_hosts, &host, lines))
            strv_add(changed, host.name);
        strv_free(&host.keys);
        strv_free(&host.recorded);
    }
    strv_free(&words);
    return count;
}

int keys_record_hosts(const char *known_hosts, const struct strv *entries, struct error *err)
{
    struct strv lines = {0};
    struct strv changed = {0};
    for (size_t i = 0; i < entries->count;)
        i += compare_name(known_hosts, entries->items + i, &lines, &changed);
    int added = keyfile_edit_add(known_hosts, &lines, err);
    char *names = strv_join(&changed, ", ");
    if (added >= 0 && changed.count)
        added = fail(
            err,
            "it has recorded another host key for %.300s, and a changed key is never accepted; if "
            "that host was reinstalled, remove the old one there with 'ssh-keygen -R NAME'",
            names);
    free(names);
    strv_free(&changed);
    strv_free(&lines);
    return added;
}
