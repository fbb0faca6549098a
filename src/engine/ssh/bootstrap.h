/* How a bare login becomes an agent, over one ssh connection.
 *
 * The remote command is a fixed line that every login shell reads alike. It says it is ready,
 * then reads a script for /bin/sh, which finds or receives this binary and executes it. Lines
 * that are not ours come from start-up files and are skipped. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

extern const char bootstrap_remote_command[];

struct bootstrap {
    struct buffer script;
    struct buffer binary; /* empty with --agent-path */
};

int bootstrap_prepare(struct bootstrap *bootstrap, const char *agent_path, struct error *err);
void bootstrap_free(struct bootstrap *bootstrap);

enum bootstrap_step {
    BOOTSTRAP_NOISE,
    BOOTSTRAP_WANTS_SCRIPT,
    BOOTSTRAP_WANTS_BINARY,
    BOOTSTRAP_AGENT_FOLLOWS, /* the next byte is the agent's */
    BOOTSTRAP_FAILED,        /* the error says why */
};

enum bootstrap_step bootstrap_read_line(const char *line, struct error *err);
