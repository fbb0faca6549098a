#include "control/preview.h"

#include "base/env.h"
#include "base/text.h"
#include "machine/machine.h"
#include "plan/container.h"
#include "plan/roles.h"

#include <stdlib.h>
#include <unistd.h>

enum { STAND_IN_PORT = 29500 };

/* What one launch would have found. */
struct imagined {
    struct host_facts here;
    struct host_facts remote;
    struct host_facts *facts; /* each is a copy of one of those, and borrows from it */
    struct network network;
    struct launcher_call call;
};

/* What an agent would report, as far as that can be told without a host or its setup. */
static void imagine_facts(const struct briefing *briefing, bool is_here, struct host_facts *facts)
{
    if (is_here)
        strv_add_array(&facts->variables, environ);
    struct strv env = facts->variables;
    facts->variables = (struct strv){0};
    env_put_all(&env, &briefing->caller_env);
    for (size_t i = 0; i < briefing->unset.count; i++)
        env_unset(&env, briefing->unset.items[i]);
    env_put_all(&env, &briefing->env);
    env_select(&env, &briefing->watched, &facts->variables);
    strv_free(&env);

    if (briefing->container)
        container_add_command(&facts->argv_start, "apptainer", &briefing->container_args,
                              &briefing->mounts, briefing->directory, briefing->container);
    if (briefing->module || (briefing->program && text_ends_with(briefing->program, ".py"))) {
        strv_add_owned(&facts->argv_start, briefing->venv
                                               ? str_format("%s/bin/python3", briefing->venv)
                                               : str_copy("python3"));
        strv_add(&facts->argv_start, "-u");
    }
    if (briefing->module)
        strv_add_array(&facts->argv_start, (char *const[]){"-m", briefing->module, NULL});
    else if (briefing->program)
        strv_add(&facts->argv_start, briefing->program);
    facts->program = str_copy(facts->argv_start.count ? facts->argv_start.items[0] : "");
    facts->directory = str_copy(briefing->directory);
}

static void imagine_network(const struct mission *mission, struct network *network)
{
    const struct job *job = mission->job;
    const char *first = mission->hosts.count > 1 ? mission->hosts.items[0].name : "127.0.0.1";
    bool names_interface = job->iface && !strchr(job->iface, '/');
    network->master_addr = str_copy(job->master_addr ? job->master_addr : first);
    network->master_port = job->master_port ? job->master_port : STAND_IN_PORT;
    network->steer_nccl = names_interface;
    for (size_t i = 0; i < mission->hosts.count; i++) {
        strv_add(&network->interfaces, names_interface ? job->iface : "");
        strv_add(&network->addresses, mission->hosts.items[i].name);
    }
}

static int imagine_call(const struct mission *mission, const struct plan *plan,
                        struct launcher_call *call, struct error *err)
{
    struct strv env = {0};
    strv_add_array(&env, environ);
    env_put_all(&env, &mission->briefing.env);
    const char *dock = mission->briefing.dock;
    int result =
        launcher_compose(mission->choice.launcher,
                         &(struct launcher_input){plan, &env, &env, dock, dock}, call, err);
    strv_free(&env);
    return result;
}

static struct plan_input imagine_survey(const struct mission *mission,
                                        const struct hardware *hardware, struct imagined *imagined)
{
    imagined->here.hardware = imagined->remote.hardware = *hardware;
    imagine_facts(&mission->briefing, true, &imagined->here);
    imagine_facts(&mission->briefing, false, &imagined->remote);
    imagine_network(mission, &imagined->network);
    imagined->facts = mem_array(mission->hosts.count, sizeof *imagined->facts);
    for (size_t i = 0; i < mission->hosts.count; i++) {
        bool is_here = mission->choice.engine != &engine_slurm &&
                       engine_host_is_here(mission->job, &mission->hosts.items[i]);
        imagined->facts[i] = is_here ? imagined->here : imagined->remote;
    }
    struct plan_input input = mission_plan_input(mission);
    input.facts = imagined->facts;
    input.network = &imagined->network;
    input.run_id = "preview";
    input.is_preview = true;
    return input;
}

int preview_create(struct preview *preview, const struct mission *mission, struct error *err)
{
    *preview = (struct preview){0};
    if (machine_read_xml(mission->job->topology, &preview->hardware, err) < 0)
        return -1;
    size_t count = preview->count = mission->part_count;
    preview->imagined = mem_array(count, sizeof *preview->imagined);
    preview->plans = mem_array(count, sizeof(struct plan *));
    preview->headings = mem_array(count, sizeof *preview->headings);
    struct plan_input *inputs = mem_array(count, sizeof *inputs);
    for (size_t i = 0; i < count; i++) {
        inputs[i] = imagine_survey(&mission->parts[i], &preview->hardware, &preview->imagined[i]);
        preview->imagined[i].network.master_port += inputs[i].job->master_port ? 0 : (uint32_t)i;
    }
    int result = roles_plan(inputs, count, preview->plans, err);
    for (size_t i = 0; i < count && result == 0; i++) {
        struct launcher_call *call = &preview->imagined[i].call;
        if (mission->parts[i].choice.launcher)
            result = imagine_call(&mission->parts[i], preview->plans[i], call, err);
        preview->headings[i] = mission_heading(&mission->parts[i], preview->plans[i], call);
    }
    free(inputs);
    return result;
}

void preview_free(struct preview *preview)
{
    for (size_t i = 0; i < preview->count; i++) {
        struct imagined *imagined = &preview->imagined[i];
        mission_heading_free(&preview->headings[i]);
        plan_destroy(preview->plans[i]);
        launcher_call_free(&imagined->call);
        imagined->here.hardware = imagined->remote.hardware = (struct hardware){0};
        host_facts_free(&imagined->remote);
        host_facts_free(&imagined->here);
        network_free(&imagined->network);
        free(imagined->facts);
    }
    hardware_free(&preview->hardware);
    free(preview->headings);
    free(preview->plans);
    free(preview->imagined);
}
