/* Hostfiles of Open MPI, Hydra, Horovod, DeepSpeed and PBS. One grammar covers them all:
 * a host list, then key=value settings, on each line. */
#pragma once

#include "base/buffer.h"
#include "job/hosts.h"

int hostfile_read(struct hosts *hosts, const char *path, struct error *err);
/* `path` only names the text in errors. The text is overwritten. */
int hostfile_parse(struct hosts *hosts, const char *path, struct buffer *text, struct error *err);
