#include "control/discovery.h"

#include "base/random.h"
#include "plan/machines.h"

#include <stdlib.h>

enum { TOKEN_DIGITS = 32 };

void discovery_init(struct discovery *discovery, const struct job *job, const struct hosts *hosts,
                    struct agent_group *agents)
{
    *discovery = (struct discovery){.job = job, .hosts = hosts, .agents = agents};
    discovery->facts = mem_array(hosts->count, sizeof *discovery->facts);
    discovery->is_closing_port = mem_array(hosts->count, sizeof(bool));
    for (size_t i = 0; hosts->count > 1 && i < hosts->count; i++)
        strv_add_owned(&discovery->tokens, random_hex(TOKEN_DIGITS));
}

void discovery_free(struct discovery *discovery)
{
    network_proof_destroy(discovery->proof);
    for (size_t i = 0; i < discovery->hosts->count; i++)
        host_facts_free(&discovery->facts[i]);
    free(discovery->facts);
    free(discovery->is_closing_port);
    strv_free(&discovery->tokens);
    network_free(&discovery->network);
}

void discovery_configure(struct discovery *discovery, size_t agent,
                         const struct host_config *common)
{
    struct message message = {.type = MSG_CONFIGURE, .config = *common};
    message.config.probe_token = discovery->tokens.count ? discovery->tokens.items[agent] : NULL;
    message.config.holds_master = agent == 0;

    agent_send(discovery->agents, agent, &message);
}

void discovery_note_facts(struct discovery *discovery, size_t agent, struct host_facts *facts)
{
    /* The network proof and the plan point into the first report. */
    if (discovery->facts[agent].program)
        return;
    discovery->facts[agent] = *facts;
    *facts = (struct host_facts){0};
}

static void send_probe(void *context, size_t from, uint32_t id, size_t to, const char *address)
{
    struct discovery *discovery = context;
    struct probe probe = {id, str_copy(address), discovery->facts[to].port,
                          discovery->tokens.items[to]};
    agent_send(discovery->agents, from, &(struct message){.type = MSG_PROBE, .probe = probe});
    free(probe.address);
}

/* A rank that starts before another host's agent has closed its port would connect to that agent,
 * in place of the rank that is to listen there. */
static void close_ports(struct discovery *discovery)
{
    discovery->open_ports = discovery->tokens.count;
    for (size_t agent = 0; agent < discovery->open_ports; agent++)
        discovery->is_closing_port[agent] = true;
    agent_group_broadcast(discovery->agents, &(struct message){.type = MSG_STOP_LISTENING});
}

static int judge(struct discovery *discovery, struct error *err)
{
    int result = network_proof_result(discovery->proof, &discovery->network, err);
    if (result != 0) {
        network_proof_destroy(discovery->proof);
        discovery->proof = NULL;
    }
    if (result > 0 && discovery->tokens.count)
        close_ports(discovery);
    return discovery->open_ports ? 0 : result;
}

int discovery_begin_proof(struct discovery *discovery, struct error *err)
{
    if (machines_reconcile(discovery->job, discovery->hosts, discovery->facts, err) < 0)
        return -1;
    discovery->proof = network_proof_create(discovery->job, discovery->hosts, discovery->facts,
                                            send_probe, discovery);
    return judge(discovery, err);
}

int discovery_note_probe(struct discovery *discovery, size_t agent, const struct probed *probed,
                         struct error *err)
{
    if (!discovery->proof)
        return 0;
    network_proof_note(discovery->proof, agent, probed->id, probed->source, probed->problem);
    return judge(discovery, err);
}

int discovery_note_closed_port(struct discovery *discovery, size_t agent)
{
    if (!discovery->is_closing_port[agent])
        return 0;
    discovery->is_closing_port[agent] = false;
    return --discovery->open_ports == 0;
}
