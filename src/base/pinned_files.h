/* Saved contents of files that the user has named, which file_read_named returns in place of the
 * files. While a job waits in a queue, its files may change. They may also exist only on the
 * submitting machine. */
#pragma once

#include "base/strv.h"

/* From now on, file_read_named pins each file that it reads. */
void pinned_files_begin(void);
/* Does nothing before pinned_files_begin. */
void pinned_files_add(const char *path, const char *text);
/* NULL unless the path is pinned. */
const char *pinned_files_find(const char *path);
/* Each path, followed by its text. */
const struct strv *pinned_files_list(void);
