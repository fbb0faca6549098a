#include "agent/monitor/profiler.h"

#include "agent/ranks/proc_tree.h"
#include "machine/cgroup.h"
#include "machine/nvml.h"

/* NVML may hang on a broken GPU, so it is asked on a thread. */
static void ask_device(const struct strv *words, struct buffer *result)
{
    nvml_describe_slowdown(words->items[0], result);
}

static void on_device_answered(void *context, const char *result)
{
    struct profiler *profiler = context;
    str_replace(&profiler->slowed_device, *result ? str_copy(result) : NULL);
}

void profiler_run(struct profiler *profiler, pid_t pid, const char *uuid)
{
    if (profiler->pid != pid) {
        profiler_stop(profiler);
        *profiler =
            (struct profiler){.pid = pid,
                              .began = clock_now(),
                              .core_wait = process_core_wait(pid),
                              .throttled = cgroup_throttled_time(""),
                              .device_question = {.done = on_device_answered, .context = profiler}};
    }
    if (*uuid)
        worker_start(&profiler->device_question, ask_device,
                     (char *const *)(const char *const[]){uuid, NULL});
}

void profiler_complete(const struct profiler *profiler, struct profile *profile)
{
    if (!profiler->pid)
        return;
    profile->span_ms = (uint32_t)(clock_now() - profiler->began);
    profile->core_wait_ms =
        (uint32_t)max_millis(process_core_wait(profiler->pid) - profiler->core_wait, 0);
    profile->throttled_ms =
        (uint32_t)max_millis(cgroup_throttled_time("") - profiler->throttled, 0);
    profile->slowed_device = str_copy_or_null(profiler->slowed_device);
}

void profiler_stop(struct profiler *profiler)
{
    worker_forget(&profiler->device_question);
    str_replace(&profiler->slowed_device, NULL);
    profiler->pid = 0;
}
