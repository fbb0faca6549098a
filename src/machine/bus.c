/* Recognises accelerators among PCI devices. Going by those counts each once, whatever number of
 * names (cuda0, nvml0, opencl0d0) it has. */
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

/* hwloc names a device after the number that the vendor's management library gives it. */
static void read_identity(hwloc_obj_t pci, struct sighting *sighting)
{
    const char *prefix = sighting->kind == DEVICE_CUDA ? "nvml" : "rsmi";
    hwloc_obj_t managed = child_named(pci, prefix);
    if (!managed)
        return;
    text_to_number(managed->name + strlen(prefix), 0, UINT16_MAX, &sighting->number);
    const char *nvidia = hwloc_obj_get_info_by_name(managed, "NVIDIAUUID");
    const char *amd = hwloc_obj_get_info_by_name(managed, "AMDUUID");
    if (nvidia || amd)
        sighting->uuid = nvidia ? str_copy(nvidia) : str_format("GPU-%s", amd);
}

void accelerators_find_on_bus(hwloc_topology_t topology, struct sightings *sightings)
{
    for (hwloc_obj_t pci = NULL; (pci = hwloc_get_next_pcidev(topology, pci));) {
        const struct hwloc_pcidev_attr_s *ids = &pci->attr->pcidev;
        uint64_t address = (uint64_t)ids->domain << 16 | (uint64_t)ids->bus << 8 |
                           (uint64_t)ids->dev << 3 | ids->func;
        struct sighting sighting = {classify(pci), address, UNNUMBERED, UNNUMBERED, NULL};
        if (sighting.kind == DEVICE_NONE)
            continue;
        read_identity(pci, &sighting);
        sightings_add(sightings, sighting);
    }
    sightings_number(sightings);
}
