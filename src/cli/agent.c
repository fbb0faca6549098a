/* rankrun agent, which only rankrun starts. */
#include "agent/agent.h"
#include "agent/setup.h"
#include "base/file.h"
#include "base/text.h"
#include "cli/commands.h"
#include "engine/ssh/bootstrap.h"

#include <unistd.h>

int command_agent(const struct invocation *invocation)
{
    if (text_equal(*invocation->words, "--report"))
        return setup_report();
    bool announces = text_equal(*invocation->words, "--announce");
    if (announces)
        fd_write_all(STDOUT_FILENO, bootstrap_announcement, strlen(bootstrap_announcement));
    if ((announces || !*invocation->words) && !isatty(STDIN_FILENO) && !isatty(STDOUT_FILENO))
        return agent_run();
    struct error err;
    error_set(&err,
              "'agent' is internal; to run a program of that name, write 'rankrun run agent'");
    return command_refuse(&err);
}
