/* How large each of a run's logs may grow. No I/O, and any thread may ask.
 *
 * Together the logs keep within --log-limit, and within a quarter of the room that their disk would
 * have without them. The rest of that room is for the job's checkpoints. Each log is sure of a
 * small part, so that a quiet rank's traceback finds room beside a rank that prints without end. */
#pragma once

#include "base/duration.h"

#include <stddef.h>
#include <sys/types.h>

/* Why a log may not grow. They are negative, so that they can stand where an errno does. */
enum { LOG_AT_LIMIT = -1, LOG_AT_DISK_SHARE = -2 };

struct log_budget;

/* One log's part. Zeroed, but for the first two fields. */
struct log_share {
    dev_t device;
    bool is_minor;      /* it is not among the logs that are expected, and is sure of far less */
    uint64_t size;      /* that the log may have */
    uint64_t sure_size; /* 0 until its first claim */
    unsigned quota_hits;
};

/* With a limit of 0, only the disks count. */
struct log_budget *log_budget_create(uint64_t limit);
/* The budget lasts until its maker and each holder have released it. */
struct log_budget *log_budget_hold(struct log_budget *budget);
void log_budget_release(struct log_budget *budget);
void log_budget_expect(struct log_budget *budget, size_t more_logs);

bool log_budget_needs_measuring(struct log_budget *budget, dev_t device, millis now);
void log_budget_note_room(struct log_budget *budget, dev_t device, uint64_t free_bytes, millis now);
/* A quota cannot be measured beforehand, so the logs then give back all but their quarter. */
void log_budget_note_quota(struct log_budget *budget, dev_t device, millis now);

/* Enlarges the share towards `wanted`, or shrinks it after a quota was hit. Returns 0 if the share
 * is as large as wanted, or else why not. */
int log_budget_claim(struct log_budget *budget, struct log_share *share, uint64_t wanted);
/* For what was claimed and could not be written. */
void log_budget_give_back(struct log_budget *budget, struct log_share *share, uint64_t size_kept);
