/* How a bare login becomes an agent, over one ssh connection or the streams of one srun.
 *
 * The remote command is one line that every login shell reads alike. It runs the cached agent, or
 * else says it is ready and reads a script for /bin/sh, which finds or receives this binary. Lines
 * that are not ours come from start-up files and are skipped. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

struct bootstrap {
    char *remote_command;
    struct buffer script;
    struct buffer binary; /* empty with --agent-path */
};

int bootstrap_prepare(struct bootstrap *bootstrap, const char *agent_path, struct error *err);
void bootstrap_free(struct bootstrap *bootstrap);

/* What "rankrun agent --announce" prints before it speaks in frames. */
extern const char bootstrap_announcement[];

/* The command of each task of srun. The command reads the ticket and then the script, a line each,
 * without asking first. */
extern const char bootstrap_task_command[];
/* What an agent prints, before the places that it tried, if it cannot reach the controller. */
extern const char bootstrap_unlinked[];

enum bootstrap_step {
    BOOTSTRAP_NOISE,
    BOOTSTRAP_WANTS_SCRIPT,
    BOOTSTRAP_WANTS_BINARY,
    BOOTSTRAP_AGENT_FOLLOWS, /* the next byte is the agent's */
    BOOTSTRAP_FAILED,        /* the error says why */
};

enum bootstrap_step bootstrap_read_line(const char *line, struct error *err);
