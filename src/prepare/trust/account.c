#include "prepare/trust/account.h"

#include "base/capture.h"
#include "base/env.h"
#include "base/file.h"
#include "base/text.h"
#include "job/ranges.h"
#include "prepare/trust/keyfile_edit.h"
#include "prepare/trust/keys.h"
#include "prepare/trust/ssh_access.h"

#include <pwd.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

enum { LARGEST_FILE = 64 << 20, LOGINS_AT_ONCE = 4, MOST_FAILURES_NAMED = 6 };

/* A signal must not interrupt an edit, which takes only milliseconds. */
static void defer_signals(void)
{
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, NULL);
}

/* The host asks its own server, so the keys are as sure as the login that brought us here. */
static int add_host_keys(const struct strv *env, char *address, char *port, struct strv *answer,
                         struct error *err)
{
    struct strv argv = {0};
    struct strv lines = {0};
    struct buffer said = {0};
    strv_add_each(&argv, "ssh-keyscan", "-T", "30", "-t", "ed25519,ecdsa,rsa", "-p", port, address);
    int result = capture_run((struct capture){&argv, env, NULL, 2 * MINUTE}, &said, err);
    strv_add_split(&lines, buffer_text(&said), '\n');
    for (size_t i = 0; i < lines.count; i++) {
        char *key = keys_read_line(lines.items[i], 1);
        if (key)
            strv_printf(answer, "host_key=%s", key);
        free(key);
    }
    buffer_free(&said);
    strv_free(&lines);
    strv_free(&argv);
    return result < 0
               ? fail_within(err,
                             "it cannot read its own host keys; it needs OpenSSH's client, and to "
                             "reach itself at %s: %s",
                             address, err->text)
               : 0;
}

int account_describe_remote_op(char **words, struct strv *answer, struct error *err)
{
    (void)words;
    defer_signals();
    struct strv env = {0};
    struct strv ends = {0};
    struct strv files = {0};
    strv_add_array(&env, environ);
    strv_add_words(&ends, env_text(&env, "SSH_CONNECTION"));
    keys_add_usual_files(&files);
    bool was_made = false;
    const struct passwd *user = getpwuid(getuid());
    strv_printf(answer, "user=%s", user ? user->pw_name : "");
    int result = ends.count == 4
                     ? add_host_keys(&env, ends.items[2], ends.items[3], answer, err)
                     : fail(err, "its ssh server does not set SSH_CONNECTION, as OpenSSH's does");
    char *key = result == 0 ? keys_provide(&files, false, &was_made, err) : NULL;
    if (key) {
        strv_printf(answer, "key=%s", key);
        strv_printf(answer, "made=%d", was_made);
        strv_printf(answer, "address=%s", ends.items[2]);
        strv_printf(answer, "port=%s", ends.items[3]);
    }
    result = key ? 0 : -1;
    free(key);
    strv_free(&files);
    strv_free(&ends);
    strv_free(&env);
    return result;
}

static bool is_authorized(const struct strv *lines, const char *key)
{
    for (size_t i = 0; i < lines->count; i++)
        if (lines->items[i][strspn(lines->items[i], " \t")] != '#' && strstr(lines->items[i], key))
            return true;
    return false;
}

static int authorize(const struct strv *entries, struct error *err)
{
    char *path = keys_path("authorized_keys");
    struct buffer text = {0};
    struct strv present = {0};
    struct strv missing = {0};
    file_read(path, LARGEST_FILE, &text);
    strv_add_split(&present, buffer_text(&text), '\n');
    for (size_t i = 0; i < entries->count; i++) {
        const char *entry = entries->items[i];
        char *key = keys_read_line(entry, 1);
        if (key && !is_authorized(&present, key) && !is_authorized(&missing, key))
            strv_printf(&missing, "%s " KEYFILE_EDIT_MARK ":%.*s", key, (int)strcspn(entry, " "),
                        entry);
        free(key);
    }
    int added = keyfile_edit_add(path, &missing, err);
    strv_free(&missing);
    strv_free(&present);
    buffer_free(&text);
    free(path);
    return added;
}

int account_install_remote_op(char **words, struct strv *answer, struct error *err)
{
    defer_signals();
    struct strv all = {0};
    struct strv keys = {0};
    struct strv hosts = {0};
    strv_add_array(&all, words);
    env_list(&all, "authorize", &keys);
    env_list(&all, "know", &hosts);
    char *known_hosts = keys_path("known_hosts");
    int authorized = authorize(&keys, err);
    int recorded = authorized < 0 ? -1 : keys_record_hosts(known_hosts, &hosts, err);
    strv_printf(answer, "added=%d", authorized + recorded);
    char *authorized_keys = keys_path("authorized_keys");
    /* A failure may have left lines too, and its error is the one to tell. */
    if ((keyfile_edit_has_lines(known_hosts) || keyfile_edit_has_lines(authorized_keys)) &&
        keyfile_edit_add_comment(known_hosts, KEYFILE_EDIT_HOME_OF, env_text(&all, "label"),
                                 recorded < 0 ? &(struct error){0} : err) < 0)
        recorded = -1;
    free(authorized_keys);
    free(known_hosts);
    strv_free(&hosts);
    strv_free(&keys);
    strv_free(&all);
    return recorded < 0 ? -1 : 0;
}

int account_prove_remote_op(char **words, struct strv *answer, struct error *err)
{
    (void)answer;
    struct hosts peers = {0};
    for (; words[0] && words[1] && words[2]; words += 3) {
        peers.items = mem_grow(peers.items, peers.count, sizeof *peers.items);
        peers.items[peers.count++] = (struct host){.user = str_copy(words[0]),
                                                   .name = str_copy(words[1]),
                                                   .port = (uint32_t)strtoul(words[2], NULL, 10)};
    }
    struct ssh_settings ssh = {0};
    ssh_access_keep_host_keys(&ssh, &peers, &ssh.options);
    char **problems = ssh_access_prove(&ssh, &peers, LOGINS_AT_ONCE);
    ssh_settings_free(&ssh);
    struct strv failures = {0};
    for (size_t i = 0; i < peers.count; i++) {
        if (problems[i] && failures.count < MOST_FAILURES_NAMED)
            strv_printf(&failures, "it cannot log in to %s: %s", peers.items[i].name, problems[i]);
        free(problems[i]);
    }
    char *text = strv_join(&failures, "\n");
    int result = failures.count ? fail(err, "%s", text) : 0;
    free(text);
    free(problems);
    strv_free(&failures);
    hosts_free(&peers);
    return result;
}

/* Returns how many lines it has removed, or -1. */
static int undo_lines(const struct strv *names, struct strv *home_sharers, struct error *err)
{
    char *known_hosts = keys_path("known_hosts");
    char *authorized_keys = keys_path("authorized_keys");
    struct strv called = {0};
    /* Where no comment says whose home this is, any host that is known here may share it. */
    if (!keyfile_edit_list_others(known_hosts, KEYFILE_EDIT_HOME_OF, names, home_sharers))
        keyfile_edit_list_others(known_hosts, "", names, home_sharers);
    keyfile_edit_list_others(known_hosts, KEYFILE_EDIT_CALLER_OF, names, &called);
    /* known_hosts goes last, so that its comments are there for a second try. */
    int revoked = home_sharers->count ? 0 : keyfile_edit_remove(authorized_keys, NULL, err);
    int forgotten =
        revoked < 0 ? -1
                    : keyfile_edit_remove(known_hosts,
                                          home_sharers->count || called.count ? names : NULL, err);
    if (!keyfile_edit_has_lines(authorized_keys)) /* nothing was kept for them */
        strv_free(home_sharers);
    strv_free(&called);
    free(authorized_keys);
    free(known_hosts);
    return forgotten < 0 ? -1 : revoked + forgotten;
}

int account_undo_remote_op(char **words, struct strv *answer, struct error *err)
{
    defer_signals();
    struct strv names = {0};
    struct strv home_sharers = {0};
    struct strv files = {0};
    strv_add_array(&names, words);
    keys_add_usual_files(&files);
    int removed = undo_lines(&names, &home_sharers, err);
    strv_printf(answer, "removed=%d", removed);
    if (keys_find_made(&files))
        strv_printf(answer, "key=%s", keys_find_made(&files));
    char *others = ranges_fold(&home_sharers);
    if (home_sharers.count)
        strv_printf(answer, "kept_for=%s", others);
    free(others);
    strv_free(&files);
    strv_free(&home_sharers);
    strv_free(&names);
    return removed < 0 ? -1 : 0;
}
