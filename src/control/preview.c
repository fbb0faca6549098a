#include "control/preview.h"

#include "base/env.h"
#include "base/text.h"
#include "machine/machine.h"
#include "plan/container.h"

#include <stdlib.h>
#include <unistd.h>

enum { STAND_IN_PORT = 29500 };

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

static int imagine_call(struct preview *preview, const struct mission *mission, struct error *err)
{
    struct strv env = {0};
    strv_add_array(&env, environ);
    env_put_all(&env, &mission->briefing.env);
    const char *dock = mission->briefing.dock;
    int result = launcher_compose(mission->choice.launcher,
                                  &(struct launcher_input){preview->plan, &env, &env, dock, dock},
                                  &preview->call, err);
    strv_free(&env);
    return result;
}

int preview_create(struct preview *preview, const struct mission *mission, struct error *err)
{
    const struct job *job = mission->job;
    *preview = (struct preview){0};
    if (machine_read_xml(job->topology, &preview->here.hardware, err) < 0)
        return -1;
    preview->remote.hardware = preview->here.hardware;
    imagine_facts(&mission->briefing, true, &preview->here);
    imagine_facts(&mission->briefing, false, &preview->remote);
    imagine_network(mission, &preview->network);
    preview->facts = mem_array(mission->hosts.count, sizeof *preview->facts);
    for (size_t i = 0; i < mission->hosts.count; i++)
        preview->facts[i] = mission->choice.engine != &engine_slurm &&
                                    engine_host_is_here(job, &mission->hosts.items[i])
                                ? preview->here
                                : preview->remote;
    struct plan_input input = mission_plan_input(mission);
    input.facts = preview->facts;
    input.network = &preview->network;
    input.run_id = "preview";
    input.is_preview = true;
    preview->plan = plan_create(input, err);
    if (!preview->plan)
        return -1;
    return mission->choice.launcher ? imagine_call(preview, mission, err) : 0;
}

void preview_free(struct preview *preview)
{
    plan_destroy(preview->plan);
    launcher_call_free(&preview->call);
    preview->remote.hardware = (struct hardware){0};
    host_facts_free(&preview->remote);
    host_facts_free(&preview->here);
    network_free(&preview->network);
    free(preview->facts);
}
