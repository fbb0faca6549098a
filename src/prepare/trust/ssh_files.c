#include "prepare/trust/ssh_files.h"

#include "base/env.h"
#include "base/file.h"
#include "base/text.h"
#include "prepare/trust/keys.h"

#include <pwd.h>
#include <stdlib.h>
#include <unistd.h>

static char *expand_home(const char *path, size_t length)
{
    if (!text_starts_with(path, "~/"))
        return str_slice(path, length);
    char *home = keys_path("");
    str_replace(&home, str_format("%.*s%.*s", (int)(strlen(home) - strlen(".ssh")), home,
                                  (int)length - 2, path + 2));
    return home;
}

static bool is_existing_file(const char *path, size_t length)
{
    char *whole = expand_home(path, length);
    bool exists = path_is_file(whole);
    free(whole);
    return exists;
}

/* ssh -G joins the files with spaces, and quotes none. So a space within an absolute path ends the
 * path only if another absolute path follows, or the path so far names a file. */
static size_t measure_first_file(const char *files)
{
    size_t length = strcspn(files, " ");
    while (strspn(files, "/~") && files[length] && !strspn(files + length + 1, "/~") &&
           !is_existing_file(files, length))
        length += 1 + strcspn(files + length + 1, " ");
    return length;
}

char *ssh_access_known_hosts(const struct ssh_access *access)
{
    const char *files = env_text(&access->settings, "userknownhostsfile");
    return expand_home(files, measure_first_file(files));
}

char *ssh_access_quote_known_hosts(const struct ssh_access *access)
{
    struct buffer quoted = {0};
    for (const char *at = env_text(&access->settings, "userknownhostsfile"); *at;) {
        size_t length = measure_first_file(at);
        buffer_printf(&quoted, " \"%.*s\"", (int)length, at);
        at += length + (at[length] == ' ');
    }
    return buffer_take(&quoted);
}

/* ssh -G leaves these as they are written. Returns NULL for what only ssh can expand. */
static char *expand_tokens(const struct ssh_access *access, const char *path)
{
    const struct passwd *user = getpwuid(getuid());
    const char *const values[] = {user ? user->pw_dir : "",
                                  user ? user->pw_name : "",
                                  env_text(&access->settings, "hostname"),
                                  env_text(&access->settings, "user"),
                                  env_text(&access->settings, "port"),
                                  "%"};
    static const char letters[] = "duhrp%";
    struct buffer out = {0};
    const char *at = text_starts_with(path, "${HOME}/") ? path + strlen("${HOME}") : path;
    buffer_add_text(&out, at == path ? "" : "~");
    for (; *at && !text_starts_with(at, "${"); at++) {
        if (*at != '%')
            buffer_add(&out, at, 1);
        else if (at[1] && strchr(letters, at[1]))
            buffer_add_text(&out, values[strchr(letters, *++at) - letters]);
        else
            break;
    }
    char *expanded =
        *at || text_equal(path, "none") ? NULL : expand_home(buffer_text(&out), out.length);
    buffer_free(&out);
    return expanded;
}

void ssh_access_list_identities(const struct ssh_access *access, struct strv *files)
{
    struct strv stated = {0};
    env_list(&access->settings, "identityfile", &stated);
    for (size_t i = 0; i < stated.count; i++) {
        char *path = expand_tokens(access, stated.items[i]);
        if (path)
            strv_add_owned(files, path);
    }
    strv_free(&stated);
}
