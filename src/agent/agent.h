/* The agent: rankrun on a host, as the parent of ranks. Its link is its standard streams. */
#pragma once

/* Returns the exit status. */
int agent_run(void);
