/* Learns what planning needs: briefs each agent, keeps its facts, and has the network probed. */
#pragma once

#include "control/fleet.h"
#include "plan/network.h"

struct survey {
    const struct job *job;
    const struct hosts *hosts;
    struct fleet *fleet;
    struct host_facts *facts;
    struct strv tokens;    /* what each host answers probes with */
    struct prover *prover; /* while the network is being proved */
    struct network network;
};

void survey_init(struct survey *survey, const struct job *job, const struct hosts *hosts,
                 struct fleet *fleet);
void survey_free(struct survey *survey);

/* Adds to `common` what the survey needs. */
void survey_brief(struct survey *survey, size_t agent, const struct briefing *common);
/* Takes over the facts. */
void survey_note_facts(struct survey *survey, size_t agent, struct host_facts *facts);

/* These two return 1 once `network` is filled in, -1 if no network serves, and else 0. */
int survey_begin_proof(struct survey *survey, struct error *err);
int survey_note_probe(struct survey *survey, size_t agent, const struct probed *probed,
                      struct error *err);
