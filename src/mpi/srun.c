/* srun as MPI's launcher: a second step, beside that of the agents. */
#include "engine/slurm/srun.h"
#include "base/env.h"
#include "base/text.h"
#include "job/ranges.h"
#include "mpi/installed.h"
#include "mpi/launcher.h"

#include <stdlib.h>

static enum mpi_family family_at_hand(const struct launcher_input *input)
{
    enum mpi_family family = input->plan->input.facts[0].mpi_family;
    if (family > MPI_UNKNOWN)
        return family;
    if (env_get(input->env, "CRAY_MPICH_VERSION"))
        return MPI_CRAY;
    struct installed_mpi mpi = installed_mpi_find(input->env, input->answers, MPI_UNKNOWN);
    free(mpi.mpirun);
    return mpi.family;
}

static void add_mode(const struct launcher_input *input, struct launcher_call *call)
{
    static const char *const modes[MPI_FAMILY_COUNT] = {[MPI_OPEN] = "pmix", [MPI_MPICH] = "pmi2"};
    enum mpi_family family = family_at_hand(input);
    const char *stated = job_find_argument(&input->plan->input.job->engine_args, "--mpi");
    const char *mode = stated ? stated : modes[family];
    launcher_offer_joined(input->plan, call, "--mpi", mode);
    if (stated)
        call->remark = str_format("and with %s from --engine-arg", stated);
    else
        call->remark = str_format("and with %s for %s", mode ? mode : "the site's usual PMI",
                                  mpi_family_name(family));
    /* Slurm's PMIx offers munge first, which an MPI that brings its own PMIx may lack. */
    if (mode && text_starts_with(mode, "pmix") && !env_get(input->env, "PMIX_MCA_psec"))
        strv_add(&call->pmi, "PMIX_MCA_psec=native");
}

static bool is_in_slurms_order(const struct plan *plan)
{
    const struct host *hosts = plan->input.hosts->items;
    for (size_t i = 1; i < plan->hosts_used; i++)
        if (hosts[i].place < hosts[i - 1].place)
            return false;
    return true;
}

/* Slurm may order a step's nodes by the network's topology, unless each task's node is named. But a
 * long list does not fit into an argument. */
static void add_layout(const struct plan *plan, struct strv *argv)
{
    enum { MOST_NAMED_TASKS = 2048 };
    bool is_regular = plan->hosts_used == 1 || (plan->world_size > MOST_NAMED_TASKS &&
                                                plan_is_even(plan) && is_in_slurms_order(plan));
    struct strv names = {0};
    for (size_t i = 0; i < (is_regular ? plan->hosts_used : plan->world_size); i++)
        strv_add(&names, plan->input.hosts->items[is_regular ? i : plan->ranks[i].host].name);
    char *list = is_regular ? ranges_fold(&names) : strv_join(&names, ",");
    strv_printf(argv, "--nodelist=%s", list);
    strv_printf(argv, "--ntasks=%u", plan->world_size);
    strv_printf(argv, "--distribution=%s", is_regular ? "block" : "arbitrary");
    if (is_regular) {
        strv_printf(argv, "--nodes=%zu", plan->hosts_used);
        strv_printf(argv, "--ntasks-per-node=%u", plan->hosts[0].rank_count);
    }
    free(list);
    strv_free(&names);
}

static int compose(const struct launcher_input *input, struct launcher_call *call,
                   struct error *err)
{
    char *srun =
        input->plan->input.is_preview ? str_copy("srun") : srun_find(input->engine_env, err);
    if (!srun)
        return -1;
    strv_add_owned(&call->argv, srun);
    add_layout(input->plan, &call->argv);
    srun_add_flags(&call->argv);
    /* PMI stubs use nothing. */
    strv_add_each(&call->argv, "--overcommit", "--gres=none", "--input=none",
                  "--job-name=rankrun-mpi");
    add_mode(input, call);
    strv_free(&call->env);
    strv_add_all(&call->env, input->engine_env);
    srun_clean_env(&call->env);
    return 0;
}

const struct launcher launcher_srun = {"slurm", compose};
