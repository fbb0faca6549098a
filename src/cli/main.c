#include "agent/host/container_entry.h"
#include "base/file.h"
#include "base/process.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/foreign.h"
#include "cli/foreign/dialect.h"
#include "engine/ssh/askpass.h"
#include "mpi/ssh_shim.h"

int main(int argc, char **argv)
{
    if (container_entry_is_meant(argv))
        container_entry_run(argv);
    process_start_clean();
    struct invocation invocation = {"run", argv + (argc > 0), false};
    if (ssh_shim_is_meant(*argv))
        return ssh_shim_run(invocation.words);
    if (askpass_is_meant(argv))
        return askpass_run(*invocation.words);
    if (*argv && dialect_find(path_last_name(*argv)) == &dialect_mpirun) {
        struct error err;
        error_set(&err,
                  "rankrun runs the real %s, and so cannot be linked under that name; type "
                  "'rankrun %s' instead",
                  path_last_name(*argv), path_last_name(*argv));
        return command_refuse(&err);
    }
    if (*argv && dialect_find(path_last_name(*argv))) {
        invocation.verb = path_last_name(*argv);
        return command_foreign(&invocation);
    }
    const char *first = *invocation.words;
    if (text_equal(first, "--version"))
        first = "version";
    for (const struct command *command = commands; command->name; command++) {
        if (text_equal(first, command->name)) {
            invocation.verb = command->name;
            invocation.words++;
            invocation.is_queued = command->run == command_submit;
            bool takes_line = command->run == command_named_run || command->run == command_plan ||
                              invocation.is_queued;
            return takes_line ? foreign_run_command(&invocation, command->run)
                              : command->run(&invocation);
        }
    }
    return foreign_run_command(&invocation, command_run);
}
