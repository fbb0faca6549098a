/* rankrun agent, which only rankrun starts: as the agent itself, or as one of its helpers. */
#include "agent/agent.h"
#include "agent/dial.h"
#include "agent/host/setup_script.h"
#include "agent/mpi/pmi_stub.h"
#include "base/file.h"
#include "base/hostname.h"
#include "base/status.h"
#include "base/text.h"
#include "cli/commands.h"
#include "engine/bootstrap.h"
#include "engine/launcher_guard.h"
#include "prepare/remote_op_table.h"
#include "prepare/sync/tunnel.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static int run_with_ticket(const char *line)
{
    struct ticket ticket = {0};
    struct error err = {.text = "an address that its ticket does not give"};
    const char *name = getenv("SLURMD_NODENAME");
    int fd = -1;
    struct cipher *cipher =
        ticket_read(line, &ticket)
            ? dial_controller(&ticket, name ? name : hostname_own(), DIAL_TIMEOUT, &fd, &err)
            : NULL;
    strv_free(&ticket.addresses);
    if (cipher) {
        int step_input = fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
        dup2(fd, STDIN_FILENO);
        dup2(fd, STDOUT_FILENO);
        fd_close(&fd);
        return agent_run(cipher, step_input);
    }
    dprintf(STDOUT_FILENO, "%s%s\n", bootstrap_unlinked, err.text);
    return STATUS_OWN_FAILURE;
}

int command_agent(const struct invocation *invocation)
{
    char **words = invocation->words;
    if (text_equal(*words, "--report"))
        return setup_report();
    if (text_equal(*words, "--pmi-stub") && words[1])
        return pmi_stub_run(words[1]);
    if (text_equal(*words, "--guard"))
        return launcher_guard_run(words + 1);
    if (text_equal(*words, "--op") && words[1])
        return remote_op_run(words[1], words + 2);
    if (text_equal(*words, "--tunnel") && words[1])
        return tunnel_shell_run(words + 2);
    if (text_equal(*words, "--hold"))
        return salloc_hold();
    if (!*words && getenv("RANKRUN_TICKET"))
        return run_with_ticket(getenv("RANKRUN_TICKET"));
    bool announces = text_equal(*words, "--announce");
    if (announces)
        fd_write_all(STDOUT_FILENO, bootstrap_announcement, strlen(bootstrap_announcement));
    if ((announces || !*words) && !isatty(STDIN_FILENO) && !isatty(STDOUT_FILENO))
        return agent_run(NULL, -1);
    struct error err;
    error_set(&err,
              "'agent' is internal; to run a program of that name, write 'rankrun run agent'");
    return command_refuse(&err);
}
