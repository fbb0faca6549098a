/* Learns what planning needs: configures each agent, keeps its host's facts, and has the network
 * probed. */
#pragma once

#include "control/agent_pool.h"
#include "plan/network.h"

struct discovery {
    const struct job *job;
    const struct hosts *hosts;
    struct agent_group *agents;
    struct host_facts *facts;
    struct strv tokens;          /* what each host answers probes with */
    struct network_proof *proof; /* while the network is being proved */
    bool *is_closing_port;       /* for each agent, from the proof until its answer */
    size_t open_ports;           /* how many agents are doing so */
    struct network network;
};

void discovery_init(struct discovery *discovery, const struct job *job, const struct hosts *hosts,
                    struct agent_group *agents);
void discovery_free(struct discovery *discovery);

/* Adds to `common` what the discovery needs. */
void discovery_configure(struct discovery *discovery, size_t agent,
                         const struct host_config *common);
/* Takes over the facts. */
void discovery_note_facts(struct discovery *discovery, size_t agent, struct host_facts *facts);

/* These three return 1 once `network` is filled in and no agent listens any more, -1 if no network
 * serves, and else 0. */
int discovery_begin_proof(struct discovery *discovery, struct error *err);
int discovery_note_probe(struct discovery *discovery, size_t agent, const struct probed *probed,
                         struct error *err);
int discovery_note_closed_port(struct discovery *discovery, size_t agent);
