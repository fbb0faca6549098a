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
static void imagine_facts(const struct host_config *config, bool is_here, struct host_facts *facts)
{
    if (is_here)
        strv_add_array(&facts->variables, environ);
    struct strv env = facts->variables;
    facts->variables = (struct strv){0};
    env_put_all(&env, &config->caller_env);
    for (size_t i = 0; i < config->unset.count; i++)
        env_unset(&env, config->unset.items[i]);
    env_put_all(&env, &config->env);
    env_select(&env, &config->watched, &facts->variables);
    strv_free(&env);

    /* Under the other runtimes a rank enters a running container, which only a host can name. */
    bool may_use_apptainer =
        config->container_runtime == RUNTIME_AUTO || config->container_runtime == RUNTIME_APPTAINER;
    if (config->container && may_use_apptainer)
        container_add_command(&facts->argv_start, "apptainer", &config->container_args,
                              &config->mounts, config->directory, config->container);
    if (config->module || (config->program && text_ends_with(config->program, ".py"))) {
        strv_add_owned(&facts->argv_start, config->venv ? str_format("%s/bin/python3", config->venv)
                                                        : str_copy("python3"));
        strv_add(&facts->argv_start, "-u");
    }
    if (config->module)
        strv_add_array(&facts->argv_start, (char *const[]){"-m", config->module, NULL});
    else if (config->program)
        strv_add(&facts->argv_start, config->program);
    facts->program = str_copy(facts->argv_start.count ? facts->argv_start.items[0] : "");
    facts->directory = str_copy(config->directory);
}

static void imagine_network(const struct run_spec *spec, struct network *network)
{
    const struct job *job = spec->job;
    const char *first = spec->hosts.count > 1 ? spec->hosts.items[0].name : "127.0.0.1";
    bool names_interface = job->iface && !strchr(job->iface, '/');
    network->master_addr = str_copy(job->master_addr ? job->master_addr : first);
    network->master_port = job->master_port ? job->master_port : STAND_IN_PORT;
    network->steer_nccl = names_interface;
    for (size_t i = 0; i < spec->hosts.count; i++) {
        strv_add(&network->interfaces, names_interface ? job->iface : "");
        strv_add(&network->addresses, spec->hosts.items[i].name);
    }
}

static int imagine_call(const struct run_spec *spec, const struct plan *plan,
                        struct launcher_call *call, struct error *err)
{
    struct strv env = {0};
    strv_add_array(&env, environ);
    env_put_all(&env, &spec->config.env);
    const char *socket_dir = spec->config.socket_dir;
    int result = launcher_compose(
        spec->choice.launcher,
        &(struct launcher_input){plan, &env, &env, socket_dir, socket_dir, NULL}, call, err);
    strv_free(&env);
    return result;
}

static struct plan_input imagine_discovery(const struct run_spec *spec,
                                           const struct hardware *hardware,
                                           struct imagined *imagined)
{
    imagined->here.hardware = imagined->remote.hardware = *hardware;
    imagine_facts(&spec->config, true, &imagined->here);
    imagine_facts(&spec->config, false, &imagined->remote);
    imagine_network(spec, &imagined->network);
    imagined->facts = mem_array(spec->hosts.count, sizeof *imagined->facts);
    for (size_t i = 0; i < spec->hosts.count; i++) {
        bool is_here = !spec->choice.engine->starts_steps &&
                       engine_host_is_here(spec->job, &spec->hosts.items[i]);
        imagined->facts[i] = is_here ? imagined->here : imagined->remote;
    }
    struct plan_input input = run_spec_plan_input(spec);
    input.facts = imagined->facts;
    input.network = &imagined->network;
    input.run_id = "preview";
    input.is_preview = true;
    return input;
}

int preview_create(struct preview *preview, const struct run_spec *spec, struct error *err)
{
    *preview = (struct preview){0};
    if (machine_read_xml(spec->job->topology, &preview->hardware, err) < 0)
        return -1;
    size_t count = preview->count = spec->part_count;
    preview->imagined = mem_array(count, sizeof *preview->imagined);
    preview->plans = mem_array(count, sizeof(struct plan *));
    preview->headings = mem_array(count, sizeof *preview->headings);
    struct plan_input *inputs = mem_array(count, sizeof *inputs);
    for (size_t i = 0; i < count; i++) {
        inputs[i] = imagine_discovery(&spec->parts[i], &preview->hardware, &preview->imagined[i]);
        preview->imagined[i].network.master_port += inputs[i].job->master_port ? 0 : (uint32_t)i;
    }
    int result = roles_plan(inputs, count, preview->plans, err);
    for (size_t i = 0; i < count && result == 0; i++) {
        struct launcher_call *call = &preview->imagined[i].call;
        if (spec->parts[i].choice.launcher)
            result = imagine_call(&spec->parts[i], preview->plans[i], call, err);
        preview->headings[i] = run_spec_heading(&spec->parts[i], preview->plans[i], call);
    }
    free(inputs);
    return result;
}

void preview_free(struct preview *preview)
{
    for (size_t i = 0; i < preview->count; i++) {
        struct imagined *imagined = &preview->imagined[i];
        run_spec_heading_free(&preview->headings[i]);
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
