#include "engine/engine.h"

#include "base/text.h"

#include <strings.h>
#include <sys/utsname.h>

const char *engine_this_host(void)
{
    static struct utsname machine;
    if (!*machine.nodename)
        uname(&machine);
    return *machine.nodename ? machine.nodename : "localhost";
}

bool engine_names_this_machine(const char *name)
{
    const char *own = engine_this_host();
    size_t short_length = strcspn(own, ".");
    return strcasecmp(name, own) == 0 ||
           (strlen(name) == short_length && strncasecmp(name, own, short_length) == 0) ||
           text_equal(name, "localhost") || text_equal(name, "127.0.0.1") ||
           text_equal(name, "::1");
}

bool engine_host_is_here(const struct job *job, const struct host *host)
{
    /* Another user or port may lead to another account, or into a container. */

    return !text_equal(job->engine, engine_ssh.name) && !host->user && !host->port &&
           !(job->ssh_port && job_names_hosts(job)) && engine_names_this_machine(host->name);
}
