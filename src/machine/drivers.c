/* Reads the files of the nvidia, amdgpu and habanalabs drivers. No device is opened: that can take
 * seconds, and access() already answers for a scheduler's device cgroup. */
#include "machine/accelerators.h"
#include "machine/nvml.h"

#include "base/file.h"
#include "base/text.h"

#include <glob.h>
#include <stdlib.h>
#include <unistd.h>

enum { LARGEST_FILE = 64 << 10, MOST_KFD_NODES = 1024 };
/* A processor's built-in graphics has less memory of its own than any card that trains. */
#define LEAST_AMD_MEMORY (3ULL << 30)

/* Frees the path. The text is empty if the file cannot be read. */
static char *read_text(char *path)
{
    struct buffer text = {0};
    file_read(path, LARGEST_FILE, &text);
    free(path);
    return buffer_take(&text);
}

/* Frees the path. */
static unsigned long long read_number(char *path, unsigned long long fallback)
{
    char *text = read_text(path);
    unsigned long long number = *text ? strtoull(text, NULL, 0) : fallback;
    free(text);
    return number;
}

static bool may_open(char *owned_path)
{
    bool may = access(owned_path, R_OK | W_OK) == 0;
    free(owned_path);
    return may;
}

/* What follows `key` and blanks on the line that starts with it, or "". */
static const char *field(const char *text, const char *key)
{
    for (const char *at = text; (at = strstr(at, key)); at++)
        if (at == text || at[-1] == '\n')
            return at + strlen(key) + strspn(at + strlen(key), " \t");
    return "";
}

static unsigned long long number_field(const char *text, const char *key)
{
    return strtoull(field(text, key), NULL, 10);
}

static void list_matches(char *owned_pattern, struct strv *paths)
{
    glob_t matches = {0};
    if (glob(owned_pattern, 0, NULL, &matches) == 0)
        strv_add_array(paths, matches.gl_pathv);
    globfree(&matches);
    free(owned_pattern);
}

/* A GPU whose device file is forbidden is another job's. One whose file is missing is unusable. */
static void add_nvidia_gpus(const char *root, const struct strv *gpus,
                            struct found_devices *found_devices)
{
    for (size_t i = 0; i < gpus->count; i++) {
        char *text = read_text(path_join(gpus->items[i], "information"));
        const char *uuid = field(text, "GPU UUID:");
        /* Until a GPU is first used, its UUID is all question marks. */
        bool has_uuid = text_starts_with(uuid, "GPU-") && !text_starts_with(uuid, "GPU-?");
        char *file = str_format("%s/dev/nvidia%llu", root, number_field(text, "Device Minor:"));
        bool counts = *text && !text_starts_with(field(text, "GPU Excluded:"), "Yes");
        found_devices->unusable += counts && !path_exists(file);
        if (may_open(file) && counts)
            found_devices_add(
                found_devices,
                (struct found_device){DEVICE_CUDA, pci_address_parse(basename(gpus->items[i])),
                                      UNNUMBERED, UNNUMBERED,
                                      has_uuid ? str_slice(uuid, strcspn(uuid, " \n")) : NULL});
        free(text);
    }
}

/* After a boot, the device files are made by the first program that uses the driver. NVML is such a
 * program. In a container that was given only some GPUs, NVML lists only those. */
static void ask_nvidia(const char *root, struct found_devices *found_devices)
{
    struct strv gpus = {0};
    struct found_devices of_nvml = {0};
    list_matches(str_format("%s/proc/driver/nvidia/gpus/*", root), &gpus);
    add_nvidia_gpus(root, &gpus, found_devices);
    if (found_devices->unusable ||
        (gpus.count == 0 && (may_open(str_format("%s/dev/nvidiactl", root)) ||
                             may_open(str_format("%s/dev/dxg", root)))))
        nvml_list_gpus(&of_nvml);
    if (of_nvml.count > found_devices->count) {
        found_devices_free(found_devices);
        *found_devices = of_nvml;
    } else {
        found_devices_free(&of_nvml);
    }
    strv_free(&gpus);
}

/* ROCm's runtime counts in the order of the kernel's nodes, and rocm-smi in that of the bus. Each
 * partition of a GPU is a node, whose number the kernel puts into spare bits of the location. */
static void ask_amd(const char *root, struct found_devices *found_devices)
{
    uint32_t runtime_number = 0;
    for (int node = 0; node < MOST_KFD_NODES; node++) {
        char *path = str_format("%s/sys/class/kfd/kfd/topology/nodes/%d/properties", root, node);
        bool exists = path_exists(path);
        char *text = read_text(path);
        unsigned long long minor = number_field(text, "drm_render_minor ");
        unsigned long long id = number_field(text, "unique_id ");
        if (number_field(text, "simd_count ") &&
            may_open(str_format("%s/dev/dri/renderD%llu", root, minor)))
            found_devices_add(found_devices, (struct found_device){
                                                 DEVICE_ROCM,
                                                 number_field(text, "domain ") << 16 |
                                                     (number_field(text, "location_id ") & 0xffff),
                                                 UNNUMBERED, runtime_number++,
                                                 id ? str_format("GPU-%016llx", id) : NULL});
        free(text);
        if (!exists)
            break;
    }
}

static bool is_amd_display(const char *root, const struct found_device *found)
{
    if (found->kind != DEVICE_ROCM)
        return false;
    unsigned place = found->address & 0xffff;
    char *device =
        str_format("%s/sys/bus/pci/devices/%04x:%02x:%02x.%x", root,
                   (unsigned)(found->address >> 16), place >> 8, (place >> 3) & 0x1f, place & 7);
    bool is_display =
        read_number(path_join(device, "class"), 0) >> 16 == 0x03 &&
        read_number(path_join(device, "mem_info_vram_total"), LEAST_AMD_MEMORY) < LEAST_AMD_MEMORY;
    free(device);
    return is_display;
}

static void ask_habana(const char *root, const char *class, const char *device_prefix,
                       struct found_devices *found_devices)
{
    struct strv devices = {0};
    list_matches(str_format("%s/sys/class/%s[0-9]*", root, class), &devices);
    for (size_t i = 0; i < devices.count; i++) {
        const char *path = devices.items[i];
        uint32_t index = (uint32_t)strtoul(strpbrk(basename(path), "0123456789"), NULL, 10);
        char *link = path_join(path, "device");
        char *pci = realpath(link, NULL);
        if (pci && read_number(path_join(pci, "vendor"), 0) == VENDOR_HABANA &&
            read_number(path_join(pci, "device"), 0) != HABANA_GOYA &&
            may_open(str_format("%s%s%u", root, device_prefix, index)))
            found_devices_add(found_devices,
                              (struct found_device){
                                  DEVICE_HPU, pci_address_parse(basename(pci)), index,
                                  (uint32_t)read_number(path_join(pci, "module_id"), index), NULL});
        free(pci);
        free(link);
    }
    strv_free(&devices);
}

void accelerators_ask_drivers(const char *root, struct found_devices *found_devices)
{
    ask_nvidia(root, found_devices);
    ask_amd(root, found_devices);
    size_t before = found_devices->count;
    ask_habana(root, "accel/accel", "/dev/accel/accel", found_devices);
    if (found_devices->count == before)
        ask_habana(root, "habanalabs/hl", "/dev/hl", found_devices);
    found_devices_number(found_devices);

    /* Only now, because the vendor's tool and runtime both give built-in graphics a number. */
    size_t kept = 0;
    for (size_t i = 0; i < found_devices->count; i++) {
        if (is_amd_display(root, &found_devices->items[i]))
            free(found_devices->items[i].uuid);
        else
            found_devices->items[kept++] = found_devices->items[i];
    }
    found_devices->count = kept;
}
