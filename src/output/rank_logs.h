/* Writes each rank's bytes to its log file. */
#pragma once

#include "link/message.h"
#include "output/log_store.h"

struct rank_logs;

/* With no directory, only the times are kept. */
struct rank_logs *rank_logs_create(struct log_store *store, struct role_place place);
void rank_logs_destroy(struct rank_logs *logs);

void rank_logs_write(struct rank_logs *logs, const struct output *output);
bool rank_logs_have_room(struct rank_logs *logs);
/* By the monotonic clock; 0 if the rank has written nothing. */
millis rank_logs_last_written(const struct rank_logs *logs, size_t rank);
/* Borrowed; NULL without a directory. */
const char *rank_logs_path(const struct rank_logs *logs, size_t rank);
