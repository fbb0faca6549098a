/* rankrun version */
#include "cli/commands.h"
#include "cli/help.h"

int command_version(const struct invocation *invocation)
{
    if (help_is_asked(invocation->words))
        return help_print(invocation->verb);
    struct error err;
    if (*invocation->words) {
        error_set(&err, "'version' takes no arguments; to run a program of that name, write "
                        "'rankrun run version'");
        return command_refuse(&err);
    }
    struct buffer text = {0};
    buffer_add_text(&text, "rankrun " RANKRUN_VERSION "\n");
    return command_print(&text);
}
