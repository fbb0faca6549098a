/* Answers MSG_SAMPLE: what each rank uses, whether memory is running out, and when the ranks have
 * entered their collectives. */
#pragma once

#include "agent/ranks/ranks.h"

struct sampler;

struct sampler *sampler_create(struct channel *channel, struct ranks *ranks);
void sampler_destroy(struct sampler *sampler);
void sampler_answer(struct sampler *sampler, const struct sample_request *request);
