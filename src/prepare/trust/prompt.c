#include "prepare/trust/prompt.h"

#include "base/file.h"
#include "engine/ssh/askpass.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <termios.h>
#include <unistd.h>

enum { LONGEST_ANSWER = 1024, CONTROL_C = 3 };

/* Returns the character that ended it, or 0 at the end of the file. */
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

bool prompt_confirm(const char *question)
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
static void read_unseen(int terminal, const char *prompt, char *line)
{
    struct termios usual = {0};
    tcgetattr(terminal, &usual);
    struct termios unseen = usual;
    unseen.c_lflag &= ~(tcflag_t)(ECHO | ISIG);
    unseen.c_cc[VEOL] = CONTROL_C;
    tcsetattr(terminal, TCSAFLUSH, &unseen);
    dprintf(terminal, "%s", prompt);
    char last = read_line(terminal, line);
    tcsetattr(terminal, TCSANOW, &usual);
    dprintf(terminal, "\n");
    if (last == CONTROL_C)
        raise(SIGINT);
}

int prompt_obtain_password(const char *prompt, struct strv *env)
{
    char password[LONGEST_ANSWER] = "";
    if (isatty(STDIN_FILENO)) {
        int terminal = open("/dev/tty", O_RDWR | O_CLOEXEC);
        read_unseen(terminal, prompt, password);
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
