/* The keeper is the agent's parent. It exists to outlive a killed agent: the ranks' descendants
 * then fall to it, and it kills them. */
#pragma once

/* Forks. Returns 0 in the child, which is to be the agent, or -1 with errno set. The parent
 * becomes the keeper and never returns. */
int keeper_split(void);
