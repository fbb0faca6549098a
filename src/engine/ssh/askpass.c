#include "engine/ssh/askpass.h"

#include "base/env.h"
#include "base/file.h"
#include "base/process.h"
#include "base/text.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* The password's path, or empty. */
#define ASKPASS_VARIABLE "RANKRUN_ASKPASS"
enum { LONGEST_PASSWORD = 1024 };

void askpass_install(struct strv *env, int password_fd)
{
    if (password_fd < 0 && env_get(env, ASKPASS_VARIABLE))
        return;
    char *value = process_own_binary();
    env_set(env, "SSH_ASKPASS", value);
    str_replace(&value, password_fd < 0 ? str_copy("")
                                        : str_format("/proc/%d/fd/%d", getpid(), password_fd));
    env_set(env, ASKPASS_VARIABLE, value);
    env_set(env, "SSH_ASKPASS_REQUIRE", "force");
    env_set(env, "DISPLAY", "none"); /* which is what makes OpenSSH before 8.4 ask */
    free(value);
}

bool askpass_is_meant(char **argv)
{
    return getenv(ASKPASS_VARIABLE) && text_equal(argv[0], getenv("SSH_ASKPASS")) && argv[1];
}

/* No server hears the answer to these prompts. Without an answer, ssh skips the key or the host. */
static bool is_of_the_client(const char *prompt)
{
    return getenv("SSH_ASKPASS_PROMPT") ||
           text_holds_any(prompt, (const char *const[]){"passphrase for", "(yes/no", NULL});
}

static bool give_password(const char *prompt)
{
    struct buffer password = {0};
    bool is_given = strcasestr(prompt, "password") && !strcasestr(prompt, "new password") &&
                    !strcasestr(prompt, "one-time") &&
                    file_read(getenv(ASKPASS_VARIABLE), LONGEST_PASSWORD, &password) == 0;
    if (is_given)
        dprintf(STDOUT_FILENO, "%s\n", buffer_text(&password));
    buffer_free(&password);
    return is_given;
}

int askpass_run(const char *prompt)
{
    if (is_of_the_client(prompt))
        return 1;
    if (give_password(prompt))
        return 0;
    /* ssh takes a failure here for an empty answer, which the server counts as a wrong one. */
    dprintf(STDERR_FILENO, ASKPASS_DECLINED " \"%.200s\"\n", prompt);
    pid_t asker = getppid();
    if (getsid(asker) == getsid(0)) /* otherwise ssh has died, and the parent is a subreaper */
        kill(asker, SIGKILL);
    return 1;
}
