/* What a report is about: cases, each with its runs. */
#pragma once

#include "bench/logs/metric.h"
#include "bench/stored.h"

struct measured_run {
    char *path;
    struct metric metric;
    char *lagging_host; /* or NULL */
    bool has_restarted; /* so its logs hold more than one warm-up */
};

struct comparison {
    double ratio; /* above 1 is faster; NAN if there is none */
    struct interval interval;
};

struct report_data_case {
    char *name;
    struct strv params; /* NAME=VALUE */
    char *family;       /* cases that differ only in size have the same */
    char *family_name;
    struct extent extent; /* zeros where unknown */
    struct measured_run *runs;
    size_t run_count;
    size_t pending;  /* the runs that a sweep has still to make */
    bool is_resumed; /* its sweep was not made in one go */

    /* Worked out from those: */
    const struct metric *typical; /* the first sound one, or NULL */
    struct summary summary;
    const struct report_data_case *base;
    struct comparison speedup;
    double efficiency;
    struct strv flags;
    double baseline_median;
    struct comparison change;
    bool is_slower;
};

struct report_data {
    const char *lone_run; /* its directory, if the report is of one run alone; borrowed */
    struct report_data_case *cases;
    size_t count;
    json_t *sweeps; /* their records, or NULL */
    bool has_baseline;
    struct strv slowdowns; /* against the baseline, in words */
};

/* Takes over the texts. The case moves when another is added. */
struct report_data_case *report_data_add_case(struct report_data *data, char *name, char *family,
                                              char *family_name);
/* Takes over the figure. */
struct measured_run *report_data_add_run(struct report_data_case *owner, const char *path,
                                         struct metric metric);
void report_data_free(struct report_data *data);

bool report_data_is_resumed(const struct report_data *data);

/* What scaling is measured in: devices, or else ranks, or else nodes. 0 if it is unknown. */
uint32_t report_data_size(struct extent extent);
const char *report_data_size_noun(struct extent extent);
