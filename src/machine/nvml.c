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
