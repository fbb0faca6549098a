/* horovodrun's --config-file. */
#pragma once

#include "base/buffer.h"
#include "cli/foreign/dialect.h"

/* Adds the file's settings, where the command line has not given them. */
int horovod_config_parse(const char *path, const struct buffer *text,
                         struct translation *translation);
