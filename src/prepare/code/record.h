/* Keeps a listing of a run's code in a file, to tell later what has changed. */
#pragma once

#include "base/error.h"
#include "base/strv.h"

/* Takes the file's path, and then the words of listing_remote_op. It replaces the file, and answers
 * with one text that names the changed files, if there are any. */
int code_record_remote_op(char **words, struct strv *answer, struct error *err);
/* Returns the same text for the code as it is now, or NULL if nothing has changed. The directory
 * `snapshot` need not exist. The caller frees the text. */
char *code_record_find_changes(const char *path, const char *snapshot);
