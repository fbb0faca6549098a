/* Recognises accelerators among PCI devices. An accelerator is one PCI device, however many names
 * (cuda0, nvml0, opencl0d0) hwloc has for it. */
#include "machine/accelerators.h"

#include "base/text.h"

enum {
    CLASS_VGA = 0x0300,
    CLASS_3D = 0x0302,
    CLASS_OTHER_DISPLAY = 0x0380,
    CLASS_ACCELERATOR = 0x1200
};

static hwloc_obj_t child_named(hwloc_obj_t pci, const char *prefix)
{
    for (hwloc_obj_t child = pci->io_first_child; child; child = child->next_sibling)
        if (child->name && text_starts_with(child->name, prefix))
            return child;
    return NULL;
}

static enum device_kind classify(hwloc_obj_t pci)
{
    const struct hwloc_pcidev_attr_s *ids = &pci->attr->pcidev;
    if (ids->vendor_id == VENDOR_HABANA)
        return ids->device_id == HABANA_GOYA ? DEVICE_NONE : DEVICE_HPU;
    /* A card that can drive a screen counts only if some compute runtime has claimed it. */
    bool claimed = child_named(pci, "cuda") || child_named(pci, "nvml") ||
                   child_named(pci, "rsmi") || child_named(pci, "opencl");
    if (ids->class_id != CLASS_3D && ids->class_id != CLASS_OTHER_DISPLAY &&
        ids->class_id != CLASS_ACCELERATOR && !(ids->class_id == CLASS_VGA && claimed))
        return DEVICE_NONE;
    if (ids->vendor_id == VENDOR_NVIDIA)
        return DEVICE_CUDA;
    return ids->vendor_id == VENDOR_AMD ? DEVICE_ROCM : DEVICE_NONE;
}

/* hwloc names a device after the number that the vendor's management library gives it. A GPU that
 * is divided into partitions has one such name for each. Returns whether there was any. */
static bool add_managed(hwloc_obj_t pci, struct found_device found,
                        struct found_devices *found_devices)
{
    const char *prefix = found.kind == DEVICE_CUDA ? "nvml" : "rsmi";
    size_t before = found_devices->count;
    for (hwloc_obj_t child = pci->io_first_child; child; child = child->next_sibling) {
        if (!child->name || !text_starts_with(child->name, prefix))
            continue;
        text_to_number(child->name + strlen(prefix), 0, UINT16_MAX, &found.number);
        const char *nvidia = hwloc_obj_get_info_by_name(child, "NVIDIAUUID");
        const char *amd = hwloc_obj_get_info_by_name(child, "AMDUUID");
        found.uuid = amd ? str_format("GPU-%s", amd) : str_copy_or_null(nvidia);
        found_devices_add(found_devices, found);
    }
    return found_devices->count > before;
}

/* Where hwloc was built without ROCm SMI, partitions show as OpenCL devices of one platform. */
static size_t count_partitions(hwloc_obj_t pci, enum device_kind kind)
{
    hwloc_obj_t first = kind == DEVICE_ROCM ? child_named(pci, "opencl") : NULL;
    size_t count = 0;
    for (hwloc_obj_t child = first; child; child = child->next_sibling)
        count +=
            child->name && strncmp(child->name, first->name, strcspn(first->name, "d") + 1) == 0;
    return max_size(count, 1);
}

void accelerators_find_on_bus(hwloc_topology_t topology, struct found_devices *found_devices)
{
    for (hwloc_obj_t pci = NULL; (pci = hwloc_get_next_pcidev(topology, pci));) {
        const struct hwloc_pcidev_attr_s *ids = &pci->attr->pcidev;
        uint64_t address = (uint64_t)ids->domain << 16 | (uint64_t)ids->bus << 8 |
                           (uint64_t)ids->dev << 3 | ids->func;
        struct found_device found = {classify(pci), address, UNNUMBERED, UNNUMBERED, NULL};
        if (found.kind == DEVICE_NONE || add_managed(pci, found, found_devices))
            continue;
        for (size_t left = count_partitions(pci, found.kind); left; left--)
            found_devices_add(found_devices, found);
    }
    found_devices_number(found_devices);
}
