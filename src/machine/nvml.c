#include "machine/nvml.h"

#include <dlfcn.h>
#include <string.h>

/* nvmlPciInfo_t, as version 3 of its call fills it. */
struct nvml_pci {
    char legacy_bus_id[16];
    unsigned domain;
    unsigned bus;
    unsigned device;
    unsigned device_ids[2];
    char bus_id[32];
};

/* nvmlFieldValue_t, for a field that is an unsigned int. */
struct nvml_field {
    unsigned id;
    unsigned scope;
    long long times[2];
    unsigned type;
    unsigned result;
    unsigned value;
    unsigned rest_of_value;
};

/* nvmlMemory_t */
struct nvml_memory {
    unsigned long long total;
    unsigned long long free;
    unsigned long long used;
};

/* Each returns 0 on success. */
struct nvml {
    int (*start)(void);
    int (*count)(unsigned *count);
    int (*handle)(unsigned index, void **gpu);
    int (*pci)(void *gpu, struct nvml_pci *pci);
    int (*uuid)(void *gpu, char *text, unsigned size);
    int (*stop)(void);
    int (*handle_by_uuid)(const char *uuid, void **gpu);
    int (*clock)(void *gpu, int kind, unsigned *megahertz);
    int (*highest_clock)(void *gpu, int kind, unsigned *megahertz);
    int (*throttle_reasons)(void *gpu, unsigned long long *reasons);
    int (*fields)(void *gpu, int count, struct nvml_field *fields);
    int (*ecc_errors)(void *gpu, int kind, int counter, unsigned long long *count);
    int (*memory)(void *gpu, struct nvml_memory *memory);
    int (*processes)(void *gpu, unsigned *count, void *list);
    void *library;
};

/* ISO C has no conversion from dlsym's result to a function pointer. */
static bool load(void *library, const char *name, void *function_pointer)
{
    void *symbol = dlsym(library, name);
    memcpy(function_pointer, &symbol, sizeof symbol);
    return symbol != NULL;
}

static void list_gpus(const struct nvml *nvml, struct found_devices *found_devices)
{
    unsigned count = 0;
    nvml->count(&count);
    /* The count includes GPUs that we may not open, to which CUDA gives no number. */
    uint32_t number = 0;
    for (unsigned index = 0; index < count; index++) {
        void *gpu = NULL;
        struct nvml_pci pci = {0};
        char uuid[96] = "";
        if (nvml->handle(index, &gpu) != 0)
            continue;
        nvml->pci(gpu, &pci);
        nvml->uuid(gpu, uuid, sizeof uuid);
        uint64_t address = (uint64_t)pci.domain << 16 | pci.bus << 8 | pci.device << 3;
        found_devices_add(found_devices,
                          (struct found_device){DEVICE_CUDA, address, number++, UNNUMBERED,
                                                *uuid ? str_copy(uuid) : NULL});
    }
}

/* The library is never unloaded, as it may have started threads. */
static bool start(struct nvml *nvml)
{
    nvml->library = dlopen("libnvidia-ml.so.1", RTLD_LAZY | RTLD_LOCAL);
    return nvml->library && load(nvml->library, "nvmlInit_v2", &nvml->start) &&
           load(nvml->library, "nvmlShutdown", &nvml->stop) && nvml->start() == 0;
}

void nvml_list_gpus(struct found_devices *found_devices)
{
    struct nvml nvml = {0};
    if (!start(&nvml))
        return;
    if (load(nvml.library, "nvmlDeviceGetCount_v2", &nvml.count) &&
        load(nvml.library, "nvmlDeviceGetHandleByIndex_v2", &nvml.handle) &&
        load(nvml.library, "nvmlDeviceGetPciInfo_v3", &nvml.pci) &&
        load(nvml.library, "nvmlDeviceGetUUID", &nvml.uuid))
        list_gpus(&nvml, found_devices);
    nvml.stop();
}

/* With no room for the list, the call succeeds only if the list is empty. */
static bool may_have_processes(struct nvml *nvml, void *gpu, const char *call)
{
    return load(nvml->library, call, &nvml->processes) &&
           nvml->processes(gpu, &(unsigned){0}, NULL) != 0;
}

/* Drivers before 570 know no recovery action, and GPUs without ECC count no errors. */
static void add_health(struct nvml *nvml, void *gpu, json_t *health)
{
    enum { RECOVERY_ACTION = 230, UNCORRECTED = 1, SINCE_RESET = 0, MEGABYTE = 1000 * 1000 };
    char uuid[96] = "";
    struct nvml_field action = {.id = RECOVERY_ACTION};
    unsigned long long errors = 0;
    struct nvml_memory memory = {0};
    if (nvml->uuid(gpu, uuid, sizeof uuid) == 0)
        json_object_set_new(health, "uuid", json_string(uuid));
    if (load(nvml->library, "nvmlDeviceGetFieldValues", &nvml->fields) &&
        nvml->fields(gpu, 1, &action) == 0 && action.result == 0)
        json_object_set_new(health, "recovery_action", json_integer(action.value));
    if (load(nvml->library, "nvmlDeviceGetTotalEccErrors", &nvml->ecc_errors) &&
        nvml->ecc_errors(gpu, UNCORRECTED, SINCE_RESET, &errors) == 0)
        json_object_set_new(health, "uncorrected_errors", json_integer((json_int_t)errors));
    if (load(nvml->library, "nvmlDeviceGetMemoryInfo", &nvml->memory) &&
        nvml->memory(gpu, &memory) == 0)
        json_object_set_new(health, "used_mb", json_integer((json_int_t)(memory.used / MEGABYTE)));
    json_object_set_new(
        health, "is_in_use",
        json_boolean(may_have_processes(nvml, gpu, "nvmlDeviceGetComputeRunningProcesses") ||
                     may_have_processes(nvml, gpu, "nvmlDeviceGetGraphicsRunningProcesses")));
}

void nvml_read_health(json_t *gpus)
{
    enum { GPU_IS_LOST = 15 };
    struct nvml nvml = {0};
    unsigned count = 0;
    if (!start(&nvml))
        return;
    if (load(nvml.library, "nvmlDeviceGetCount_v2", &nvml.count) &&
        load(nvml.library, "nvmlDeviceGetHandleByIndex_v2", &nvml.handle) &&
        load(nvml.library, "nvmlDeviceGetUUID", &nvml.uuid))
        nvml.count(&count);
    for (unsigned index = 0; index < count; index++) {
        void *gpu = NULL;
        int result = nvml.handle(index, &gpu);
        if (result != 0 && result != GPU_IS_LOST)
            continue;
        json_t *health = json_pack("{s:i, s:b}", "number", (int)json_array_size(gpus), "is_lost",
                                   result == GPU_IS_LOST);
        if (result == 0)
            add_health(&nvml, gpu, health);
        json_array_append_new(gpus, health);
    }
    nvml.stop();
}

/* The bits are those of nvmlClocksThrottleReason. A busy GPU is often at its power limit, which
 * counts only if it has cost much of the clock. */
static const char *name_slowdown(unsigned long long reasons, unsigned clock, unsigned highest)
{
    enum { SET_CLOCK = 0x2, POWER_LIMIT = 0x4, HARDWARE = 0x8, HEAT = 0x20 | 0x40, BRAKE = 0x80 };
    if (reasons & HEAT)
        return "its temperature";
    if (reasons & (BRAKE | HARDWARE))
        return "its power supply or another fault of the hardware";
    if (clock * 3 >= highest * 2 || !(reasons & (SET_CLOCK | POWER_LIMIT)))
        return NULL;
    return reasons & POWER_LIMIT ? "its power limit" : "a clock that someone has set";
}

void nvml_describe_slowdown(const char *uuid, struct buffer *out)
{
    enum { CLOCK_OF_MULTIPROCESSORS = 1 };
    struct nvml nvml = {0};
    void *gpu = NULL;
    unsigned long long reasons = 0;
    unsigned clock = 0;
    unsigned highest = 0;
    if (!start(&nvml))
        return;
    if (load(nvml.library, "nvmlDeviceGetHandleByUUID", &nvml.handle_by_uuid) &&
        load(nvml.library, "nvmlDeviceGetCurrentClocksThrottleReasons", &nvml.throttle_reasons) &&
        load(nvml.library, "nvmlDeviceGetClockInfo", &nvml.clock) &&
        load(nvml.library, "nvmlDeviceGetMaxClockInfo", &nvml.highest_clock) &&
        nvml.handle_by_uuid(uuid, &gpu) == 0 && nvml.throttle_reasons(gpu, &reasons) == 0 &&
        nvml.clock(gpu, CLOCK_OF_MULTIPROCESSORS, &clock) == 0 &&
        nvml.highest_clock(gpu, CLOCK_OF_MULTIPROCESSORS, &highest) == 0 &&
        name_slowdown(reasons, clock, highest))
        buffer_printf(out, "to %u of %u MHz, by %s", clock, highest,
                      name_slowdown(reasons, clock, highest));
    nvml.stop();
}
