/* The slurm engine: srun starts one agent on each node, and the agents call back over TCP. */
#include "base/signals.h"
#include "base/text.h"
#include "engine/engine.h"
#include "engine/link_listener.h"
#include "engine/slurm/gpus.h"
#include "engine/slurm/srun.h"
#include "engine/slurm/step.h"

#include <stdlib.h>
#include <unistd.h>

struct node {
    struct step *step;
    size_t task;
    bool is_linked;
    bool is_finished;
};

struct slurm {
    struct engine_request request;
    struct bootstrap bootstrap;
    struct link_listener *listener;
    struct host_index names;
    struct step *steps;
    size_t step_count;
    struct node *nodes; /* one per agent */
};

static void on_admitted(void *context, const char *name, int fd, struct cipher *cipher)
{
    struct slurm *slurm = context;
    const struct host *host = host_index_find(&slurm->names, name);
    size_t agent = host ? (size_t)(host - slurm->request.hosts->items) : 0;
    struct node *node = &slurm->nodes[agent];
    if (!host || node->is_linked || node->is_finished) {
        cipher_destroy(cipher);
        close(fd);
        return;
    }
    node->is_linked = true;
    slurm->request.events.linked(slurm->request.events.context, agent,
                                 (struct agent_link){fd, cipher, true});
}

static void on_finished(void *context, size_t agent)
{
    struct slurm *slurm = context;
    if (slurm->nodes[agent].is_finished)
        return;
    slurm->nodes[agent].is_finished = true;
    slurm->request.events.finished(slurm->request.events.context, agent);
}

static char *slurm_explain(void *state, size_t agent)
{
    const struct slurm *slurm = state;
    const struct node *node = &slurm->nodes[agent];
    const struct step *step = node->step;
    if (step->tasks[node->task].failure)
        return str_copy(step->tasks[node->task].failure);
    struct strv lines = {0};
    if (!node->is_linked && step->srun.watcher)
        strv_printf(&lines,
                    "its agent never reported; the node may be down or in its prolog, or unable to "
                    "reach TCP port %u here (--link-addr, --link-port)",
                    link_listener_ticket(slurm->listener)->port);
    else if (!node->is_linked)
        strv_printf(&lines, "srun %s before its agent reported",
                    signal_describe_end(step->srun.wait_status).text);
    step_add_stderr_tail(step, node->task, slurm->request.hosts->items[agent].name, &lines);
    char *text = lines.count ? strv_join(&lines, "\n") : NULL;
    strv_free(&lines);
    return text;
}

/* srun cannot be told to give up on one node. It is ended with the engine, once no agent
 * needs it. */
static void slurm_cancel(void *state, size_t agent)
{
    on_finished(state, agent);
}

static void slurm_add_command(const struct engine_request *request, struct strv *words)
{
    struct step *steps = NULL;
    size_t count = steps_make(request->hosts, &steps);
    strv_add(words, "srun");
    step_add_arguments(&steps[count - 1], request->job, request->hosts, words);
    steps_free(steps, count);
}

static void slurm_destroy(void *state)
{
    struct slurm *slurm = state;
    link_listener_close(slurm->listener);
    steps_free(slurm->steps, slurm->step_count);
    host_index_free(&slurm->names);
    bootstrap_free(&slurm->bootstrap);
    free(slurm->nodes);
    free(slurm);
}

static int start_step(struct slurm *slurm, struct step *step, const char *srun, struct error *err)
{
    const struct engine_request *request = &slurm->request;
    struct strv argv = {0};
    struct strv env = {0};
    step->bootstrap = &slurm->bootstrap;
    step->finished = on_finished;
    step->context = slurm;
    for (size_t i = 0; i < step->task_count; i++)
        slurm->nodes[step->tasks[i].agent] = (struct node){.step = step, .task = i};
    strv_add(&argv, srun);
    step_add_arguments(step, request->job, request->hosts, &argv);
    strv_add_all(&env, request->env);
    srun_clean_env(&env);
    int result = step_start(step, (struct guarded_command){&argv, &env, -1, request->job->grace},
                            link_listener_ticket(slurm->listener), err);
    strv_free(&env);
    strv_free(&argv);
    return result;
}

static int start_steps(struct slurm *slurm, struct error *err)
{
    char *srun = srun_find(slurm->request.env, err);
    int result =
        srun ? bootstrap_prepare(&slurm->bootstrap, slurm->request.job->agent_path, err) : -1;
    for (size_t i = 0; i < slurm->step_count && result == 0; i++)
        result = start_step(slurm, &slurm->steps[i], srun, err);
    free(srun);
    return result;
}

static void *slurm_start(const struct engine_request *request, struct error *err)
{
    struct slurm *slurm = mem_array(1, sizeof *slurm);
    slurm->request = *request;
    slurm->names = host_index_make(request->hosts);
    slurm->nodes = mem_array(request->hosts->count, sizeof *slurm->nodes);
    slurm->step_count = steps_make(request->hosts, &slurm->steps);
    slurm->listener = link_listener_open(request->job->link_addr, request->job->link_port,
                                         request->hosts->count, on_admitted, slurm, err);
    if (slurm->listener && start_steps(slurm, err) == 0)
        return slurm;
    slurm_destroy(slurm);
    return NULL;
}

const struct engine engine_slurm = {
    .name = "slurm",
    .program = "srun",
    .starts_steps = true,
    .prepare = gpus_inquire,
    .start = slurm_start,
    .explain = slurm_explain,
    .cancel = slurm_cancel,
    .add_command = slurm_add_command,
    .destroy = slurm_destroy,
};
