/* Appends to a log that keeps within its budget, by leaving out its middle.
 *
 * The file always holds the log's start, a line that says how much is left out, and the latest
 * bytes. So it is of use while the job runs, and after rankrun has been killed. Bytes that were in
 * the file before, or that another process has added, are never cut. */
#pragma once

#include "base/buffer.h"
#include "base/log_budget.h"

/* The fixed words of the gap line, which stands in for the bytes that are left out. */
#define LOG_GAP_START "[rankrun: "
#define LOG_GAP_WORDS " bytes are left out here: "
/* Just after a cut, the gap line is at most this far from the end of the file. */
enum { LOG_LONGEST_END = (4 << 20) + (64 << 10) };

struct log_file;

struct log_file *log_file_create(struct log_budget *budget);
/* For a file beside the logs, such as their index. Such a file is guaranteed far less room. */
struct log_file *log_file_create_minor(struct log_budget *budget);
void log_file_destroy(struct log_file *log);
/* `fd` is the same regular file each time, open for appending. Returns 0, or why bytes were left
 * out or still wait: an errno, LOG_AT_LIMIT or LOG_AT_DISK_SHARE. */
int log_file_write(struct log_file *log, int fd, const char *bytes, size_t length);

/* Any thread may call the rest. */

/* Bytes that a full disk has refused normally wait in memory. After this call, any write cuts the
 * log to make room for those bytes, even a write of length 0. */
void log_file_stop_waiting(struct log_file *log);
/* How many of the bytes given to log_file_write are not in the file. */
uint64_t log_file_missing(const struct log_file *log);
const char *log_file_explain(int reason);
void log_file_add_gap_line(struct buffer *out, uint64_t left_out, const char *why);
