/* Graphcore's poprun, whose instances are the ranks. It runs an Open MPI of its own. */
#include "base/env.h"
#include "base/file.h"
#include "base/text.h"
#include "mpi/callback_network.h"
#include "mpi/launcher.h"
#include "mpi/vipu.h"

#include <stdlib.h>
#include <unistd.h>

static uint32_t count_replicas(const struct plan *plan)
{
    return plan->input.job->replicas ? plan->input.job->replicas : plan->world_size;
}

static uint32_t ipus_per_replica(const struct plan *plan)
{
    return plan->input.job->ipus_per_replica ? plan->input.job->ipus_per_replica : 1;
}

static int check_arithmetic(const struct plan *plan, struct error *err)
{
    if (count_replicas(plan) % plan->world_size)
        return fail(err,
                    "--replicas %u cannot be shared evenly among %u ranks, which are poprun's "
                    "instances; make it a multiple, or change -n",
                    count_replicas(plan), plan->world_size);
    if (!plan_is_even(plan))
        return fail(err,
                    "poprun spreads its instances evenly, and the %u ranks are not so spread over "
                    "the %zu hosts; make -n a multiple of the hosts, and their slots equal",
                    plan->world_size, plan->hosts_used);
    return 0;
}

static int check_partition(const struct plan *plan, const struct ipu_place *place,
                           struct error *err)
{
    const char *update = job_find_argument(&plan->input.job->engine_args, "--update-partition");
    uint64_t needed = (uint64_t)count_replicas(plan) * ipus_per_replica(plan);
    bool may_update = true;
    if (update)
        text_to_truth(update, &may_update);
    if (may_update || !place->size || needed <= place->size)
        return 0;
    return fail(err,
                "%u replicas of %u IPUs need %llu, but partition %s has %u and may not be updated; "
                "ask for fewer, or choose another",
                count_replicas(plan), ipus_per_replica(plan), (unsigned long long)needed,
                place->partition, place->size);
}

static void offer_number(const struct plan *plan, struct launcher_call *call, const char *flag,
                         uint32_t number)
{
    char *text = str_format("%u", number);
    launcher_offer(plan, call, flag, text);
    free(text);
}

static void add_partition(const struct plan *plan, const struct ipu_place *place,
                          const struct callback_network *callback_network,
                          struct launcher_call *call)
{
    /* The other hosts must reach the controller too. */
    bool is_loopback = text_equal(place->host, "localhost") || text_equal(place->host, "127.0.0.1");
    launcher_offer_joined(plan, call, "--vipu-server-host",
                          is_loopback && callback_network->address ? callback_network->address
                                                                   : place->host);
    char *port = place->port ? str_format("%u", place->port) : NULL;
    launcher_offer_joined(plan, call, "--vipu-server-port", port);
    free(port);
    launcher_offer_joined(plan, call, "--vipu-partition", place->partition);
    if (!job_find_argument(&plan->input.job->engine_args, "--vipu-cluster"))
        launcher_offer_joined(plan, call, "--vipu-allocation", place->allocation);
    /* By default poprun resets a partition, and will not reshape one to fit. */
    launcher_offer_joined(plan, call, "--update-partition", "yes");
    launcher_offer_joined(plan, call, "--reset-partition", "no");
    launcher_offer_joined(plan, call, "--remove-partition", "no");
}

static void add_mpi_arguments(const struct callback_network *callback_network,
                              struct launcher_call *call)
{
    struct strv words = {0};
    if (callback_network->subnets)
        strv_add_each(&words, "--mca", "btl_tcp_if_include", callback_network->subnets);
    if (callback_network->is_proven)
        strv_add_each(&words, "--mca", "oob_tcp_if_include", callback_network->subnets);
    if (geteuid() == 0)
        strv_add(&words, "--allow-run-as-root");
    char *joined = strv_join(&words, " ");
    if (*joined) /* the flag may be repeated, so the user's own adds to it */
        strv_printf(&call->argv, "--mpi-global-args=%s", joined);
    env_offer(&call->env, "OMPI_MCA_odls_base_sigkill_timeout", "0");
    free(joined);
    strv_free(&words);
}

/* A POD's hosts have their fast disk at /localdata. */
static char *choose_cache(const struct job *job, const struct strv *env)
{
    const char *user = env_get(env, "USER");
    const char *home = env_get(env, "HOME");
    const char *directory = env_get(env, "PWD");
    if (job->ipu_cache && home && path_inside(job->ipu_cache, "~"))
        return str_format("%s%s", home, job->ipu_cache + 1);
    if (job->ipu_cache)
        return path_join(directory ? directory : ".", job->ipu_cache);
    char *local = str_format("/localdata/%s", user ? user : "");
    char *cache = user && access(local, W_OK) == 0
                      ? path_join(local, "exec_cache")
                      : path_join(home ? home : "/tmp", ".cache/rankrun/ipu-executables");
    free(local);
    return cache;
}

static void add_arguments(const struct launcher_input *input, const struct ipu_place *place,
                          struct launcher_call *call)
{
    const struct plan *plan = input->plan;
    struct callback_network callback_network = callback_network_find(plan);
    char *hosts = strv_join(&call->host_names, ",");
    strv_add_each(&call->argv, "--host", hosts);
    offer_number(plan, call, "--num-instances", plan->world_size);
    offer_number(plan, call, "--num-replicas", count_replicas(plan));
    offer_number(plan, call, "--ipus-per-replica", ipus_per_replica(plan));
    add_partition(plan, place, &callback_network, call);
    add_mpi_arguments(&callback_network, call);
    if (!job_find_argument(&plan->input.job->engine_args, "--executable-cache-path")) {
        strv_add_owned(&call->directories, choose_cache(plan->input.job, input->env));
        strv_printf(&call->argv, "--executable-cache-path=%s", call->directories.items[0]);
    }
    free(hosts);
    callback_network_free(&callback_network);
}

static int compose(const struct launcher_input *input, struct launcher_call *call,
                   struct error *err)
{
    const struct plan *plan = input->plan;
    if (check_arithmetic(plan, err) < 0 ||
        launcher_add_program(input, call, "poprun",
                             "enable the Poplar SDK, as with --setup SDK/enable", err) < 0)
        return -1;
    struct ipu_place place;
    int result = vipu_find(plan->input.job, input->env, input->answers, !plan->input.is_preview,
                           &place, err) < 0
                     ? -1
                     : check_partition(plan, &place, err);
    if (result == 0)
        add_arguments(input, &place, call);
    ipu_place_free(&place);
    return result;
}

const struct launcher launcher_poprun = {"poprun", compose};
