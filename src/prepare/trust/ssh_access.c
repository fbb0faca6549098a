#include "prepare/trust/ssh_access.h"

#include "base/capture.h"
#include "base/env.h"
#include "base/file.h"
#include "base/loop.h"
#include "base/random.h"
#include "base/text.h"
#include "engine/ssh/askpass.h"
#include "engine/ssh/command.h"
#include "engine/ssh/diagnosis.h"
#include "engine/ssh/jump.h"
#include "prepare/trust/ssh_files.h"

#include <stdlib.h>
#include <unistd.h>

#define LOGIN_TIMEOUT MINUTE
/* sshd sheds connections beyond ten, and some sites lock an account after three wrong passwords. */
enum { AT_ONCE = 8, MOST_TRIES = 8, MOST_REFUSALS = 2, LARGEST_KEYS = 1 << 20 };

struct ssh_settings ssh_access_settings(const struct ssh_settings *ssh, char *const *options)
{
    struct strv first = {0};
    strv_add_array(&first, options);
    strv_add_each(&first, "ControlPath=none", "ForwardAgent=no", "UpdateHostKeys=no",
                  "CheckHostIP=no", "StrictHostKeyChecking=yes");
    struct ssh_settings adapted = ssh_settings_with(ssh, first.items);
    adapted.logs_in_here = true;
    adapted.persist = 0;
    strv_free(&first);
    return adapted;
}

static void add_login(struct strv *argv, const struct ssh_settings *ssh, const struct host *host,
                      char *const *options)
{
    struct ssh_settings adapted = ssh_access_settings(ssh, options);
    ssh_add_command(argv, &adapted, host, NULL);
    strv_add(argv, "true");
    ssh_settings_free(&adapted);
}

static bool was_throttled(struct captured *result)
{
    const struct ssh_diagnosis *known =
        ssh_diagnose(buffer_text(&result->err), result->wait_status);
    return known && known->fault == SSH_FAULT_THROTTLED;
}

/* Runs and frees the commands. An empty one counts as done. */
static struct captured *run_all(struct strv *commands, size_t count, const struct strv *env,
                                size_t width)
{
    struct captured *results = mem_array(count, sizeof *results);
    struct capture *round = mem_array(count, sizeof *round);
    size_t due = count;
    for (unsigned tries = 0; due && tries < MOST_TRIES; tries++) {
        due = 0;
        for (size_t i = 0; i < count; i++)
            if (commands[i].count && (tries == 0 || was_throttled(&results[i])))
                round[due++] = (struct capture){&commands[i], env, NULL, LOGIN_TIMEOUT};
        loop_run(NULL, NULL, due ? random_below(1 + (tries * 300)) : 0);
        struct captured *news = capture_all(round, due, tries ? 1 : width);
        for (size_t i = 0; i < due; i++) {
            struct captured old = results[round[i].argv - commands];
            results[round[i].argv - commands] = news[i];
            news[i] = old;
        }
        captured_free(news, due);
    }
    for (size_t i = 0; i < count; i++)
        strv_free(&commands[i]);
    free(commands);
    free(round);
    return results;
}

static struct captured *run_without_prompts(struct strv *commands, size_t count, size_t width)
{
    struct strv env = {0};
    strv_add_array(&env, environ);
    askpass_install(&env, -1);
    struct captured *results = run_all(commands, count, &env, width);
    strv_free(&env);
    return results;
}

/* The caller frees it. */
static char *explain(struct captured *result, const char *if_denied)
{
    const char *stderr_tail = buffer_text(&result->err);
    const struct ssh_diagnosis *known = ssh_diagnose(stderr_tail, result->wait_status);
    if (known && known->fault == SSH_FAULT_LOGIN && !ssh_failed_at_jump(known, stderr_tail))
        return str_copy(if_denied);
    return known ? ssh_describe(known, stderr_tail) : str_copy(result->failure);
}

static void read_settings(const struct ssh_settings *ssh, const struct hosts *hosts,
                          struct ssh_access *accesses)
{
    struct strv *commands = mem_array(hosts->count, sizeof *commands);
    for (size_t i = 0; i < hosts->count; i++) {
        add_login(&commands[i], ssh, &hosts->items[i], (char *const[]){NULL});
        str_replace(&commands[i].items[1], str_copy("-G"));
    }
    struct captured *results = run_without_prompts(commands, hosts->count, AT_ONCE);
    for (size_t i = 0; i < hosts->count; i++) {
        jump_parse_settings(buffer_text(&results[i].out), &accesses[i].settings);
        accesses[i].problem = str_copy_or_null(results[i].failure);
    }
    captured_free(results, hosts->count);
}

static bool forgets_host_keys(const struct ssh_access *access)
{
    const char *files = env_text(&access->settings, "userknownhostsfile");
    return text_equal(files, "none") || text_starts_with(files, "/dev/null");
}

void ssh_access_keep_host_keys(const struct ssh_settings *ssh, const struct hosts *hosts,
                               struct strv *options)
{
    struct ssh_access *first = mem_array(1, sizeof *first);
    read_settings(ssh, &(struct hosts){.items = hosts->items, .count = min_size(hosts->count, 1)},
                  first);
    if (forgets_host_keys(first))
        strv_add(options, "UserKnownHostsFile=~/.ssh/known_hosts");
    ssh_access_free(first, 1);
}

/* ssh writes a new key to the first of its files, which here is one in memory. */
static void add_probe(struct strv *argv, const struct ssh_settings *ssh, const struct host *host,
                      const struct ssh_access *access, int keys_fd)
{
    char *files = ssh_access_quote_known_hosts(access);
    str_replace(&files,
                str_format("UserKnownHostsFile=/proc/%d/fd/%d%s", getpid(), keys_fd, files));
    add_login(
        argv, ssh, host,
        (char *const[]){files, "StrictHostKeyChecking=accept-new", "HashKnownHosts=no", NULL});
    ssh_raise_log_level(argv);
    free(files);
}

static bool failed_at_jump(struct captured *result)
{
    const char *stderr_tail = buffer_text(&result->err);
    const struct ssh_diagnosis *known = ssh_diagnose(stderr_tail, result->wait_status);
    return known && ssh_failed_at_jump(known, stderr_tail);
}

static void note_answer(struct ssh_access *access, struct captured *result)
{
    const char *denial = strstr(buffer_text(&result->err), "Permission denied (");
    access->needs_password =
        denial && !failed_at_jump(result) &&
        text_holds_any(denial, (const char *const[]){"password", "keyboard-interactive", NULL});
    if (result->failure && !access->needs_password)
        access->problem =
            explain(result, "it takes neither your key nor a password; check the user "
                            "name, or ask its administrator to install your key");
}

/* Probes the hosts that have no problem yet. Returns whether a jump host has failed. */
static bool probe(const struct ssh_settings *ssh, const struct host *hosts,
                  struct ssh_access *accesses, size_t count)
{
    struct strv *commands = mem_array(count, sizeof *commands);
    int *keys_fds = mem_array(count, sizeof *keys_fds);
    for (size_t i = 0; i < count; i++) {
        keys_fds[i] = fd_create_memory_file("host-keys");
        if (!accesses[i].problem)
            add_probe(&commands[i], ssh, &hosts[i], &accesses[i], keys_fds[i]);
    }
    struct captured *results = run_without_prompts(commands, count, AT_ONCE);
    bool jump_has_failed = false;
    for (size_t i = 0; i < count; i++) {
        note_answer(&accesses[i], &results[i]);
        jump_has_failed = jump_has_failed || failed_at_jump(&results[i]);
        fd_read_end(keys_fds[i], LARGEST_KEYS, &accesses[i].new_keys);
        fd_close(&keys_fds[i]);
    }
    captured_free(results, count);
    free(keys_fds);
    return jump_has_failed;
}

/* Adjacent hosts with one jump host are probed together. The first is probed alone, so that a
 * failing jump host is tried only once. */
struct ssh_access *ssh_access_probe(const struct ssh_settings *ssh, const struct hosts *hosts)
{
    struct ssh_access *accesses = mem_array(hosts->count, sizeof *accesses);
    struct strv jumps = {0};
    read_settings(ssh, hosts, accesses);
    for (size_t i = 0; i < hosts->count; i++) {
        strv_add_owned(&jumps, jump_read(&accesses[i].settings));
        if (!accesses[i].problem && forgets_host_keys(&accesses[i]))
            accesses[i].problem = str_copy("your ssh settings keep no key of it; add --ssh-option "
                                           "UserKnownHostsFile=~/.ssh/known_hosts");
    }
    for (size_t first = 0, end = 0; first < hosts->count; first = end) {
        while (end < hosts->count && text_equal(jumps.items[end], jumps.items[first]))
            end++;
        size_t rest = first + (*jumps.items[first] != '\0');
        if (rest > first && probe(ssh, &hosts->items[first], &accesses[first], 1))
            for (size_t i = rest; i < hosts->count; i++)
                if (!accesses[i].problem && text_equal(jumps.items[i], jumps.items[first]))
                    accesses[i].problem = str_copy(accesses[first].problem);
        probe(ssh, &hosts->items[rest], &accesses[rest], end - rest);
    }
    strv_free(&jumps);
    return accesses;
}

void ssh_access_free(struct ssh_access *accesses, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        free(accesses[i].problem);
        strv_free(&accesses[i].settings);
        buffer_free(&accesses[i].new_keys);
    }
    free(accesses);
}

/* Returns how many hosts accepted the password. */
static size_t try_on(const struct ssh_settings *ssh, const struct host *hosts,
                     struct ssh_access *accesses, size_t count, const struct strv *env)
{
    struct strv *commands = mem_array(count, sizeof *commands);
    for (size_t i = 0; i < count; i++)
        if (accesses[i].needs_password && !accesses[i].problem)
            add_login(&commands[i], ssh, &hosts[i],
                      (char *const[]){SSH_ACCESS_PASSWORD_OPTIONS, NULL});
    struct captured *results = run_all(commands, count, env, AT_ONCE);
    size_t accepted = 0;
    for (size_t i = 0; i < count; i++) {
        if (results[i].failure)
            accesses[i].problem = explain(
                &results[i],
                "it refused the password; check that and the user name, and run this again");
        accepted += !results[i].failure;
    }
    captured_free(results, count);
    return accepted;
}

void ssh_access_try_password(const struct ssh_settings *ssh, const struct hosts *hosts,
                             struct ssh_access *accesses, const struct strv *env)
{
    unsigned refusals = 0;
    for (size_t i = 0; i < hosts->count; i++) {
        if (!accesses[i].needs_password || accesses[i].problem)
            continue;
        if (refusals == MOST_REFUSALS) {
            accesses[i].problem =
                str_copy("the password was not tried, lest your account be locked; run this again");
        } else if (try_on(ssh, &hosts->items[i], &accesses[i], 1, env)) {
            try_on(ssh, &hosts->items[i + 1], &accesses[i + 1], hosts->count - i - 1, env);
            return;
        } else {
            refusals++;
        }
    }
}

char **ssh_access_prove(const struct ssh_settings *ssh, const struct hosts *hosts, size_t width)
{
    struct strv *commands = mem_array(hosts->count, sizeof *commands);
    for (size_t i = 0; i < hosts->count; i++)
        add_login(&commands[i], ssh, &hosts->items[i], (char *const[]){NULL});
    struct captured *results = run_without_prompts(commands, hosts->count, width);
    char **problems = mem_array(hosts->count, sizeof *problems);
    for (size_t i = 0; i < hosts->count; i++)
        if (results[i].failure)
            problems[i] =
                explain(&results[i], "the key is installed, yet refused; sshd ignores "
                                     "~/.ssh/authorized_keys if others can write to it, to ~/.ssh "
                                     "or to the home, and a key with a passphrase needs ssh-add");
    captured_free(results, hosts->count);
    return problems;
}
