/* A host's facts on the link. */
#pragma once

#include "link/wire.h"
#include "plan/facts.h"

/* In reading, marks the wire as broken if planning could not safely use the facts. */
void wire_facts(struct wire *wire, struct host_facts *facts);
