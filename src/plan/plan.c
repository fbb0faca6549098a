#include "plan/plan.h"

#include "base/env.h"
#include "base/text.h"
#include "job/grouping.h"
#include "job/launchers/wrappers.h"
#include "job/secrets.h"
#include "plan/container.h"
#include "plan/device_env.h"
#include "plan/framework_env.h"
#include "plan/host_limits.h"
#include "plan/planned.h"
#include "plan/share.h"
#include "plan/size.h"
#include "plan/slurm_env.h"
#include "plan/training_device.h"
#include "plan/warnings.h"

#include <stdio.h>
#include <stdlib.h>

/* Frees the problems, and returns -1 if there was any. */
static int refuse_bad_hosts(const struct hosts *hosts, char **problems, struct error *err)
{
    struct buffer lines = {0};
    host_groups_add_lines(&lines, hosts, (const char *const *)problems);
    int result =
        lines.length ? fail(err, "the job does not fit the hardware:%s", buffer_text(&lines)) : 0;
    char *unfit = host_groups_fold(hosts, (const char *const *)problems);
    if (result < 0)
        snprintf(err->hosts, sizeof err->hosts, "%s", unfit);
    free(unfit);
    buffer_free(&lines);
    for (size_t host = 0; host < hosts->count; host++)
        free(problems[host]);
    free(problems);
    return result;
}

/* A host whose driver is down must not quietly become a slow member of a GPU job. */
static void note_odd_kinds(const struct plan *plan, char **problems)
{
    const struct hosts *hosts = plan->input.hosts;
    size_t model = 0;
    while (model < hosts->count && plan->hosts[model].devices.kind == DEVICE_NONE)
        model++;
    for (size_t host = 0; model < hosts->count && host < hosts->count; host++) {
        const struct job_devices *expected = &plan->hosts[model].devices;
        if (!problems[host] && !problems[model] && plan->hosts[host].devices.kind != expected->kind)
            problems[host] = str_format("it has 0 %s devices, and %s has %zu; check its driver and "
                                        "visibility variables, leave it out with "
                                        "--exclude, or give --accelerator cpu",
                                        device_kind_name(expected->kind), hosts->items[model].label,
                                        expected->count);
    }
}

/* A login over ssh sees all of a host's devices, those of other people's jobs too. */
static int check_share(const struct plan_input *input, const struct job_devices *devices,
                       struct error *err)
{
    struct device_share share = input->device_share;
    if (!share.variable || devices->chosen_by || devices->count <= share.count)
        return 0;
    return fail(err,
                "%s gives the job %zu device%s on rankrun's machine, and nothing says which of "
                "this host's %zu are the job's; name them with --devices, or take all with "
                "--unset %s",
                share.variable, share.count, text_plural(share.count), devices->count,
                share.variable);
}

/* If Slurm's step lacks some of the allocated GPUs, one rank for each GPU would make a smaller job
 * than the user asked for. */
static int check_step(const struct plan_input *input, size_t host, struct error *err)
{
    const struct job *job = input->job;
    const struct host *given = &input->hosts->items[host];
    const char *stated = env_get(&input->facts[host].variables, "SLURM_GPUS_ON_NODE");
    uint32_t count = 0;
    if (job->ranks || job->ranks_per_node || job->devices || job->engine_args.count ||
        job_leaves_devices(job) || !stated || !text_to_number(stated, 0, UINT32_MAX, &count) ||
        count >= given->step_gpus)
        return 0;
    return fail(err,
                "the allocation has %u GPUs there, but Slurm gave rankrun's step only the %u "
                "beside the job's cores; ask for cores on each GPU's socket, with --cpus-per-gpu "
                "or --gres-flags=enforce-binding",
                given->step_gpus, count);
}

static int list_devices(struct plan *plan, struct error *err)
{
    const struct plan_input *input = &plan->input;
    char **problems = mem_array(input->hosts->count, sizeof *problems);
    for (size_t host = 0; host < input->hosts->count; host++)
        if (devices_list(input->job, &input->facts[host], &plan->hosts[host].devices, err) < 0 ||
            check_share(input, &plan->hosts[host].devices, err) < 0 ||
            check_step(input, host, err) < 0 ||
            (input->barred_devices &&
             devices_bar(&plan->hosts[host].devices, &input->barred_devices[host], err) < 0))
            problems[host] = str_copy(err->text);
    note_odd_kinds(plan, problems);
    return refuse_bad_hosts(input->hosts, problems, err);
}

static int count_ranks(struct plan *plan, struct error *err)
{
    const struct plan_input *input = &plan->input;
    size_t host_count = input->hosts->count;
    struct host_room *rooms = mem_array(host_count, sizeof *rooms);
    uint32_t *counts = mem_array(host_count, sizeof *counts);
    for (size_t host = 0; host < host_count; host++)
        rooms[host] = (struct host_room){hardware_count_sockets(&input->facts[host].hardware),
                                         (uint32_t)plan->hosts[host].devices.count /
                                             devices_per_rank(input->job)};
    int result = size_count_ranks(input->job, input->hosts, rooms, counts, err);
    for (size_t host = 0; host < host_count && result == 0; host++) {
        plan->hosts[host].first_rank = plan->world_size;
        plan->hosts[host].rank_count = counts[host];
        plan->hosts[host].count_source =
            size_source(input->job, &input->hosts->items[host], &rooms[host], counts[host]);
        plan->world_size += counts[host];
        plan->hosts_used += counts[host] > 0;
    }
    free(counts);
    free(rooms);
    return result;
}

static int place_ranks(struct plan *plan, struct error *err)
{
    const struct plan_input *input = &plan->input;
    char **problems = mem_array(input->hosts->count, sizeof *problems);
    plan->ranks = mem_array(plan->world_size, sizeof *plan->ranks);
    for (uint32_t host = 0; host < plan->hosts_used; host++) {
        struct host_plan *share = &plan->hosts[host];
        for (uint32_t local = 0; local < share->rank_count; local++)
            plan->ranks[share->first_rank + local].host = host;
        if (placement_plan(input->job, &input->facts[host], share, plan->ranks + share->first_rank,
                           err) < 0)
            problems[host] = str_copy(err->text);
    }
    return refuse_bad_hosts(input->hosts, problems, err);
}

/* Slurm lets its own tasks outnumber the CPUs only with --overcommit. One rank per GPU is always
 * allowed, however few CPUs came with the GPUs. */
static int check_allocation(const struct plan *plan, struct error *err)
{
    const struct plan_input *input = &plan->input;
    if (input->job->overcommit)
        return 0;
    char **problems = mem_array(input->hosts->count, sizeof *problems);
    for (size_t host = 0; host < plan->hosts_used; host++) {
        const struct host_plan *share = &plan->hosts[host];
        const struct host *given = &input->hosts->items[host];
        size_t room = max_size(given->cpus, job_names_hosts(input->job) ? 0 : given->slots);
        if (given->cpus && share->rank_count > max_size(room, share->devices.count))
            problems[host] =
                str_format("it would get %u ranks, but the allocation has %u CPU%s there; ask for "
                           "fewer ranks or a larger allocation, or give --overcommit",
                           share->rank_count, given->cpus, text_plural(given->cpus));
    }
    return refuse_bad_hosts(input->hosts, problems, err);
}

static int check_mpi(const struct plan *plan, struct error *err)
{
    const struct plan_input *input = &plan->input;
    if (input->has_mpi || input->job->no_mpi || input->job->framework == FRAMEWORK_NONE ||
        plan->world_size == 1 || !input->facts[0].mpi_sign)
        return 0;
    return fail(err,
                "%s, and without MPI's launcher its %u ranks would each be a world of one; add "
                "--mpi, or --no-mpi if that is what you want",
                input->facts[0].mpi_sign, plan->world_size);
}

/* Ranks that run two versions of a script or an image train one wrong model, and succeed. No other
 * program is compared, because a compiled program or a wrapper may be made for its host. Each
 * joined host names its own program. A restart only gets a warning, because an edit must not end a
 * run of many days. */
static int check_same_code(const struct plan *plan, struct error *err)
{
    const struct plan_input *input = &plan->input;
    if (input->attempt || input->is_preview || input->is_dry_launch || job_is_joined(input->job))
        return 0;
    struct findings findings = {.hosts = input->hosts};
    host_limits_compare_images(input->facts, &findings);
    if (!input->job->module && wrappers_find_script(&input->job->command))
        host_limits_compare_programs(input->facts, &findings);
    int result = findings.count
                     ? fail(err, "%s; %s", findings.items->message, findings.items->check.remedy)
                     : 0;
    findings_free(&findings);
    return result;
}

struct plan *plan_create(struct plan_input input, struct error *err)
{
    struct plan *plan = mem_array(1, sizeof *plan);
    plan->input = input;
    plan->hosts = mem_array(input.hosts->count, sizeof *plan->hosts);
    if (list_devices(plan, err) < 0 || count_ranks(plan, err) < 0 ||
        check_allocation(plan, err) < 0 || place_ranks(plan, err) < 0 || check_mpi(plan, err) < 0 ||
        check_same_code(plan, err) < 0 || framework_env_check(plan, err) < 0 ||
        planned_check(plan, err) < 0) {
        plan_destroy(plan);
        return NULL;
    }
    if (input.by_srun)
        slurm_env_add_shared(plan, &plan->shared_env);
    warnings_add(plan, &plan->warnings);
    return plan;
}

void plan_destroy(struct plan *plan)
{
    if (!plan)
        return;
    for (size_t host = 0; host < plan->input.hosts->count; host++)
        devices_free(&plan->hosts[host].devices);
    for (uint32_t rank = 0; plan->ranks && rank < plan->world_size; rank++)
        numbers_free(&plan->ranks[rank].cores);
    for (size_t host = 0; plan->own_facts && host < plan->input.hosts->count; host++)
        share_free(&plan->own_facts[host].hardware);
    free(plan->own_facts);
    strv_free(&plan->warnings);
    strv_free(&plan->shared_env);
    free(plan->hosts);
    free(plan->ranks);
    free(plan);
}

bool plan_is_even(const struct plan *plan)
{
    for (size_t host = 1; host < plan->hosts_used; host++)
        if (plan->hosts[host].rank_count != plan->hosts[0].rank_count)
            return false;
    return true;
}

const char *plan_host_of(const struct plan *plan, uint32_t rank)
{
    return plan->input.hosts->items[plan->ranks[rank].host].label;
}

const struct hardware *plan_hardware_of(const struct plan *plan, uint32_t rank)
{
    return &plan->input.facts[plan->ranks[rank].host].hardware;
}

struct job_devices plan_devices_of(const struct plan *plan, uint32_t rank)
{
    const struct rank_plan *place = &plan->ranks[rank];
    struct job_devices own = plan->hosts[place->host].devices;
    if (own.count) {
        own.count = devices_per_rank(plan->input.job);
        own.items += place->local_rank * own.count;
    }
    return own;
}

void plan_add_argv_start(const struct plan *plan, uint32_t rank, struct strv *argv)
{
    const struct job *job = plan->input.job;
    const struct strv *start = &plan->input.facts[plan->ranks[rank].host].argv_start;
    enum device_kind kind = training_device_kind(plan, plan->ranks[rank].host);
    for (size_t i = 0; i < start->count; i++) {
        strv_add(argv, start->items[i]);
        if (job->container && container_takes_device_flag(start, i))
            container_add_device_flag(argv, kind);
    }
}

void plan_add_argv(const struct plan *plan, uint32_t rank, struct strv *argv)
{
    const struct job *job = plan->input.job;
    plan_add_argv_start(plan, rank, argv);
    job_add_arguments(job, argv);
    if (job->command.count)
        planned_fill_words(plan, rank, argv->items + argv->count - job->command.count);
    job_insert_local_rank(job, device_env_local_rank(plan, rank), argv);
}

void plan_add_masked_argv(const struct plan *plan, uint32_t rank, struct strv *masked)
{
    struct strv argv = {0};
    plan_add_argv(plan, rank, &argv);
    secrets_mask_arguments(masked, &argv);
    for (size_t i = 0; i < masked->count; i++)
        secrets_mask_values(&masked->items[i], &plan->input.job->secrets);
    strv_free(&argv);
}

uint32_t plan_inter_op_of(const struct plan *plan, uint32_t rank)
{
    enum { USUAL_INTER_OP = 2 }; /* Intel's advice is to start from two */
    uint32_t stated = plan->input.job->inter_op;
    return stated ? stated : (uint32_t)min_size(plan->ranks[rank].threads, USUAL_INTER_OP);
}
