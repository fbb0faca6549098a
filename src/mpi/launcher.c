#include "mpi/launcher.h"

#include "base/address.h"
#include "base/env.h"
#include "base/file.h"
#include "base/text.h"
#include "job/secrets.h"
#include "job/variables.h"
#include "mpi/ssh_shim.h"

#include <stdlib.h>

/* A launcher that sees a scheduler's variables takes its hosts from the scheduler, and starts its
 * daemons through it. Secrets are withheld, because a launcher may send variables unencrypted, or
 * put them in arguments. */
static bool is_not_for_launcher(const char *entry)
{
    static const char *const schedulers[] = {
        "SLURM_*", "PBS_*", "LSB_*", "LSF_*", "PE_HOSTFILE", "SGE_*", "LOADL_*", "COBALT_*", NULL};
    return env_name_matches(entry, schedulers) || variable_describes_launch(entry) ||
           secrets_found_in_entry(entry);
}

/* Hosts that differ only in ssh's port or user share a name. The launcher is told the address of
 * such a host. */
static void name_hosts(const struct plan *plan, struct strv *names)
{
    for (size_t i = 0; i < plan->hosts_used; i++) {
        const struct host *host = &plan->input.hosts->items[i];
        const char *address = plan->input.network->addresses.items[i];
        bool is_plain = !host->port && text_equal(host->name, host->label);
        if (address_is_ipv6(is_plain ? host->name : address))
            strv_printf(names, "rankrun-host-%zu", i); /* colons would be read as slots */
        else
            strv_add(names, is_plain || plan->hosts_used == 1 ? host->name : address);
    }
}

int launcher_compose(const struct launcher *launcher, const struct launcher_input *input,
                     struct launcher_call *call, struct error *err)
{
    *call = (struct launcher_call){.name = launcher->name};
    strv_add_all(&call->env, input->env);
    env_drop(&call->env, is_not_for_launcher);
    name_hosts(input->plan, &call->host_names);
    ssh_shim_add_variables(input->ssh_shim_socket_dir, input->plan->hosts_used, &call->env);
    if (launcher->compose(input, call, err) < 0)
        return -1;
    strv_add_all(&call->argv, &input->plan->input.job->engine_args);
    strv_add_owned(&call->argv, path_join(input->socket_dir, "rankrun"));
    strv_add_each(&call->argv, "agent", "--pmi-stub");
    strv_add(&call->argv, input->socket_dir);
    return 0;
}

void launcher_call_free(struct launcher_call *call)
{
    free(call->remark);
    free(call->host_file);
    strv_free(&call->argv);
    strv_free(&call->env);
    strv_free(&call->pmi);
    strv_free(&call->host_names);
    strv_free(&call->directories);
    *call = (struct launcher_call){0};
}

int launcher_add_program(const struct launcher_input *input, struct launcher_call *call,
                         const char *program, const char *remedy, struct error *err)
{
    char *path = env_find_program(input->env, program);
    if (!path && !input->plan->input.is_preview)
        return fail(err, "%s is not on PATH on this machine; %s", program, remedy);
    strv_add_owned(&call->argv, path ? path : str_copy(program));
    return 0;
}

char *launcher_list_slots(const struct plan *plan, const struct launcher_call *call)
{
    struct buffer list = {0};
    for (size_t i = 0; i < plan->hosts_used; i++)
        buffer_printf(&list, "%s%s:%u", i ? "," : "", call->host_names.items[i],
                      plan->hosts[i].rank_count);
    return buffer_take(&list);
}

void launcher_offer(const struct plan *plan, struct launcher_call *call, const char *flag,
                    const char *value)
{
    if (value && !job_find_argument(&plan->input.job->engine_args, flag))
        strv_add_each(&call->argv, flag, value);
}

void launcher_offer_joined(const struct plan *plan, struct launcher_call *call, const char *flag,
                           const char *value)
{
    if (value && !job_find_argument(&plan->input.job->engine_args, flag))
        strv_printf(&call->argv, "%s=%s", flag, value);
}
