/* The payloads of the messages by which running ranks are watched. */
#pragma once

#include "link/wire.h"
#include "metrics/progress.h"

struct matched {
    uint32_t rank;
    uint32_t pattern; /* its place among those of --fail-on */
    char *line;
};

struct sample_request {
    uint32_t round; /* of arrivals */
    /* For each rank. 0 asks for no arrivals, and leaves the profiles as they are. */
    uint32_t most_arrivals;
    struct numbers profiled; /* ranks whose profiles are to run */
    struct strv devices;     /* the UUID of each profiled rank's GPU, or "" */
};

/* Of a living rank, since the last sample. */
struct rank_usage {
    uint32_t rank;
    uint32_t state; /* of its main process, as /proc has it */
    uint32_t cpu_percent;
    uint32_t memory_mb; /* of all its processes */
    uint32_t peak_mb;   /* of its largest */
};

enum memory_limit { MEMORY_LIMIT_HOST, MEMORY_LIMIT_CGROUP, MEMORY_LIMIT_ADDRESSES };

struct memory_growth {
    double bytes_per_second; /* 0 unless a limit is in sight */
    millis time_left;
    uint32_t rank; /* NO_RANK unless one accounts for most of it */
    uint32_t limit;
};

struct sampled {
    micros heard; /* when the request came, by the agent's monotonic clock */
    micros answered;
    struct rank_usage *usages;
    size_t count;
    struct memory_growth growth;
    bool ranks_end_at_once; /* no rank has a handler for SIGTERM */
};

/* When a rank has entered its latest collectives in one process group. */
struct arrivals {
    uint32_t round;
    uint32_t rank;
    uint64_t group;           /* a digest, which is the same on all members */
    uint32_t first;           /* the number of the first collective; the others follow on */
    micros now;               /* by the agent's monotonic clock */
    struct numbers ages;      /* in microseconds before `now` */
    struct numbers durations; /* in microseconds on the GPU, if PyTorch times its collectives */
    uint32_t cost;            /* the microseconds that reading these figures took */
};

/* How a rank's main thread has spent its time. Zeroed unless it is being profiled. */
struct profile {
    uint32_t span_ms;
    uint32_t core_wait_ms;
    uint32_t throttled_ms;
    uint32_t collecting_ms; /* in garbage collection */
    uint32_t samples;
    uint32_t loader_samples;
    uint32_t io_samples;
    struct strv places; /* the lines of the user's own code with the most samples */
    struct numbers place_samples;
    char *slowed_device; /* words that follow "its GPU is slowed"; or NULL */
};

struct arrivals_answer {
    struct arrivals arrivals;
    struct profile profile;
};

enum debugger_state { DEBUGGER_STOPPED, DEBUGGER_PROMPTING, DEBUGGER_RESUMED };

struct debugger_news {
    uint32_t rank;
    uint32_t state;
    char *place; /* where it has stopped, or "" */
};

struct debugger_input {
    uint32_t rank;
    struct bytes line; /* none means end of file */
};

void wire_rank_progress(struct wire *wire, struct rank_progress *metrics);
void wire_matched(struct wire *wire, struct matched *matched);
void wire_sample_request(struct wire *wire, struct sample_request *request);
void wire_sampled(struct wire *wire, struct sampled *sampled);
void wire_arrivals_answer(struct wire *wire, struct arrivals_answer *answer);
void wire_debugger_news(struct wire *wire, struct debugger_news *news);
void wire_debugger_input(struct wire *wire, struct debugger_input *input);

void arrivals_free(struct arrivals *arrivals);
struct profile profile_copy(const struct profile *profile);
void profile_free(struct profile *profile);
