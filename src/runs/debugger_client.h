/* The part of attach that takes standard input to the debugger of a rank. */
#pragma once

#include "runs/registry.h"

/* Zeroed, but for the first two fields. */
struct debugger_client {
    uint32_t rank; /* or NO_RANK for the one that stopped first */
    bool is_rank_given;
    const char *role; /* of the rank whose prompt has the cursor, borrowed; NULL for any role */
    struct buffer typed;
    bool has_input_ended;
    bool has_sent;
    bool was_not_stopped; /* the rank that was last asked for is in no debugger */
    bool is_done;         /* the input has ended, and the debugger has dealt with it all */
};

/* Waits for input, but no longer than `longest`, and hands over a line if the debugger wants one.
 * Returns whether the user has just pressed Enter at a terminal. */
bool debugger_client_serve(struct debugger_client *client, struct known_run *run, millis longest);
void debugger_client_free(struct debugger_client *client);
