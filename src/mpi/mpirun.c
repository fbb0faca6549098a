/* Open MPI 4 and 5, and the Hydra of MPICH and Intel MPI. */
#include "base/env.h"
#include "base/file.h"
#include "mpi/callback_network.h"
#include "mpi/installed.h"
#include "mpi/launcher.h"

#include <stdlib.h>
#include <unistd.h>

/* Open MPI refuses to start if interfaces are both included and excluded. */
static bool excludes_interfaces(const struct strv *env)
{
    return env_get(env, "OMPI_MCA_oob_tcp_if_exclude") || env_get(env, "PRTE_MCA_prte_if_exclude");
}

static bool places_session_directory(const struct strv *env)
{
    static const char *const names[] = {"TMPDIR",
                                        "TEMP",
                                        "TMP",
                                        "OMPI_MCA_orte_tmpdir_base",
                                        "OMPI_MCA_orte_local_tmpdir_base",
                                        "OMPI_MCA_orte_remote_tmpdir_base"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (env_get(env, names[i]))
            return true;
    return false;
}

/* All of a user's launches of Open MPI 4 on a host share one directory in /tmp. Each launch removes
 * that directory if it is empty, so one of two roles could fail to start. Any other place may be
 * shared by the hosts, and then needs the host's name that only Open MPI can put into the path. */
static void offer_session_directory(const struct launcher_input *input, struct launcher_call *call)
{
    if (places_session_directory(&call->env) ||
        places_session_directory(&input->plan->input.facts[0].variables))
        return;
    char *path = str_format("/tmp/ompi.%s", path_last_name(input->socket_dir));
    env_offer(&call->env, "OMPI_MCA_orte_top_session_dir", path);
    free(path);
}

static void add_openmpi(const struct launcher_input *input,
                        const struct callback_network *callback_network, struct launcher_call *call)
{
    const struct plan *plan = input->plan;
    char *slots = launcher_list_slots(plan, call);
    strv_add(&call->argv, "-n");
    strv_printf(&call->argv, "%u", plan->world_size);
    strv_add_each(&call->argv, "--host", slots);
    launcher_offer(plan, call, "--map-by", "slot");
    launcher_offer(plan, call, "--bind-to", "none");
    if (geteuid() == 0)
        strv_add(&call->argv, "--allow-run-as-root");
    /* PMI stubs have nothing to save. */
    env_offer(&call->env, "OMPI_MCA_odls_base_sigkill_timeout", "0");
    offer_session_directory(input, call);
    /* If a daemon detaches itself and then fails, mpirun is not told, and waits for ever. */
    strv_add(&call->argv, "--leave-session-attached");
    if (callback_network->is_proven && !excludes_interfaces(&call->env) &&
        !excludes_interfaces(&plan->input.facts[0].variables)) {
        env_offer(&call->env, "OMPI_MCA_oob_tcp_if_include", callback_network->subnets);
        env_offer(&call->env, "PRTE_MCA_prte_if_include", callback_network->subnets);
    }
    free(slots);
}

/* Intel's -hosts takes no counts. */
static void add_machine_file(const struct launcher_input *input, const char *slots,
                             struct launcher_call *call)
{
    call->host_file = str_format("%s\n", slots);
    for (char *at = call->host_file; (at = strchr(at, ','));)
        *at = '\n';
    strv_add(&call->argv, "-machinefile");
    strv_add_owned(&call->argv, path_join(input->ssh_shim_socket_dir, LAUNCHER_HOST_FILE));
}

static void add_hydra(const struct launcher_input *input, bool is_intel,
                      const struct callback_network *callback_network, struct launcher_call *call)
{
    const struct plan *plan = input->plan;
    char *slots = launcher_list_slots(plan, call);
    if (is_intel)
        add_machine_file(input, slots, call);
    else
        strv_add_each(&call->argv, "-hosts", slots);
    strv_add(&call->argv, "-genvnone");
    if (!job_find_argument(&plan->input.job->engine_args, "-iface"))
        launcher_offer(plan, call, "-localhost", callback_network->address);
    strv_add(&call->argv, "-n");
    strv_printf(&call->argv, "%u", plan->world_size);
    env_offer(&call->env, "I_MPI_PIN", "off");
    free(slots);
}

static int refuse_missing(const struct plan *plan, enum mpi_family family, struct error *err)
{
    const struct host_facts *facts = &plan->input.facts[0];
    if (family == MPI_CRAY)
        return fail(err,
                    "%s, which rankrun can start only through Slurm, and not through PALS; run it "
                    "in a Slurm allocation, or under PBS with PALS's own mpiexec",
                    facts->mpi_sign);
    bool is_programs = family > MPI_UNKNOWN && family == facts->mpi_family;
    return fail(err,
                "%s%sno mpirun or mpiexec of %s is on PATH on this machine; install it, or load it "
                "with --setup",
                is_programs ? facts->mpi_sign : "", is_programs ? ", but " : "",
                family > MPI_UNKNOWN ? mpi_family_name(family) : "Open MPI, MPICH or Intel MPI");
}

static int compose(const struct launcher_input *input, enum mpi_family family,
                   struct launcher_call *call, struct error *err)
{
    const struct plan *plan = input->plan;
    const struct host_facts *facts = &plan->input.facts[0];
    if (facts->mpi_family > MPI_UNKNOWN && facts->mpi_family != family && plan->world_size > 1)
        return fail(err,
                    "%s, which is %s, so under %s each rank would be a world of one; give --mpi in "
                    "place of --engine %s",
                    facts->mpi_sign, mpi_family_name(facts->mpi_family), mpi_family_name(family),
                    call->name);
    struct installed_mpi mpi = installed_mpi_around(family == MPI_OPEN ? facts->mpi_library : NULL,
                                                    input->env, input->answers);
    if (!mpi.mpirun)
        mpi = installed_mpi_find(input->env, input->answers, family);
    if (!mpi.mpirun && !plan->input.is_preview)
        return refuse_missing(plan, family, err);
    strv_add_owned(&call->argv, mpi.mpirun ? mpi.mpirun : str_copy("mpirun"));
    bool is_hydra = (mpi.mpirun ? mpi.family : family) == MPI_MPICH;
    call->name = is_hydra ? launcher_hydra.name : launcher_openmpi.name;
    struct callback_network callback_network = callback_network_find(plan);
    if (is_hydra)
        add_hydra(input, mpi.is_intel, &callback_network, call);
    else
        add_openmpi(input, &callback_network, call);
    callback_network_free(&callback_network);
    return 0;
}

static int compose_openmpi(const struct launcher_input *input, struct launcher_call *call,
                           struct error *err)
{
    return compose(input, MPI_OPEN, call, err);
}

static int compose_hydra(const struct launcher_input *input, struct launcher_call *call,
                         struct error *err)
{
    return compose(input, MPI_MPICH, call, err);
}

static int compose_any(const struct launcher_input *input, struct launcher_call *call,
                       struct error *err)
{
    const struct host_facts *facts = &input->plan->input.facts[0];
    if (facts->mpi_family > MPI_UNKNOWN)
        call->remark = str_format("for --mpi, as %s, which takes %s", facts->mpi_sign,
                                  mpi_family_name(facts->mpi_family));
    else
        call->remark = str_copy("for --mpi, as that is the first MPI on PATH");
    return compose(input, facts->mpi_family, call, err);
}

const struct launcher launcher_openmpi = {"openmpi", compose_openmpi};
const struct launcher launcher_hydra = {"hydra", compose_hydra};
const struct launcher launcher_any_mpi = {"mpi", compose_any};
