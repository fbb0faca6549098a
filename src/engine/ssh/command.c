#include "engine/ssh/command.h"

#include "base/file.h"
#include "base/text.h"

#include <glob.h>
#include <pwd.h>
#include <sodium.h>
#include <stdlib.h>
#include <unistd.h>

#define LOG_LEVEL "LogLevel=ERROR"

enum {
    KEY_DIGITS = 12,
    CONNECT_SECONDS = 20,
    ALIVE_SECONDS = 30,
    /* A socket's path holds 107 bytes, of which the name takes 54 and ssh's own suffix 17. */
    LONGEST_DIRECTORY = 36,
    LARGEST_CONFIG = 1 << 20,
};

static void add_option(struct strv *argv, char *owned)
{
    strv_add(argv, "-o");
    strv_add_owned(argv, owned);
}

/* The first value that ssh meets wins, so a host's own come first, then the user's, then ours. */
static void add_login(struct strv *argv, const struct ssh_settings *settings,
                      const struct host *host)
{
    if (host->user)
        add_option(argv, str_format("User=%s", host->user));
    if (host->port || settings->port)
        add_option(argv, str_format("Port=%u", host->port ? host->port : settings->port));
    for (size_t i = 0; i < settings->options.count; i++)
        add_option(argv, str_copy(settings->options.items[i]));
    strv_add_all(argv, &settings->arguments);
    /* These undo what people put in their configuration for interactive use. */
    static const char *const fixed[] = {"BatchMode=yes", LOG_LEVEL, "RemoteCommand=none",
                                        "ClearAllForwardings=yes", "PermitLocalCommand=no"};
    for (size_t i = 0; i < COUNT_OF(fixed); i++)
        add_option(argv, str_copy(fixed[i]));
    add_option(argv, str_format("ConnectTimeout=%d", CONNECT_SECONDS));
    /* ssh must outlast any outage that the job would survive. */
    add_option(argv, str_format("ServerAliveInterval=%d", ALIVE_SECONDS));
    add_option(argv,
               str_format("ServerAliveCountMax=%lld",
                          (long long)(settings->lost_timeout / (ALIVE_SECONDS * SECOND)) + 2));
}

struct key {
    char text[KEY_DIGITS + 1];
};

/* A connection is reused only by a run that would have made the same one. */
static struct key connection_key(const struct ssh_settings *settings, const struct host *host)
{
    struct strv words = {0};
    add_login(&words, settings, host);
    strv_add(&words, host->name);
    char *line = text_command_line(&words);
    unsigned char hash[crypto_generichash_BYTES_MIN];
    crypto_generichash(hash, sizeof hash, (const unsigned char *)line, strlen(line), NULL, 0);
    struct key key;
    sodium_bin2hex(key.text, sizeof key.text, hash, KEY_DIGITS / 2);
    free(line);
    strv_free(&words);
    return key;
}

void ssh_add_command(struct strv *argv, const struct ssh_settings *settings,
                     const struct host *host, const struct ssh_sockets *sockets)
{
    strv_add_array(argv, (char *const[]){"ssh", "-T", "-x", NULL});
    add_login(argv, settings, host);
    if (sockets && sockets->directory) {
        add_option(argv, str_copy("ControlMaster=auto"));
        /* %C stands for what the user's configuration makes of the name. */
        add_option(argv, str_format("ControlPath=%s/%s-%%C", sockets->directory,
                                    connection_key(settings, host).text));
        add_option(argv, str_format("ControlPersist=%lld",
                                    (long long)((settings->persist + SECOND - 1) / SECOND)));
    }
    strv_add(argv, "--");
    strv_add(argv, host->name);
}

void ssh_add_query(struct strv *argv, const struct ssh_settings *settings, const struct host *host)
{
    strv_add_each(argv, "ssh", "-T", "-G");
    add_login(argv, settings, host);
    strv_add_each(argv, "--", host->name, "true");
}

void ssh_raise_log_level(struct strv *argv)
{
    for (size_t i = 0; i < argv->count; i++)
        if (text_equal(argv->items[i], LOG_LEVEL))
            str_replace(&argv->items[i], str_copy("LogLevel=INFO"));
}

char *ssh_sockets_directory(const struct ssh_settings *settings)
{
    if (settings->persist == 0)
        return NULL;
    const char *runtime = getenv("XDG_RUNTIME_DIR");
    char *directory = str_format("%s/rankrun", runtime ? runtime : "");
    if (runtime && *runtime == '/' && strlen(directory) <= LONGEST_DIRECTORY &&
        !strpbrk(directory, "% \t\"'$#*?[\\") && access(runtime, W_OK) == 0)
        return directory;
    free(directory);
    return str_format("/tmp/rankrun-%u", geteuid());
}

char *ssh_sockets_open(struct ssh_sockets *sockets, const struct ssh_settings *settings)
{
    char *directory = ssh_sockets_directory(settings);
    if (!directory || path_make_private(directory)) {
        sockets->directory = directory;
        return NULL;
    }
    str_replace(&directory, str_format("ssh connections will not be kept, because %s is not a "
                                       "directory of yours with mode 0700",
                                       directory));
    return directory;
}

void ssh_sockets_free(struct ssh_sockets *sockets)
{
    str_replace(&sockets->directory, NULL);
}

static void find_sockets(const struct ssh_sockets *sockets, const struct ssh_settings *settings,
                         const struct host *host, glob_t *found)
{
    *found = (glob_t){0};
    if (!sockets->directory)
        return;
    char *pattern = str_format("%s/%s-*", sockets->directory, connection_key(settings, host).text);
    glob(pattern, GLOB_NOSORT, NULL, found);
    free(pattern);
}

bool ssh_sockets_hold(const struct ssh_sockets *sockets, const struct ssh_settings *settings,
                      const struct host *host)
{
    glob_t found;
    find_sockets(sockets, settings, host, &found);
    bool any = found.gl_pathc > 0;
    globfree(&found);
    return any;
}

void ssh_sockets_forget(const struct ssh_sockets *sockets, const struct ssh_settings *settings,
                        const struct host *host)
{
    glob_t found;
    find_sockets(sockets, settings, host, &found);
    for (size_t i = 0; i < found.gl_pathc; i++)
        unlink(found.gl_pathv[i]);
    globfree(&found);
}

bool ssh_user_may_share_connections(void)
{
    const struct passwd *user = getpwuid(getuid()); /* ssh ignores HOME too */
    char *path = path_join(user ? user->pw_dir : "/", ".ssh/config");
    struct buffer config = {0};
    file_read(path, LARGEST_CONFIG, &config);
    const char *text = buffer_text(&config);
    bool may = strcasestr(text, "ControlPath") || strcasestr(text, "Include");
    buffer_free(&config);
    free(path);
    return may;
}
