/* Tells this machine from every other, whatever name it was reached by. */
#pragma once

/* Containers on one kernel get different ids. Returns NULL if /proc lacks the facts. The caller
 * frees the id. */
char *machine_id_read(void);
