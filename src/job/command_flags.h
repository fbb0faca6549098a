/* The options that belong to one command, and say nothing about the job. */
#pragma once

#include "base/duration.h"
#include "base/strv.h"

/* How a figure is made of a log. */
struct measuring {
    char *metric;
    char *unit;
    char *reader;
    char *skip;
    char *scope;
    char *method;
    char *batch;
    bool lower_is_better;
    bool keep_partial;
};

struct trust_flags {
    bool yes;
    bool undo;
};

struct sync_flags {
    bool deletes;
    bool dry_run; /* prune has it too */
    bool pull;
    char *into;
};

struct check_flags {
    struct strv paths;
    bool deep;
};

struct bench_flags {
    struct strv varied;
    struct strv cases;
    uint32_t repeat;
    millis pause;
    bool fresh;
};

struct report_flags {
    struct measuring measuring;
    char *format;
    struct strv outputs;
    char *baseline;
    char *max_slowdown;
};

/* For ps, logs and prune. */
struct runs_flags {
    bool all;
    bool stacks;
    bool follow;
    char *log_ranks;
    uint32_t tail;
    millis older_than;
};

struct command_flags {
    struct trust_flags trust;
    struct sync_flags sync;
    struct check_flags check;
    struct bench_flags bench;
    struct report_flags report;
    struct runs_flags runs;
    bool help;
};

/* Fills in the defaults. */
void command_flags_init(struct command_flags *flags);
void command_flags_free(struct command_flags *flags);
