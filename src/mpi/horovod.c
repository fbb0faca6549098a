/* horovodrun, over its MPI or over Gloo. */
#include "base/env.h"
#include "base/hostname.h"
#include "mpi/callback_network.h"
#include "mpi/installed.h"
#include "mpi/launcher.h"

#include <stdlib.h>

/* horovodrun copies its whole environment into arguments, so it gets only what it needs to run. */
static bool is_not_needed(const char *entry)
{
    static const char *const needed[] = {"PATH",
                                         "LD_LIBRARY_PATH",
                                         "PYTHONPATH",
                                         "PYTHONHOME",
                                         "PYTHONUSERBASE",
                                         "VIRTUAL_ENV",
                                         "CONDA_PREFIX",
                                         "HOME",
                                         "USER",
                                         "TMPDIR",
                                         "LANG",
                                         "LC_*",
                                         "HOROVOD_*",
                                         "OMPI_*",
                                         "OPAL_*",
                                         "PRTE_*",
                                         "PMIX_*",
                                         "HYDRA_*",
                                         "I_MPI_*",
                                         "RANKRUN_SHIM_DIR",
                                         NULL};
    return !env_name_matches(entry, needed);
}

static bool is_all_here(const struct plan *plan)
{
    return plan->hosts_used == 1 && hostname_is_own(plan->input.hosts->items[0].name);
}

/* Without an interface, horovodrun starts a Python on every host to look for one. */
static void add_network(const struct launcher_input *input, const struct installed_mpi *mpi,
                        struct launcher_call *call)
{
    const struct plan *plan = input->plan;
    const struct job *job = plan->input.job;
    struct callback_network callback_network = callback_network_find(plan);
    const char *interface =
        callback_network.interface ? callback_network.interface : plan->input.network->interfaces.items[0];
    if (!is_all_here(plan) && *interface &&
        !job_find_argument(&job->engine_args, "--network-interfaces"))
        launcher_offer(plan, call, "--network-interface", interface);
    if (mpi->family == MPI_MPICH && callback_network.address) {
        char *arguments = str_format("-localhost %s", callback_network.address);
        launcher_offer_joined(plan, call, "--mpi-args", arguments);
        free(arguments);
    }
    /* horovodrun would hand MPICH the port in a flag that only Intel's Hydra has. The hosts have
     * been reached on that port already. */
    if (job->ssh_port && (mpi->family != MPI_MPICH || mpi->is_intel)) {
        strv_add(&call->argv, "--ssh-port");
        strv_printf(&call->argv, "%u", job->ssh_port);
    }
    callback_network_free(&callback_network);
}

static int compose(const struct launcher_input *input, struct launcher_call *call,
                   struct error *err)
{
    const struct plan *plan = input->plan;
    if (launcher_add_program(input, call, "horovodrun",
                             "install Horovod, or bring it in with --venv or --setup", err) < 0)
        return -1;
    struct installed_mpi mpi = installed_mpi_find(input->env, input->answers, MPI_UNKNOWN);
    free(mpi.mpirun);
    if (mpi.family == MPI_MPICH && !plan_is_even(plan) &&
        !job_find_argument(&plan->input.job->engine_args, "--gloo"))
        return fail(err, "over MPICH or Intel MPI, horovodrun takes only hosts with equally many "
                         "ranks; even them out, or give --engine hydra");
    char *text = launcher_list_slots(plan, call);
    strv_add(&call->argv, "-np");
    strv_printf(&call->argv, "%u", plan->world_size);
    strv_add_each(&call->argv, "-H", text, "--disable-cache");
    str_replace(
        &text,
        str_format("%lld", (long long)((plan->input.job->start_timeout + SECOND - 1) / SECOND)));
    launcher_offer(plan, call, "--start-timeout", text);
    add_network(input, &mpi, call);
    env_drop(&call->env, is_not_needed);
    /* horovodrun has no setting for its own ssh. */
    env_prepend(&call->env, "PATH", input->ssh_shim_socket_dir);
    env_offer(&call->env, "I_MPI_PIN", "off");
    free(text);
    return 0;
}

const struct launcher launcher_horovod = {"horovod", compose};
