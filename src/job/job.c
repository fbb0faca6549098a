#include "job/job.h"

#include "base/address.h"
#include "base/env.h"
#include "base/text.h"
#include "job/bounds.h"
#include "job/config/role_config.h"
#include "job/kubernetes.h"
#include "job/launchers/wrappers.h"
#include "job/options.h"
#include "job/secrets.h"
#include "job/values.h"

#include <stdlib.h>
#include <unistd.h>

void job_init(struct job *job, enum verb verb, const char *run_id)
{
    *job = (struct job){.verb = verb, .run_id = run_id};
    struct error unused;
    for (const struct option *option = options; option->name; option++)
        if (option->preset && !option->is_of_command)
            option_apply(option, job, option->preset, &unused);
    memset(job->is_stated, false, sizeof job->is_stated);
}

static int tidy_master_addr(struct job *job, struct error *err)
{
    char *endpoint = text_trimmed(job->master_addr);
    const char *port_text = NULL;
    const char *address = address_split_endpoint(endpoint, &port_text);
    uint32_t port = job->master_port;
    int result = 0;
    if (value_check_address(address, err) < 0 ||
        (port_text && !text_to_number(port_text, 1, MAX_PORT, &port)))
        result = fail_for_options(
            "master-addr", err,
            "--master-addr '%s': expected an address or a host name, as in 10.0.0.1 "
            "or [fd00::1]:29500",
            job->master_addr);
    else if (job->master_port && port != job->master_port)
        result =
            fail_for_options("master-addr master-port", err,
                             "--master-addr gives port %u and --master-port gives %u; keep one",
                             port, job->master_port);
    job->master_port = port;
    str_replace(&job->master_addr, str_copy(address));
    free(endpoint);
    return result;
}

static bool has_device_option(const struct job *job)
{
    return job->devices || job->devices_per_rank || job->isolate_devices || job->hcl_config;
}

static int check_placement(const struct job *job, struct error *err)
{
    if (job->ranks_per_node && job->ranks_per_socket)
        return fail_for_options(
            "ranks-per-node ranks-per-socket", err,
            "--ranks-per-node and --ranks-per-socket both give the ranks of a host; keep one");
    if (job->cpus_per_rank && job->bind == BIND_NONE)
        return fail_for_options(
            "cpus-per-rank bind threads", err,
            "--cpus-per-rank binds ranks, which --bind none forbids; keep one, or use --threads");
    if (job_leaves_devices(job) && has_device_option(job))
        return fail_for_options(
            "accelerator devices devices-per-rank isolate-devices hcl-config", err,
            "--accelerator %s contradicts the other device options; keep one or the other",
            choice_word(ACCELERATOR_WORDS, job->accelerator).text);
    if (job->hcl_config && env_get(&job->env, "HCL_CONFIG_PATH"))
        return fail_for_options(
            "hcl-config env", err,
            "--hcl-config and --env HCL_CONFIG_PATH both give the HCL file; keep one");
    if (job->topology && job->verb != VERB_PLAN)
        return fail_for_options(
            "topology", err,
            "--topology describes a machine to plan for, not one to run on; use it "
            "with 'rankrun plan'");
    return 0;
}

static int check_launch(const struct job *job, struct error *err)
{
    bool may_be_ipu = job->accelerator == ACCELERATOR_AUTO || job->accelerator == ACCELERATOR_IPU;
    if (job->mpi && job->no_mpi)
        return fail_for_options("mpi no-mpi", err,
                                "--mpi and --no-mpi contradict each other; keep one");
    if (job_uses_ipus(job) && (!may_be_ipu || has_device_option(job)))
        return fail_for_options(
            "engine accelerator replicas ipus-per-replica devices devices-per-rank isolate-devices "
            "hcl-config",
            err,
            "poprun and the IPU options contradict the options for other devices; keep one kind");
    if (job->ipus_per_replica & (job->ipus_per_replica - 1))
        return fail_for_options(
            "ipus-per-replica", err,
            "--ipus-per-replica %u is no power of two; IPUs come in groups of 1, 2, 4, 8 and so on",
            job->ipus_per_replica);
    if (job->container && env_get(&job->env, "HOME"))
        return fail_for_options(
            "env container-arg home", err,
            "--env cannot set HOME in a container; drop it, or under Apptainer give "
            "--container-arg=--home=DIR");
    if (!job->container && (job->mounts.count || job->container_args.count))
        return fail_for_options("container mount container-arg", err,
                                "%s has no use without --container; name an image, or drop it",
                                job->mounts.count ? "--mount" : "--container-arg");
    return 0;
}

static int check_joining(const struct job *job, struct error *err)
{
    if (!job_is_joined(job))
        return job->node_rank
                   ? fail_for_options(
                         "node-rank engine", err,
                         "--node-rank has no use without --engine join; add that, or drop it")
                   : 0;
    if (job->verb != VERB_RUN)
        return fail_for_options("engine", err,
                                "--engine join is only for 'rankrun run'; choose another for '%s'",
                                choice_word(VERB_WORDS, job->verb).text);
    if (!job->nodes || !job->link_addr)
        return fail_for_options(
            "engine link-addr", err,
            "--engine join needs -N, the number of hosts, and --link-addr, the first "
            "one's address");
    if (job->node_rank && strtoul(job->node_rank, NULL, 10) >= job->nodes)
        return fail_for_options("node-rank nodes", err,
                                "the node rank %s is beyond the %u hosts; they count from 0",
                                job->node_rank, job->nodes);
    const struct {
        bool is_given;
        const char *what;
    } conflicts[] = {
        {job_names_hosts(job) || job->excluded.count || job->spares, "a choice of hosts"},
        {job->ranks > 0, "-n, as each host has its own --ranks-per-node"},
        {job->mpi || job->engine_args.count, "MPI, or arguments for an engine"},
        {job_describes_allocation(job), "obtaining an allocation"},
        {job->role || job->role_count || job->deferred_count, "roles, or values from the plan"},
        {job->sync.count || job->detach, "--sync or --detach"},
    };
    for (size_t i = 0; i < COUNT_OF(conflicts); i++)
        if (conflicts[i].is_given)
            return fail_for_options("engine", err,
                                    "--engine join does not go with %s; drop one of the two",
                                    conflicts[i].what);
    return 0;
}

static int check_node_range(const struct job *job, struct error *err)
{
    struct node_range range = job->node_range;
    if (!job_is_elastic(job))
        return range.step
                   ? fail_for_options("node-step nodes", err,
                                      "--node-step has no use unless --nodes is a range; write one "
                                      "as in --nodes 2:8, or drop the step")
                   : 0;
    if (node_range_fit(range, job->nodes) == 0)
        return fail_for_options(
            "node-step nodes", err,
            "no size of --nodes %u:%u is a multiple of --node-step %u; widen the "
            "range, or lower the step",
            range.fewest, job->nodes, range.step);
    if (job->ranks || job->replicas)
        return fail_for_options("nodes ranks replicas", err,
                                "%s fixes the job's size, which --nodes %u:%u lets change; give "
                                "--ranks-per-node instead",
                                job->ranks ? "-n" : "--replicas", range.fewest, job->nodes);
    if (job->role || job->role_count || job->verb == VERB_BENCH)
        return fail_for_options("nodes", err, "%s must have one size; give --nodes one number",
                                job->verb == VERB_BENCH ? "each case of a sweep"
                                                        : "a job with roles");
    return 0;
}

static int check_supervision(const struct job *job, struct error *err)
{
    if (job->spares && !job_may_restart(job) && !job->health_checks.count)
        return fail_for_options("spares restarts", err,
                                "--spares has no use without --restarts; add that, or drop it");
    if (job->progress_file && !job->hang_timeout && !job->until_done)
        return fail_for_options(
            "progress-file hang-timeout", err,
            "--progress-file has no use without --hang-timeout or --until-done; add "
            "one, or drop it");
    return 0;
}

static int check_operands(const struct job *job, struct error *err)
{
    static const char *const needs[VERB_REPORT + 1] = {
        [VERB_RUN] = "no program to run; try 'rankrun -n 2 train.py', or 'rankrun help'",
        [VERB_SUBMIT] =
            "no program to run; try 'rankrun submit -N 2 train.py', or 'rankrun help submit'",
        [VERB_EXEC] = "no command to run; try 'rankrun exec -H node1,node2 uptime'",
        [VERB_REPORT] = "no sweep, run or logs to report on; try 'rankrun report logs'",
        [VERB_SYNC] = "no directory to copy; try 'rankrun sync -H node1,node2 .'",
    };
    bool lacks_operands = !job->module && job->command.count == 0 && job->role_count == 0 &&
                          !(job->verb == VERB_SYNC && job->sync.count);
    bool is_from_file = job->file && (job->verb == VERB_RUN || job->verb == VERB_SUBMIT);
    if (lacks_operands && needs[job->verb])
        return fail(
            err, "%s",
            is_from_file
                ? "the job file has no command; add one, or name a program after the options"
                : needs[job->verb]);
    if (job->verb == VERB_TRUST && (job->command.count || !job_names_hosts(job)))
        return fail_for_options(
            "hostfile", err,
            "'trust' takes its hosts from -H or --hostfile, as in 'rankrun trust -H node1,node2'");
    return 0;
}

size_t job_find_dependency(const struct job *job, size_t role)
{
    const struct job *own = &job->roles[role];
    for (size_t i = 0; i < job->role_count; i++)
        if (text_equal(job->roles[i].role, own->after ? own->after : own->after_end))
            return i;
    return SIZE_MAX;
}

/* A role may wait for a role that a "when" has left out, and then starts without waiting. */
static int check_order(const struct job *job, struct error *err)
{
    if (job->after && job->after_end)
        return fail_for_options("after after-end", err,
                                "--after and --after-end both say when it starts; keep one");
    const char *awaited = job->after ? job->after : job->after_end;
    if (awaited && !(job->role && job_config_find_role(job->view->config, awaited)))
        return fail_for_options(
            "after after-end", err,
            "--after%s names '%.80s', which is no role of this job; check the name",
            job->after ? "" : "-end", awaited);
    for (size_t i = 0; i < job->role_count; i++) {
        size_t at = job_find_dependency(job, i);
        for (size_t steps = 0; at != SIZE_MAX && at != i && steps < job->role_count; steps++)
            at = job_find_dependency(job, at);
        for (size_t source = 0; at == i && source < job->roles[i].source_count; source++) {
            const struct job_source *own = &job->roles[i].sources[source];
            if (text_starts_with(own->name, "after"))
                return fail(err,
                            "%s:%u: there is a cycle: the role %s waits for itself; let one role "
                            "start first",
                            own->file ? own->file : "--set", own->line, job->roles[i].role);
        }
    }
    return 0;
}

static void collect_secrets(struct job *job)
{
    secrets_collect_inherited(&job->secrets, environ);
    secrets_collect_entries(&job->secrets, &job->env);
    secrets_collect_arguments(&job->secrets, &job->command);
    for (const struct option *option = options; option->name; option++) {
        struct strv words = {0};
        if (option->passes_through)
            option_list_values(option, job, &words);
        secrets_collect_arguments(&job->secrets, &words);
        strv_free(&words);
    }
    for (size_t i = 0; i < job->setup.count; i++)
        secrets_collect_assignments(&job->secrets, job->setup.items[i]);
    for (size_t i = 0; i < job->health_checks.count; i++)
        secrets_collect_assignments(&job->secrets, job->health_checks.items[i]);
}

/* These options are only shorter ways to write --slurm-arg, which comes after them and wins. */
static void add_slurm_arguments(struct job *job)
{
    const char *const flags[][2] = {{"qos", job->qos},
                                    {"constraint", job->constraint},
                                    {"gpus-per-node", job->gpus_per_node},
                                    {"gres", job->gres},
                                    {"mem", job->mem}};
    struct strv arguments = {0};
    for (size_t i = 0; i < COUNT_OF(flags); i++)
        if (flags[i][1])
            strv_printf(&arguments, "--%s=%s", flags[i][0], flags[i][1]);
    strv_add_all(&arguments, &job->slurm_args);
    strv_free(&job->slurm_args);
    job->slurm_args = arguments;
}

int job_finish(struct job *job, struct error *err)
{
    add_slurm_arguments(job);
    collect_secrets(job);
    struct strv env = {0};
    strv_add_array(&env, environ);
    int result = kubernetes_adopt_variables(job, &env, err);
    strv_free(&env);
    if (result < 0 || check_operands(job, err) < 0)
        return -1;
    if (!job->module && job->command.count && !*job->command.items[0])
        return fail(err, "the program's name is empty; check for an unset shell variable");
    if (job->quiet && job->verbose)
        return fail_for_options("quiet verbose", err, "-q and -v contradict each other; keep one");
    if (job->host_lists.count && job->hostfiles.count)
        return fail_for_options(
            "hosts hostfile exclude nodes", err,
            "both --hosts and --hostfile name the hosts; keep one, and narrow it with "
            "--exclude or --nodes");
    if (job->framework == FRAMEWORK_HOROVOD || job->framework == FRAMEWORK_MPI4PY)
        job->mpi = job->mpi || !job->no_mpi;
    /* This first host may replace a lost one, and the peers call only once they have noticed that
     * loss. */
    if (job_is_joined(job) && job_may_restart(job) && !job_states_option(job, "start-timeout"))
        job->start_timeout =
            max_millis(job->start_timeout, job->lost_timeout + job->grace + MINUTE);
    /* Slurm never returns a failed node to a job, so waiting for the node is useless. */
    if (job->is_submitted && (job->spares || job_is_elastic(job)))
        job->host_wait = 0;
    if (check_joining(job, err) < 0 || check_order(job, err) < 0 || check_placement(job, err) < 0 ||
        check_launch(job, err) < 0 || check_node_range(job, err) < 0 ||
        check_supervision(job, err) < 0)
        return -1;
    return job->master_addr ? tidy_master_addr(job, err) : 0;
}

void job_free(struct job *job)
{
    strv_free(&job->typed_words);
    for (const struct option *option = options; option->name; option++)
        if (!option->is_of_command)
            option_release(option, job);
    strv_free(&job->command);
    strv_free(&job->warnings);
    strv_free(&job->secrets);
    for (size_t i = 0; i < job->role_count; i++)
        job_free(&job->roles[i]);
    for (size_t i = 0; i < job->source_count; i++)
        free(job->sources[i].value);
    if (job->view)
        role_config_free(job->view);
    free(job->view);
    free(job->deferred);
    free(job->sources);
    free(job->roles);
}

millis job_progress_interval(const struct job *job)
{
    return job->hang_timeout ? min_millis((job->hang_timeout / 8) + 1, 30 * SECOND) : 0;
}

bool job_states_option(const struct job *job, const char *name)
{
    for (const struct option *option = options; option->name; option++)
        if (!option->is_of_command && text_equal(option->name, name))
            return job->is_stated[option - options];
    return false;
}

bool job_names_hosts(const struct job *job)
{
    return job->host_lists.count || job->hostfiles.count;
}

void job_add_arguments(const struct job *job, struct strv *argv)
{
    for (size_t i = job->module ? 0 : 1; i < job->command.count; i++)
        strv_add(argv, job->command.items[i]);
}

char *job_spell_local_rank_option(const char *flag)
{
    return text_equal(flag, "--local_rank") ? str_copy("--local-rank-arg")
                                            : str_format("--local-rank-flag=%s", flag);
}

void job_insert_local_rank(const struct job *job, uint32_t local_rank, struct strv *argv)
{
    if (!job->local_rank_arg && !job->local_rank_flag)
        return;
    size_t following = job->command.count;
    if (!job->module && following) {
        /* An interpreter or a wrapper would take the argument for one of its own. */
        struct command_target target = wrappers_find_target(&job->command);
        following -= 1 + (target.kind == TARGET_NONE ? 0 : target.at);
    }
    strv_printf(argv, "%s=%u", job->local_rank_flag ? job->local_rank_flag : "--local_rank",
                local_rank);
    char *argument = argv->items[argv->count - 1];
    char **place = argv->items + argv->count - 1 - following;
    memmove((void *)(place + 1), (void *)place, following * sizeof *place);
    *place = argument;
}

bool job_states_variable(const struct job *job, const char *name)
{
    return env_get(&job->env, name) || strv_contains(&job->env, name) ||
           strv_contains(&job->unset, name);
}

bool job_names_launcher(const struct job *job)
{
    return (job->engine >= ENGINE_OPENMPI && job->engine <= ENGINE_POPRUN) || job_uses_ipus(job);
}

bool job_is_joined(const struct job *job)
{
    return job->engine == ENGINE_JOIN;
}

bool job_is_elastic(const struct job *job)
{
    return job->node_range.fewest > 0;
}

bool job_may_restart(const struct job *job)
{
    return job->restarts || job_is_elastic(job);
}

uint32_t job_fewest_nodes(const struct job *job)
{
    return job_is_elastic(job) ? job->node_range.fewest : job->nodes;
}

bool job_uses_ipus(const struct job *job)
{
    return job->accelerator == ACCELERATOR_IPU || job->engine == ENGINE_POPRUN || job->replicas ||
           job->ipus_per_replica || job->ipu_partition || job->ipu_allocation ||
           job->ipu_controller || job->ipu_cache;
}

bool job_leaves_devices(const struct job *job)
{
    return job->accelerator == ACCELERATOR_NONE || job->accelerator == ACCELERATOR_CPU;
}

bool job_demands_devices(const struct job *job)
{
    return has_device_option(job) ||
           !(job->accelerator == ACCELERATOR_AUTO || job_leaves_devices(job) || job_uses_ipus(job));
}

bool job_describes_allocation(const struct job *job)
{
    return job->partition || job->account || job->slurm_args.count;
}

const char *job_find_argument(const struct strv *arguments, const char *flag)
{
    for (size_t i = arguments->count; i > 0; i--) {
        const char *word = arguments->items[i - 1];
        const char *rest = text_starts_with(word, flag) ? word + strlen(flag) : NULL;
        if (rest && *rest == '=')
            return rest + 1;
        if (rest && !*rest)
            return i < arguments->count ? arguments->items[i] : "";
        if (rest && strlen(flag) == strlen("-x"))
            return rest;
    }
    return NULL;
}
