/* Describes files and directories briefly, so that hosts' copies can be compared. */
#pragma once

#include "prepare/remote_ops.h"

/* Takes the caller's home, and then paths. Answers `sources`, which describes the scripts in the
 * current directory. For each path it answers `place`, the path on this host, and `contents`, which
 * is empty if measuring took too long. */
remote_op_fn contents_remote_op;
