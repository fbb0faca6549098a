/* A host's facts on the link. */
#pragma once

#include "link/wire.h"
#include "plan/facts.h"

/* When read, facts that planning could not safely use break the message. */
void wire_facts(struct wire *wire, struct host_facts *facts);
