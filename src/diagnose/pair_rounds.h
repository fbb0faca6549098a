/* The reasoning of the deep check: which hosts are paired in each of its two rounds, and which host
 * the results point to. No I/O.
 *
 * Every pair of a round works at once, so two rounds serve any number of hosts. A pair is as slow
 * as its worse host. So a host is named only if it is slow with two partners, the second of which
 * is among the fastest. */
#pragma once

#include "base/numbers.h"

#include <stdbool.h>
#include <stddef.h>

struct tested_host {
    bool takes_part;
    char *model;          /* only hosts of one model are compared for their products */
    char *error;          /* of the host alone, or NULL */
    double product_rate;  /* in operations a second; 0 before any */
    char *slowest_device; /* in its latest product, or NULL */
    double reduce_rate;   /* of its best pair, in bytes a second; 0 before any has worked */
    char *reduce_error;   /* of its latest pair that has failed, or NULL */
    struct numbers partners;
};

/* Adds two hosts for each pair of the next round, and notes them as partners. With an odd number,
 * one host is in two pairs. */
void pair_rounds_choose(struct tested_host *hosts, size_t count, struct numbers *pairs);
/* After the two rounds, pairs each host whose link seems slow with one of the fastest hosts. Other
 * traffic may have slowed both of that host's all-reduces. */
void pair_rounds_choose_retests(struct tested_host *hosts, size_t count, struct numbers *pairs);

struct host_verdict {
    enum { HOST_SOUND, HOST_SLOW, HOST_BROKEN } kind;
    char *evidence; /* NULL for a sound host */
};

struct pair_verdicts {
    struct host_verdict *hosts;
    size_t count;
    double usual_product_rate; /* 0 if none was measured, like the next */
    double usual_reduce_rate;
    const char *common_error; /* that no one host is to blame for; borrowed, or NULL */
};

struct pair_verdicts pair_rounds_judge(const struct tested_host *hosts, size_t count);
void pair_verdicts_free(struct pair_verdicts *verdicts);
void tested_host_free(struct tested_host *host);
