/* Every chore by its name, on the host that does it. */
#pragma once

/* "rankrun agent --chore NAME". Returns the exit status. */
int chore_run(const char *name, char **words);
