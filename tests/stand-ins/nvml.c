/* Stands in for NVIDIA's library, with COUNT GPUs. A GPU is sound unless the directory that
 * NVML_STATE names has a file such as "HOST-0-ecc", which holds a number. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* A real caller finds these functions by name, and has no header. */
#pragma GCC diagnostic ignored "-Wmissing-prototypes"
#ifndef COUNT
#define COUNT 1
#endif

enum { SUCCESS, NOT_SUPPORTED = 3, INSUFFICIENT_SIZE = 7, GPU_IS_LOST = 15, RECOVERY_ACTION = 230 };

struct field {
    unsigned id, scope;
    long long times[2];
    unsigned type, result;
    unsigned long long value;
};

static unsigned long long read_state(long gpu, const char *name)
{
    char host[256] = "";
    char path[4096];
    char text[32] = "";
    const char *directory = getenv("NVML_STATE");
    gethostname(host, sizeof host);
    snprintf(path, sizeof path, "%s/%s-%ld-%s", directory ? directory : "/", host, gpu, name);
    FILE *file = fopen(path, "r");
    if (!file)
        return 0;
    unsigned long long number = fgets(text, sizeof text, file) ? strtoull(text, NULL, 10) : 0;
    fclose(file);
    return number;
}

int nvmlInit_v2(void)
{
    return SUCCESS;
}

int nvmlShutdown(void)
{
    return SUCCESS;
}

int nvmlDeviceGetCount_v2(unsigned *count)
{
    *count = COUNT;
    return SUCCESS;
}

int nvmlDeviceGetHandleByIndex_v2(unsigned index, long *gpu)
{
    *gpu = index;
    return read_state(*gpu, "lost") ? GPU_IS_LOST : SUCCESS;
}

int nvmlDeviceGetPciInfo_v3(long gpu, void *pci)
{
    (void)gpu;
    (void)pci;
    return NOT_SUPPORTED;
}

int nvmlDeviceGetUUID(long gpu, char *text, unsigned size)
{
    return snprintf(text, size, "GPU-n%ld", gpu) < 0;
}

int nvmlDeviceGetFieldValues(long gpu, int count, struct field *fields)
{
    fields->result = count == 1 && fields->id == RECOVERY_ACTION ? SUCCESS : NOT_SUPPORTED;
    fields->value = read_state(gpu, "action");
    return SUCCESS;
}

int nvmlDeviceGetTotalEccErrors(long gpu, int kind, int counter, unsigned long long *count)
{
    sleep((unsigned)read_state(gpu, "hang"));
    *count = kind == 1 && counter == 0 ? read_state(gpu, "ecc") : 99;
    return SUCCESS;
}

int nvmlDeviceGetMemoryInfo(long gpu, unsigned long long *total_free_used)
{
    total_free_used[2] = read_state(gpu, "used");
    return SUCCESS;
}

int nvmlDeviceGetComputeRunningProcesses(long gpu, unsigned *count, void *list)
{
    (void)list;
    *count = (unsigned)read_state(gpu, "processes");
    return *count ? INSUFFICIENT_SIZE : SUCCESS;
}
