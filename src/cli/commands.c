#include "cli/commands.h"

#include "base/file.h"
#include "base/status.h"
#include "record/notes.h"

#include <errno.h>
#include <unistd.h>

const struct command commands[] = {
    {"run", "Run a program as ranks. This is the default.", command_run},
    {"help", "Print this help.", command_help},
    {"version", "Print the version.", command_version},
    {"agent", NULL, command_agent},
    {0},
};

int command_refuse(const struct error *err)
{
    note_print(TONE_ERROR, err->text);
    return STATUS_OWN_FAILURE;
}

int command_print(struct buffer *owned)
{
    struct error err;
    bool failed =
        fd_write_all(STDOUT_FILENO, owned->data, owned->length) < owned->length && errno != EPIPE;
    if (failed)
        error_set(&err, "cannot write to standard output: %s", strerror(errno));
    buffer_free(owned);
    return failed ? command_refuse(&err) : 0;
}
