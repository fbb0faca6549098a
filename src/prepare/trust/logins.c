#include "prepare/trust/logins.h"

#include "base/capture.h"
#include "base/env.h"
#include "base/file.h"
#include "base/strv.h"
#include "base/text.h"
#include "engine/ssh/askpass.h"
#include "job/grouping.h"
#include "job/ranges.h"
#include "output/notes.h"
#include "prepare/trust/keyfile_edit.h"
#include "prepare/trust/keys.h"
#include "prepare/trust/ssh_files.h"

#include <fcntl.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <termios.h>
#include <unistd.h>

enum { LONGEST_ANSWER = 1024, CONTROL_C = 3 };

/* Returns the character that ended the line, or 0 at the end of the file. */
static char read_line(int fd, char *line)
{
    char byte = 0;
    size_t length = 0;
    while (read(fd, &byte, 1) == 1) {
        if (byte == '\n' || byte == CONTROL_C)
            return byte;
        if (length < LONGEST_ANSWER - 1 && byte != '\r')
            line[length++] = byte;
    }
    return 0;
}

/* Asks on the terminal. Returns false without a terminal. */
static bool prompt_confirm(const char *question)
{
    int terminal = open("/dev/tty", O_RDWR | O_CLOEXEC);
    if (terminal < 0)
        return false;
    char answer[LONGEST_ANSWER] = "";
    dprintf(terminal, "%s [y/N] ", question);
    read_line(terminal, answer);
    close(terminal);
    return strcasecmp(answer, "y") == 0 || strcasecmp(answer, "yes") == 0;
}

/* Ctrl-C only ends the line, so that the echo is back before it takes effect. */
static void read_without_echo(int terminal, const char *prompt, char *line)
{
    struct termios usual = {0};
    tcgetattr(terminal, &usual);
    struct termios silent = usual;
    silent.c_lflag &= ~(tcflag_t)(ECHO | ISIG);
    silent.c_cc[VEOL] = CONTROL_C;
    tcsetattr(terminal, TCSAFLUSH, &silent);
    dprintf(terminal, "%s", prompt);
    char last = read_line(terminal, line);
    tcsetattr(terminal, TCSANOW, &usual);
    dprintf(terminal, "\n");
    if (last == CONTROL_C)
        raise(SIGINT);
}

/* Reads the password from the terminal, or else from standard input. The password is kept only in a
 * memory file, where an ssh with `env` finds it. Returns that file, or -1 without a password. */
static int prompt_obtain_password(const char *prompt, struct strv *env)
{
    char password[LONGEST_ANSWER] = "";
    if (isatty(STDIN_FILENO)) {
        int terminal = open("/dev/tty", O_RDWR | O_CLOEXEC);
        read_without_echo(terminal, prompt, password);
        fd_close(&terminal);
    } else {
        read_line(STDIN_FILENO, password);
    }
    if (!*password)
        return -1;
    int fd = fd_create_memory_file("password");
    fd_write_all(fd, password, strlen(password));
    explicit_bzero(password, sizeof password);
    askpass_install(env, fd);
    return fd;
}

static bool is_new(const struct ssh_access *access)
{
    return access->new_keys.length && !access->problem;
}

/* As in "SHA256:... (ED25519)". */
static char *take_fingerprint(struct ssh_access *access, const struct strv *env)
{
    struct strv argv = {0};
    struct strv words = {0};
    struct buffer said = {0};
    struct error err = {.text = "ssh-keygen cannot read it"};
    strv_add_each(&argv, "ssh-keygen", "-l", "-f", "-");
    capture_run((struct capture){&argv, env, buffer_text(&access->new_keys), MINUTE}, &said, &err);
    strv_add_words(&words, buffer_text(&said));
    char *text = words.count >= 4 ? str_format("%s %s", words.items[1], words.items[3]) : NULL;
    if (!text)
        access->problem = str_format("its host key cannot be shown: %s", err.text);
    buffer_free(&said);
    strv_free(&words);
    strv_free(&argv);
    return text;
}

/* Returns whether any host key is new. */
static bool show_fingerprints(struct logins *logins, const struct hosts *hosts)
{
    char **texts = mem_array(hosts->count, sizeof *texts);
    bool any = false;
    for (size_t i = 0; i < hosts->count; i++) {
        texts[i] = is_new(&logins->accesses[i])
                       ? take_fingerprint(&logins->accesses[i], &logins->env)
                       : NULL;
        any = any || texts[i];
    }
    struct buffer lines = {0};
    buffer_add_text(&lines, "these host keys are new:");
    host_groups_add_lines(&lines, hosts, (const char *const *)texts);
    if (any)
        note_print(LEVEL_NEWS, buffer_text(&lines));
    buffer_free(&lines);
    for (size_t i = 0; i < hosts->count; i++)
        free(texts[i]);
    free(texts);
    return any;
}

static void record_key(struct logins *logins, struct ssh_access *access, const char *label)
{
    struct strv lines = {0};
    struct error err;
    char *file = ssh_access_known_hosts(access);
    const char *line = buffer_text(&access->new_keys);
    strv_printf(&lines, "%.*s " KEYFILE_EDIT_MARK ":%s", (int)strcspn(line, "\n"), line, label);
    if (keyfile_edit_add(file, &lines, &err) < 0)
        access->problem = str_format("on this machine, %s", err.text);
    else
        logins->keys_recorded++;
    free(file);
    strv_free(&lines);
}

static void settle_host_keys(struct logins *logins, bool accepts_keys, const struct hosts *hosts)
{
    bool accepts =
        !show_fingerprints(logins, hosts) || accepts_keys || prompt_confirm("Trust them?");
    for (size_t i = 0; i < hosts->count; i++) {
        struct ssh_access *access = &logins->accesses[i];
        if (is_new(access) && accepts)
            record_key(logins, access, hosts->items[i].label);
        else if (is_new(access))
            access->problem = str_copy("its host key was not accepted; check the fingerprint, and "
                                       "answer yes or give --yes");
    }
}

static void settle_password(struct logins *logins, const struct ssh_settings *ssh,
                            const struct hosts *hosts)
{
    struct strv labels = {0};
    for (size_t i = 0; i < hosts->count; i++)
        if (logins->accesses[i].needs_password && !logins->accesses[i].problem)
            strv_add(&labels, hosts->items[i].label);
    char *prompt = ranges_fold(&labels);
    str_replace(&prompt, str_format("Password on %.200s: ", prompt));
    logins->password_fd = labels.count ? prompt_obtain_password(prompt, &logins->env) : -1;
    if (logins->password_fd >= 0)
        ssh_access_try_password(ssh, hosts, logins->accesses, &logins->env);
    for (size_t i = 0; logins->password_fd < 0 && i < hosts->count; i++)
        if (logins->accesses[i].needs_password && !logins->accesses[i].problem)
            logins->accesses[i].problem = str_copy(
                "it needs a password, and none was given; type it on a terminal, or pipe it in");
    free(prompt);
    strv_free(&labels);
}

void logins_prepare(struct logins *logins, const struct ssh_settings *ssh, bool accepts_keys,
                    const struct hosts *hosts)
{
    *logins = (struct logins){.accesses = ssh_access_probe(ssh, hosts)};
    strv_add_array(&logins->env, environ);
    settle_host_keys(logins, accepts_keys, hosts);
    settle_password(logins, ssh, hosts);
}

void logins_free(struct logins *logins, size_t host_count)
{
    ssh_access_free(logins->accesses, host_count);
    strv_free(&logins->env);
    fd_close(&logins->password_fd);
}
