#include "plan/health.h"

#include "base/json.h"
#include "base/text.h"
#include "plan/assignment.h"

#include <stdlib.h>

/* The driver's own use of a GPU's memory varies by less. */
enum { MEMORY_SLACK_MB = 512 };

static json_t *parse(const char *state)
{
    return json_loads(state ? state : "", 0, NULL);
}

/* A GPU that has fallen off the bus no longer tells its UUID. */
static bool is_same_gpu(const json_t *gpu, const char *uuid, json_int_t number)
{
    const char *own = json_text_at(gpu, "uuid");
    return *own && uuid && *uuid ? text_equal(own, uuid) : json_integer_at(gpu, "number") == number;
}

static const json_t *find_earlier(const json_t *gpu, const json_t *first)
{
    const json_t *gpus = json_object_get(first, "gpus");
    for (size_t i = 0; i < json_array_size(gpus); i++)
        if (is_same_gpu(json_array_get(gpus, i), json_text_at(gpu, "uuid"),
                        json_integer_at(gpu, "number")))
            return json_array_get(gpus, i);
    return NULL;
}

/* No process of the last attempt is left. So if a process uses the GPU now, the memory is somebody
 * else's. */
static json_int_t count_unfreed_mb(const json_t *gpu, const json_t *earlier)
{
    json_int_t more = json_integer_at(gpu, "used_mb") - json_integer_at(earlier, "used_mb");
    bool is_known =
        json_object_get(earlier, "used_mb") && !json_is_true(json_object_get(gpu, "is_in_use"));
    return is_known && more > MEMORY_SLACK_MB ? more : 0;
}

bool health_awaits_memory(const char *state, const char *first)
{
    json_t *now = parse(state);
    json_t *before = parse(first);
    const json_t *gpus = json_object_get(now, "gpus");
    bool awaits = false;
    for (size_t i = 0; i < json_array_size(gpus); i++)
        awaits = awaits || count_unfreed_mb(json_array_get(gpus, i),
                                            find_earlier(json_array_get(gpus, i), before));
    json_decref(now);
    json_decref(before);
    return awaits;
}

/* The actions are those of nvmlDeviceGpuRecoveryAction_t. The caller frees it. */
static char *find_gpu_fault(const json_t *gpu, const json_t *earlier)
{
    static const char *const actions[] = {NULL, "to be reset", "the host to be rebooted",
                                          "its peer-to-peer traffic to be drained",
                                          "to be drained and reset"};
    size_t action = (size_t)json_integer_at(gpu, "recovery_action");
    size_t errors = (size_t)json_integer_at(gpu, "uncorrected_errors");
    if (json_is_true(json_object_get(gpu, "is_lost")))
        return str_copy("has fallen off the bus");
    if (action)
        return str_format("needs %s, as its driver says",
                          action < COUNT_OF(actions) ? actions[action] : "to be recovered");
    if (errors)
        return str_format("has had %zu uncorrected ECC error%s since its last reset", errors,
                          text_plural(errors));
    json_int_t unfreed = count_unfreed_mb(gpu, earlier);
    return unfreed ? str_format("has not freed %s of an earlier attempt",
                                text_size((uint64_t)unfreed * 1000 * 1000).text)
                   : NULL;
}

static bool is_among(const json_t *gpu, struct job_devices devices)
{
    for (size_t i = 0; devices.kind == DEVICE_CUDA && i < devices.count; i++) {
        const struct device *device = devices.items[i].device;
        if (device ? is_same_gpu(gpu, device->uuid, device->number)
                   : text_equal(json_text_at(gpu, "uuid"), devices.items[i].id))
            return true;
    }
    return false;
}

/* Where the program chooses its own devices, only a fault that has arisen during the run counts. */
static void judge_gpu(const struct job *job, struct job_devices used, const json_t *gpu,
                      const json_t *first, struct health_verdict *verdict)
{
    const json_t *earlier = find_earlier(gpu, first);
    char *fault = find_gpu_fault(gpu, earlier);
    char *old_fault = earlier ? find_gpu_fault(earlier, NULL) : NULL;
    bool is_programs_choice = job->accelerator == ACCELERATOR_NONE;
    bool counts = is_programs_choice ? earlier && !old_fault : is_among(gpu, used);
    char **text = counts ? &verdict->fault : &verdict->warning;
    if (fault && !*text && (counts || (is_programs_choice && !first)))
        *text = str_format("GPU %lld %s", (long long)json_integer_at(gpu, "number"), fault);
    free(old_fault);
    free(fault);
}

/* Many hosts have ports without a cable, so only one that was up counts. */
static char *find_port_fault(const json_t *state, json_t *first)
{
    const char *name = NULL;
    const json_t *was_active = NULL;
    json_object_foreach(json_object_get(first, "ports"), name, was_active)
    {
        if (json_is_true(was_active) &&
            json_is_false(json_object_get(json_object_get(state, "ports"), name)))
            return str_format("the InfiniBand port %s has gone down during this run", name);
    }
    return NULL;
}

struct health_verdict health_judge(const struct job *job, const struct host_facts *facts,
                                   const char *first, size_t ranks)
{
    if (!facts->health)
        return (struct health_verdict){0};
    json_t *now = parse(facts->health);
    json_t *before = parse(first);
    struct job_devices devices;
    struct error ignored; /* the plan reports the same error later */
    if (devices_list(job, facts, &devices, &ignored) == 0 && ranks)
        devices_assign(job, &facts->hardware, (uint32_t)ranks, &devices, &ignored);
    struct job_devices used = devices;
    used.count = ranks ? min_size(ranks * devices_per_rank(job), devices.count) : devices.count;
    struct health_verdict verdict = {.fault = find_port_fault(now, before)};
    const json_t *gpus = json_object_get(now, "gpus");
    for (size_t i = 0; i < json_array_size(gpus); i++)
        judge_gpu(job, used, json_array_get(gpus, i), before, &verdict);
    devices_free(&devices);
    json_decref(now);
    json_decref(before);
    return verdict;
}
