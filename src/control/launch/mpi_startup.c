#include "control/launch/internal.h"

#include "agent/mpi/socket_dir.h"
#include "base/file.h"
#include "base/signals.h"
#include "base/status.h"
#include "base/text.h"
#include "job/secrets.h"

#include <stdlib.h>

/* For a launcher to see its PMI stubs exit, and to remove its files. */
#define EXIT_TIME SECOND
enum { LINES_SHOWN = 10 };

static const char *launcher_name(const struct mpi_startup *mpi)
{
    return path_last_name(mpi->call.argv.items[0]);
}

char *mpi_startup_explain(const struct mpi_startup *mpi)
{
    struct buffer said = {0};
    struct strv lines = {0};
    guarded_process_read_output(&mpi->launcher, &said);
    secrets_mask_assignments(&said);
    text_last_lines(&said, SIZE_MAX, &lines);
    for (size_t i = lines.count; i > 0; i--)
        if (!lines.items[i - 1][strspn(lines.items[i - 1], "-= ")]) /* MPI draws boxes */
            strv_remove(&lines, i - 1);
    struct buffer text = {0};
    buffer_printf(&text, "%s %s%s", launcher_name(mpi),
                  mpi_startup_is_running(mpi) ? "is still running"
                                              : signal_describe_end(mpi->launcher.wait_status).text,
                  lines.count ? ", and said:" : ", and said nothing");
    /* A traceback ends with its point, and other complaints start with theirs. */
    bool is_traceback = strstr(buffer_text(&said), "Traceback (most recent call last)") != NULL;
    size_t first = is_traceback && lines.count > LINES_SHOWN ? lines.count - LINES_SHOWN : 0;
    for (size_t i = first; i < min_size(lines.count, first + LINES_SHOWN); i++)
        buffer_printf(&text, "\n| %s", lines.items[i]);
    strv_free(&lines);
    buffer_free(&said);
    return buffer_take(&text);
}

static void refuse(struct mpi_startup *mpi, char *problem)
{
    struct buffer text = {0};
    char *words = mpi_startup_explain(mpi);
    buffer_printf(&text, "%s\n  ", problem);
    text_add_indented(&text, words, "  ");
    struct error err;
    error_set(&err, "%s", buffer_text(&text));
    launch_refuse(mpi->launch, &err);
    buffer_free(&text);
    free(words);
    free(problem);
}

static void dismiss_agents(const struct mpi_startup *mpi)
{
    for (size_t i = 0; i < mpi->launch->hosts->count; i++)
        agent_dismiss(mpi->launch->agents, i);
}

static void on_mpi_broken(void *context)
{
    struct mpi_startup *mpi = context;
    struct launch *launch = mpi->launch;
    if (launch->job->verbose) {
        char *words = mpi_startup_explain(mpi);
        note(LEVEL_DETAIL, "%s", words);
        free(words);
    }
    if (mpi->is_over)
        dismiss_agents(mpi);
    else if (mpi->awaited && !mpi->is_stopping)
        refuse(
            mpi,
            str_format(
                "the engine started %u of the %u ranks, and ended; check it, and any --engine-arg",
                launch->plan->world_size - mpi->awaited, launch->plan->world_size));
    else
        launch_tell(launch, (struct input){.kind = INPUT_MPI_BROKEN});
}

static void on_exit_overdue(EVENT_ARGS)
{
    guarded_process_stop(&((struct mpi_startup *)context)->launcher);
}

static void proceed(void *context)
{
    launch_proceed(((struct mpi_startup *)context)->launch);
}

struct mpi_startup *mpi_startup_create(struct launch *launch)
{
    struct mpi_startup *mpi = mem_array(1, sizeof *mpi);
    *mpi = (struct mpi_startup){
        .launch = launch,
        .local_env = {.found = proceed, .context = mpi},
        .answers = {.answered = proceed, .context = mpi},
        .socket_dir = socket_dir_choose_path(),
        .home_agent = NOBODY,
        .shim_dir = socket_dir_choose_path(),
        .launcher = {.ended = on_mpi_broken, .context = mpi},
        .exit_timer = loop_timer(on_exit_overdue, mpi),
    };
    for (size_t i = 0; i < launch->hosts->count; i++)
        if (engine_host_is_here(launch->job, &launch->hosts->items[i]))
            mpi->home_agent = i;
    if (mpi->home_agent == NOBODY)
        local_env_start(&mpi->local_env, launch->request.run->pool, launch->request.spec);
    return mpi;
}

void mpi_startup_destroy(struct mpi_startup *mpi)
{
    if (!mpi)
        return;
    guarded_process_free(&mpi->launcher);
    shim_server_destroy(mpi->shim_server);
    launcher_call_free(&mpi->call);
    local_env_free(&mpi->local_env);
    event_release(&mpi->exit_timer);
    capture_cache_free(&mpi->answers);
    free(mpi->socket_dir);
    free(mpi->shim_dir);
    free(mpi->has_stub);
    free(mpi);
}

int mpi_startup_compose(struct mpi_startup *mpi, struct error *err)
{
    const struct launch *launch = mpi->launch;
    const struct run_spec *spec = launch->request.spec;
    struct launcher_input input = {launch->plan,    &mpi->local_env.env, &spec->engine_env,
                                   mpi->socket_dir, mpi->shim_dir,       &mpi->answers};
    if (mpi->local_env.problem && mpi->answers.questions.count == 0)
        note(LEVEL_WARNING,
             "the engine is looked up in your own environment and not the job's, because on "
             "this machine %s",
             mpi->local_env.problem);
    launcher_call_free(&mpi->call);
    return launcher_compose(spec->choice.launcher, &input, &mpi->call, err);
}

/* Failures are ignored, because the launcher reports a file that it lacks. */
static void make_files(const struct mpi_startup *mpi)
{
    const struct launcher_call *call = &mpi->call;
    for (size_t i = 0; i < call->directories.count; i++)
        path_make_directories(call->directories.items[i], 0777);
    char *path = path_join(mpi->shim_dir, LAUNCHER_HOST_FILE);
    if (call->host_file)
        file_replace(path, call->host_file, strlen(call->host_file));
    free(path);
}

int mpi_startup_start(struct mpi_startup *mpi, struct error *err)
{
    const struct launch *launch = mpi->launch;
    struct launcher_call *call = &mpi->call;
    mpi->awaited = launch->plan->world_size;
    mpi->has_stub = mem_array(mpi->awaited, sizeof *mpi->has_stub);
    mpi->shim_server = shim_server_create(launch->agents, mpi->shim_dir, &call->host_names, err);
    if (!mpi->shim_server)
        return fail_within(err, "on this machine, %s", err->text);
    make_files(mpi);
    agent_group_broadcast(launch->agents,
                          &(struct message){.type = MSG_LAUNCHING, .launcher_env = call->env});
    strv_add_all(&call->env, &call->pmi);
    return guarded_process_start(
        &mpi->launcher, (struct guarded_command){&call->argv, &call->env, -1, launch->job->grace},
        err);
}

/* Returns what is wrong, which the caller frees, or NULL. */
static char *judge_stub(const struct mpi_startup *mpi, size_t agent,
                        const struct pmi_ready *pmi_ready)
{
    const struct plan *plan = mpi->launch->plan;
    const char *name = launcher_name(mpi);
    if (pmi_ready->rank == NO_RANK || (!pmi_ready->has_pmi && plan->world_size > 1))
        return str_format("%s gives its processes no way to find each other, so each rank would be "
                          "a world of one; %s",
                          name,
                          text_equal(name, "srun")
                              ? "load the program's MPI with --setup, or name a mode of 'srun "
                                "--mpi=list' with --engine-arg=--mpi=MODE"
                              : "check that it is MPI's own");
    if (pmi_ready->size != plan->world_size || pmi_ready->rank >= plan->world_size)
        return str_format("%s made a world of %u ranks, and the plan has %u; check --engine-arg",
                          name, pmi_ready->size, plan->world_size);
    if (plan->ranks[pmi_ready->rank].host != agent || mpi->has_stub[pmi_ready->rank])
        return str_format("%s put rank %u on %s, and the plan has it on %s; check --engine-arg, "
                          "and the site's MPI settings for mapping",
                          name, pmi_ready->rank, mpi->launch->hosts->items[agent].label,
                          plan_host_of(plan, pmi_ready->rank));
    return NULL;
}

void mpi_startup_note_pmi_stub(struct mpi_startup *mpi, size_t agent,
                               const struct pmi_ready *pmi_ready)
{
    if (!mpi->awaited || mpi->is_stopping)
        return;
    char *problem = judge_stub(mpi, agent, pmi_ready);
    if (problem) {
        struct error err;
        error_set(&err, "%s", problem);
        launch_refuse(mpi->launch, &err);
        free(problem);
        return;
    }
    mpi->has_stub[pmi_ready->rank] = true;
    if (--mpi->awaited)
        return;
    shim_server_stop_listening(mpi->shim_server);
    launch_tell_planned(mpi->launch);
}

/* The launcher seldom says on which host its daemon has failed. */
void mpi_startup_note_shim_command(struct mpi_startup *mpi, size_t agent,
                                   const struct shim_command_done *done)
{
    bool was_not_started =
        done->status == STATUS_NOT_FOUND || done->status == STATUS_CANNOT_EXECUTE;
    if (was_not_started && mpi->awaited) {
        char *said = text_ending(&(struct buffer){done->output, strlen(done->output), 0}, 2);
        launch_note_problem(mpi->launch, agent,
                            str_format("the daemon of %s cannot be run there; install the same "
                                       "MPI, or load it with --setup: %s",
                                       launcher_name(mpi), said));
        free(said);
    }
    shim_server_note_done(mpi->shim_server, done);
}

/* A failed rank's stub stays, because the launcher would kill the other ranks without a grace
 * period. The stub of a rank that exits with 0 is released, because only the launcher knows whether
 * that rank has left the others waiting. */
void mpi_startup_note_rank_ended(struct mpi_startup *mpi, uint32_t rank, bool succeeded)
{
    const struct launch *launch = mpi->launch;
    if (succeeded && !mpi->is_stopping)
        agent_send(launch->agents, launch->plan->ranks[rank].host,
                   &(struct message){.type = MSG_RELEASE, .released = rank});
    mpi->has_failure = mpi->has_failure || !succeeded;
    if (!succeeded && mpi->has_unfinalized)
        mpi_startup_note_stranded(mpi);
}

void mpi_startup_note_departure(struct mpi_startup *mpi, enum departure departure)
{
    if (!mpi->has_departure)
        agent_group_broadcast(mpi->launch->agents,
                              &(struct message){.type = MSG_LEFT_MPI, .departure = departure});
    mpi->has_departure = true;
    mpi->has_unfinalized = mpi->has_unfinalized || departure == DEPARTURE_UNFINALIZED;
    if (mpi->has_unfinalized && mpi->has_failure)
        mpi_startup_note_stranded(mpi);
}

/* Open MPI's launcher exits when a rank leaves without MPI_Finalize. Under other launchers the job
 * ends in the same way. */
void mpi_startup_note_stranded(struct mpi_startup *mpi)
{
    if (!mpi->is_stopping && !mpi->is_over)
        launch_tell(mpi->launch, (struct input){.kind = INPUT_MPI_BROKEN});
}

void mpi_startup_note_stop(struct mpi_startup *mpi)
{
    mpi->is_stopping = true;
    capture_cancel(&mpi->answers.running);
}

void mpi_startup_name_late_hosts(struct mpi_startup *mpi)
{
    struct launch *launch = mpi->launch;
    struct duration_text timeout = duration_format(launch->job->start_timeout);
    if (!launch->plan)
        return;
    if (!mpi->launcher.has_started) {
        struct error err;
        const struct strv *questions = &mpi->answers.questions;
        if (mpi->answers.running)
            error_set(&err,
                      "on this machine, '%s' had not answered after %s (--start-timeout); check "
                      "that it runs by itself",
                      questions->items[questions->count - 1], timeout.text);
        else
            error_set(&err,
                      "on this machine, where the engine is looked up, --setup was still running "
                      "after %s (--start-timeout)",
                      timeout.text);
        launch_refuse(launch, &err);
        return;
    }
    for (uint32_t rank = 0; rank < launch->plan->world_size; rank++)
        if (!mpi->has_stub[rank])
            launch_note_problem(launch, launch->plan->ranks[rank].host,
                                str_format("%s has not come this far; its daemon there must be "
                                           "able to connect to this machine",
                                           launcher_name(mpi)));
    refuse(mpi, str_format("the engine had not started %u of the ranks after %s (--start-timeout)",
                           mpi->awaited, timeout.text));
}

void mpi_startup_wind_up(struct mpi_startup *mpi)
{
    mpi->is_over = true;
    local_env_dismiss(&mpi->local_env);
    if (!mpi_startup_is_running(mpi)) {
        dismiss_agents(mpi);
        return;
    }
    agent_group_broadcast(mpi->launch->agents,
                          &(struct message){.type = MSG_RELEASE, .released = EVERY_RANK});
    timer_start(mpi->exit_timer, mpi->awaited ? 0 : EXIT_TIME);
}

bool mpi_startup_is_running(const struct mpi_startup *mpi)
{
    return mpi->launcher.watcher != NULL;
}
