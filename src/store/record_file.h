/* Puts run.json on disk. A reserve file holds room for the last record, so that a full disk cannot
 * make a finished run look dead. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

/* Creates the reserve file, with room for a small record. */
int record_file_reserve(const char *directory, struct error *err);
/* These two return -1 with errno set. record_file_store_last also removes the reserve file. */
int record_file_store(const char *directory, struct buffer *text);
int record_file_store_last(const char *directory, struct buffer *text);
