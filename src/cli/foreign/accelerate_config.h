/* The file that 'accelerate config' writes. */
#pragma once

#include "base/buffer.h"
#include "cli/foreign/dialect.h"

/* Offers the file's values as settings, under the keys of the flags. The setting "config-fields"
 * lists the keys that Accelerate takes to be DeepSpeed's. */
int accelerate_config_parse(const char *path, const struct buffer *text,
                            struct translation *translation);
/* Reads the --config_file, or else the user's default file if there is one. */
int accelerate_config_read(struct translation *translation);
