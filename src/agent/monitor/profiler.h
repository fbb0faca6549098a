/* The part of a rank's profile that is seen from outside: by the scheduler, the cgroup and NVML. */
#pragma once

#include "base/worker.h"
#include "link/message.h"

/* Zeroed at first. The worker points to the profiler, so the profiler must not move. */
struct profiler {
    pid_t pid; /* 0 unless it runs */
    millis began;
    millis core_wait; /* these two as they were at the beginning */
    millis throttled;
    struct worker device_question;
    char *slowed_device;
};

/* Begins a profile, unless one is under way, and asks NVML about the GPU again. `uuid` may
 * be "". */
void profiler_run(struct profiler *profiler, pid_t pid, const char *uuid);
/* Adds to what the hook has found. The profile then owns what was added. */
void profiler_complete(const struct profiler *profiler, struct profile *profile);
void profiler_stop(struct profiler *profiler);
