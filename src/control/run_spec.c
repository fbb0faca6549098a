#include "control/run_spec.h"

#include "agent/mpi/socket_dir.h"
#include "base/digest.h"
#include "base/env.h"
#include "base/hostname.h"
#include "base/process.h"
#include "base/slurm_daemon.h"
#include "base/status.h"
#include "base/text.h"
#include "control/caller.h"
#include "engine/join/rendezvous.h"
#include "engine/slurm/request.h"
#include "job/host_select.h"
#include "job/secrets.h"
#include "output/events.h"
#include "plan/devices.h"
#include "plan/size.h"
#include "store/run_dir.h"

#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

static size_t count_listed(const char *list)
{
    size_t count = *list && *list != '-' && !text_equal(list, "NoDevFiles");
    for (const char *at = list; (at = strchr(at, ',')); at++)
        count++;
    return count;
}

/* A device list that Slurm has set is in ascending order, and has all of the job's GPUs on this
 * node. */
static bool is_slurms_own(const struct run_spec *spec, const char *list)
{
    unsigned long last = strtoul(list, NULL, 10);
    for (const char *at = list; (at = strchr(at, ',')); last = strtoul(at, NULL, 10))
        if (strtoul(++at, NULL, 10) < last)
            return false;
    const char *given = env_get(&spec->env, "SLURM_GPUS_ON_NODE");
    return given && strtoul(given, NULL, 10) == count_listed(list);
}

static bool is_own_node_alone(const struct run_spec *spec)
{
    return spec->choice.engine->starts_steps && spec->hosts.count == 1 &&
           text_equal(env_get(&spec->env, "SLURMD_NODENAME"), spec->hosts.items[0].name);
}

/* Whether this machine's variable says what the job may have on other hosts too. */
static bool shows_jobs_share(const struct run_spec *spec)
{
    if (!spec->choice.engine->logs_in)
        return false;
    for (size_t i = 0; i < spec->hosts.count; i++)
        if (engine_host_is_here(spec->job, &spec->hosts.items[i]))
            return true;
    return spec->allocation.scheduler != SCHEDULER_NONE;
}

/* People write CUDA_VISIBLE_DEVICES=2,3 before a launcher and expect every host to obey. A list
 * that Slurm has set is not passed on, as our step gets its own. Returns how many GPUs the step
 * must have for the user's list to mean what it means here. */
static uint32_t follow_local_device_lists(struct run_spec *spec)
{
    static const char *const names[] = {"CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES",
                                        "HIP_VISIBLE_DEVICES", "HABANA_VISIBLE_MODULES"};
    const struct job *job = spec->job;
    uint32_t needed = 0;
    for (size_t i = 0; i < COUNT_OF(names) && !spec->choice.engine->is_local; i++) {
        const char *list = env_get(&spec->env, names[i]);
        if (list && is_own_node_alone(spec) && !is_slurms_own(spec, list)) {
            env_set(&spec->config.caller_env, names[i], list);
            const char *here = env_get(&spec->env, "SLURM_GPUS_ON_NODE");
            needed = here ? (uint32_t)strtoul(here, NULL, 10) : 0;
        } else if (!list || job->devices || job_states_variable(job, names[i])) {
            continue;
        } else if (shows_jobs_share(spec) && !job_leaves_devices(job)) {
            spec->device_share = (struct device_share){names[i], count_listed(list)};
        } else if (!is_slurms_own(spec, list)) {
            strv_printf(&spec->warnings,
                        "%s describes this machine, so other hosts do not get it; "
                        "to choose their devices, give --devices",
                        names[i]);
        }
    }
    return needed;
}

static uint32_t count_needed_gpus(const struct run_spec *spec)
{
    const struct job *job = spec->job;
    const struct hosts *hosts = &spec->hosts;
    if (job->devices)
        return (uint32_t)request_count_devices(job->devices);
    size_t working = max_size(hosts->count - hosts->spare_count, 1);
    size_t ranks = max_size(job->ranks_per_node, (job->ranks + working - 1) / working);
    for (size_t i = 0; i < hosts->count && !job->ranks && !job->ranks_per_node; i++)
        ranks = max_size(ranks, hosts->items[i].slots);
    return job_leaves_devices(job) ? 0 : (uint32_t)(max_size(ranks, 1) * devices_per_rank(job));
}

static void warn_of_ssh_in_allocation(struct run_spec *spec)
{
    if (spec->allocation.scheduler == SCHEDULER_SLURM && spec->choice.engine->logs_in &&
        !spec->request && !env_get(&spec->env, "SLURMD_NODENAME"))
        strv_printf(&spec->warnings,
                    "the hosts are reached by ssh, so the ranks run outside %s, and scancel will "
                    "not end them",
                    spec->allocation.name);
}

bool run_spec_wants_allocation(const struct job *job)
{
    for (size_t i = 0; i < job->role_count; i++)
        if (job->roles[i].engine == ENGINE_SLURM)
            return true;
    return job_describes_allocation(job) || job->time || job->engine == ENGINE_SLURM;
}

static int obtain_allocation(struct run_spec *spec, struct error *err)
{
    const struct job *job = spec->job;
    if (job->engine == ENGINE_LOCAL)
        return fail(err, "--engine local would run here, and not in the allocation that the other "
                         "options ask for; "
                         "drop it, or use 'rankrun submit'");
    /* What is wrong with the options is to be said before a long wait, not after. */
    struct host_config config;
    struct strv warnings = {0};
    struct strv env = {0};
    strv_add_all(&env, &spec->env);
    int status = caller_configure(job, &env, &config, &warnings, err) < 0
                     ? -1
                     : caller_engine_env(job, &config, "salloc", &env, err);
    if (status == 0) {
        spec->salloc = spec->own_salloc = mem_array(1, sizeof *spec->own_salloc);
        status = salloc_obtain(spec->own_salloc, job, &env, err);
        spec->request = spec->salloc->request;
        env_put_all(&spec->env, &spec->salloc->variables);
    }
    spec->time_limit = request_own_time_limit(job, false);
    strv_free(&env);
    strv_free(&warnings);
    host_config_free(&config);
    return status;
}

static int settle_allocation(struct run_spec *spec, struct error *err)
{
    const struct strv *env = &spec->env;
    const struct job *job = spec->job;
    enum scheduler scheduler = allocation_scheduler(env);
    uint32_t step_tasks =
        scheduler == SCHEDULER_SLURM
            ? allocation_step_tasks(env, process_is_in_batch_step(), process_has_terminal())
            : 0;
    if (job->engine != ENGINE_LOCAL && !job->topology &&
        allocation_check_alone(env, step_tasks, err) < 0)
        return -1;
    spec->stays_in_step =
        step_tasks == 1 && job->nodes <= 1 && !job_names_hosts(job) && job->engine != ENGINE_SLURM;
    if (scheduler == SCHEDULER_NONE && run_spec_wants_allocation(job) && !job->topology)
        return obtain_allocation(spec, err);
    if (job->is_submitted)
        spec->time_limit = request_own_time_limit(job, true);
    else if (job->time)
        spec->time_limit = job->time;
    if (scheduler != SCHEDULER_NONE && job_describes_allocation(job) && !job->is_submitted)
        strv_add(&spec->warnings, "--partition, --account, --slurm-arg and their like have no "
                                  "effect, as rankrun is inside an allocation already");
    return 0;
}

static int read_allocation(struct run_spec *spec, struct error *err)
{
    const struct job *job = spec->job;
    if (job->engine == ENGINE_LOCAL || spec->stays_in_step)
        return 0;
    struct strv env = {0};
    strv_add_all(&env, &spec->env);
    if (job->topology && run_spec_wants_allocation(job) &&
        allocation_scheduler(&env) == SCHEDULER_NONE && !job_names_hosts(job)) {
        strv_add(&env, "SLURM_JOB_ID=to be obtained");
        strv_printf(&env, "SLURM_JOB_NODELIST=node[1-%zu]", max_size(job->nodes, 1) + job->spares);
    }
    int result = allocation_read(&env, &spec->allocation, err);
    strv_free(&env);
    if (result < 0 && job_names_hosts(job))
        allocation_free(&spec->allocation);
    return job_names_hosts(job) ? 0 : result;
}

static int gather_parts_hosts(struct run_spec *spec, struct error *err)
{
    struct hosts *all = &spec->hosts;
    for (const struct run_spec *part = spec->parts; part < spec->parts + spec->part_count; part++) {
        for (const struct host *host = part->hosts.items;
             host < part->hosts.items + part->hosts.count; host++) {
            all->items = mem_grow(all->items, all->count, sizeof *all->items);
            all->items[all->count++] = (struct host){.name = str_copy(host->name),
                                                     .user = str_copy_or_null(host->user),
                                                     .port = host->port,
                                                     .place = host->place};
        }
    }
    return hosts_finish(all, err);
}

static int choose_hosts(struct run_spec *spec, struct error *err)
{
    const struct job *job = spec->job;
    if (read_allocation(spec, err) < 0)
        return -1;
    /* The allocation's tasks are those of all roles together. */
    for (size_t i = 0; job->role && i < spec->allocation.hosts.count; i++)
        spec->allocation.hosts.items[i].slots = 0;
    if (job->role_count)
        return gather_parts_hosts(spec, err);
    if (host_select_gather(job, &spec->allocation, hostname_own(), &spec->hosts, &spec->warnings,
                           err) < 0)
        return -1;
    return size_choose_hosts(job, &spec->hosts, job_names_hosts(job) ? NULL : spec->allocation.name,
                             err);
}

/* The allocation, if there is to be one, is settled by now. */
static int prepare_launch(struct run_spec *spec, struct error *err)
{
    const struct job *job = spec->job;
    if (choose_hosts(spec, err) < 0 ||
        choice_make(job, &spec->hosts, &spec->allocation, &spec->choice, err) < 0 ||
        caller_configure(job, &spec->env, &spec->config, &spec->warnings, err) < 0)
        return -1;
    spec->ssh = ssh_settings_of(job);
    if (spec->stays_in_step && job->engine == ENGINE_AUTO)
        str_replace(&spec->choice.reason,
                    str_copy("as rankrun is the one task of a Slurm step, and stays within it"));
    spec->config.keeps_steps_variables = spec->choice.engine->starts_steps;
    spec->config.socket_dir = spec->choice.launcher ? socket_dir_choose_path() : NULL;
    struct gpu_needs needs = {
        (uint32_t)max_size(follow_local_device_lists(spec), count_needed_gpus(spec)),
        .must_overlap = job->role || job->role_count};
    warn_of_ssh_in_allocation(spec);
    if (job->topology)
        return 0;
    const struct engine *engine = spec->choice.engine;
    strv_add_all(&spec->engine_env, spec->salloc ? &spec->salloc->engine_env : &spec->env);
    if (caller_engine_env(job, &spec->config, engine->program, &spec->engine_env, err) < 0)
        return -1;
    return engine->prepare ? engine->prepare(&spec->engine_env, &needs, &spec->hosts, err) : 0;
}

static int prepare_roles(struct run_spec *spec, struct error *err)
{
    const struct job *job = spec->job;
    spec->parts = mem_array(job->role_count, sizeof *spec->parts);
    for (spec->part_count = 0; spec->part_count < job->role_count;) {
        struct run_spec *part = &spec->parts[spec->part_count];
        *part = (struct run_spec){.job = &job->roles[spec->part_count++],
                                  .salloc = spec->salloc,
                                  .request = spec->request,
                                  .stays_in_step = spec->stays_in_step};
        strv_add_all(&part->env, &spec->env);
        if (prepare_launch(part, err) < 0)
            return fail_within(err, "role %s: %s", part->job->role, err->text);
        for (size_t i = 0; i < part->warnings.count; i++)
            if (!strv_contains(&spec->warnings, part->warnings.items[i]))
                strv_add(&spec->warnings, part->warnings.items[i]);
    }
    return 0;
}

static void begin(struct run_spec *spec, const struct job *job, const struct salloc *within)
{
    *spec = (struct run_spec){
        .job = job, .salloc = within, .time_limit = NEVER, .parts = spec, .part_count = 1};
    strv_add_all(&spec->warnings, &job->warnings);
    strv_add_array(&spec->env, environ);
    if (within)
        env_put_all(&spec->env, &within->variables);
}

int run_spec_reserve(struct run_spec *spec, const struct job *job, struct error *err)
{
    begin(spec, job, NULL);
    return settle_allocation(spec, err);
}

static void tell(const char *news)
{
    note(LEVEL_NEWS, "%s", news);
}

static int prepare_joining(struct run_spec *spec, struct error *err)
{
    const struct job *job = spec->job;
    spec->time_limit = job->time ? job->time : NEVER;
    strv_add_all(&spec->engine_env, &spec->env);
    int result = rendezvous_may_lead(job, tell, err);
    if (result > 0)
        result = rendezvous_gather(job, tell, &spec->rendezvous, &spec->hosts, err);
    spec->is_peer = !spec->rendezvous;
    if (result == 0 && spec->rendezvous &&
        (choice_make(job, &spec->hosts, &spec->allocation, &spec->choice, err) < 0 ||
         caller_configure(job, &spec->env, &spec->config, &spec->warnings, err) < 0))
        result = -1;
    if (result < 0)
        rendezvous_dismiss(spec->rendezvous, STATUS_OWN_FAILURE, err->text);
    return result;
}

/* The allocation's end matters if it would end the ranks or rankrun. A shell under salloc outlives
 * it. Where Slurm's programs came only with --setup, the engine's variables have them. */
static void prepare_slurm_env(struct run_spec *spec)
{
    const struct run_spec *part = spec->parts;
    while (part < spec->parts + spec->part_count &&
           !(part->choice.engine && part->choice.engine->starts_steps))
        part++;
    if (part < spec->parts + spec->part_count)
        strv_add_all(&spec->slurm_env, &part->engine_env);
    else if (env_get(&spec->env, "SLURMD_NODENAME"))
        strv_add_all(&spec->slurm_env, &spec->env);
}

int run_spec_prepare(struct run_spec *spec, const struct job *job, const struct salloc *within,
                     struct error *err)
{
    begin(spec, job, within);
    if (job_is_joined(job)) {
        int result = prepare_joining(spec, err);
        prepare_slurm_env(spec);
        return result;
    }
    int status = settle_allocation(spec, err);
    if (status == 0 && job->role_count)
        status = prepare_roles(spec, err);
    size_t known_warnings = spec->warnings.count;
    if (status == 0)
        status = prepare_launch(spec, err);
    if (status == 0)
        prepare_slurm_env(spec);
    while (job->role_count && spec->warnings.count > known_warnings) /* the roles have given them */
        strv_remove(&spec->warnings, known_warnings);
    return status;
}

struct start_after run_spec_start_after(const struct run_spec *spec, size_t part)
{
    const struct job *job = spec->parts[part].job;
    struct start_after start_after = {
        START_AFTER_NONE, job->role ? job_find_dependency(spec->job, part) : SIZE_MAX, job->delay};
    if (start_after.launch != SIZE_MAX)
        start_after.kind = job->after ? START_AFTER_START : START_AFTER_END;
    return start_after;
}

void run_spec_free(struct run_spec *spec)
{
    for (size_t i = 0; spec->parts != spec && i < spec->part_count; i++)
        run_spec_free(&spec->parts[i]);
    if (spec->parts != spec)
        free(spec->parts);
    rendezvous_destroy(spec->rendezvous);
    if (spec->own_salloc)
        salloc_release(spec->own_salloc);
    free(spec->own_salloc);
    ssh_settings_free(&spec->ssh);
    strv_free(&spec->env);
    allocation_free(&spec->allocation);
    hosts_free(&spec->hosts);
    free(spec->choice.reason);
    strv_free(&spec->engine_env);
    strv_free(&spec->slurm_env);
    host_config_free(&spec->config);
    strv_free(&spec->warnings);
}

struct engine_request run_spec_engine_request(const struct run_spec *spec,
                                              const struct hosts *hosts)
{
    return (struct engine_request){.job = spec->job,
                                   .hosts = hosts,
                                   .env = &spec->engine_env,
                                   .ssh = &spec->ssh,
                                   .rendezvous = spec->rendezvous};
}

struct plan_input run_spec_plan_input(const struct run_spec *spec)
{
    const struct choice *choice = &spec->choice;
    return (struct plan_input){
        .job = spec->job,
        .run_id = spec->job->run_id,
        .hosts = &spec->hosts,
        .device_share = spec->device_share,
        .has_mpi = choice->launcher != NULL,
        .by_srun = choice->engine->starts_steps && !job_names_launcher(spec->job),
    };
}

struct plan_heading run_spec_heading(const struct run_spec *spec, const struct plan *plan,
                                     const struct launcher_call *call)
{
    const struct choice *choice = &spec->choice;
    struct plan_heading heading = {.plan = plan,
                                   .engine = choice->engine->name,
                                   .reason = str_copy(choice->reason),
                                   .request = spec->request};
    struct strv agents = {0};
    struct engine_request request = run_spec_engine_request(spec, plan->input.hosts);
    choice->engine->add_command(&request, &agents);
    secrets_mask_arguments(choice->launcher ? &heading.agents_command : &heading.command, &agents);
    strv_free(&agents);
    if (!choice->launcher)
        return heading;
    heading.engine = call->name;
    secrets_mask_arguments(&heading.command, &call->argv);
    if (call->remark && choice->launcher == &launcher_any_mpi)
        str_replace(&heading.reason, str_copy(call->remark));
    else if (call->remark)
        str_replace(&heading.reason, str_format("%s, %s", heading.reason, call->remark));
    return heading;
}

void run_spec_heading_free(struct plan_heading *heading)
{
    free(heading->reason);
    strv_free(&heading->command);
    strv_free(&heading->agents_command);
}

char *run_spec_name_attempt_lock(const struct run_spec *spec, const struct host *host)
{
    const struct job *job = spec->job;
    if (!job_may_restart(job))
        return NULL;
    char *name = str_format("%s %s %s", job->run_id, job->role ? job->role : "", host->label);
    str_replace(&name, str_format("rankrun-run-%016" PRIx64, digest_bytes(name, strlen(name))));
    return name;
}
