/* Finds accelerators and their numbers, with no vendor library linked. */
#pragma once

#include "plan/hardware.h"

#include <hwloc.h>

#define UNNUMBERED UINT32_MAX

enum { VENDOR_NVIDIA = 0x10de, VENDOR_AMD = 0x1002, VENDOR_HABANA = 0x1da3, HABANA_GOYA = 0x0001 };

struct found_device {
    enum device_kind kind;
    uint64_t address; /* on the PCI bus: domain << 16 | bus << 8 | device << 3 | function */
    uint32_t number;  /* either number may be UNNUMBERED until found_devices_number has run */
    uint32_t runtime_number;
    char *uuid; /* owned, or NULL */
};

struct found_devices {
    struct found_device *items;
    size_t count;
    uint32_t unusable; /* further GPUs that the driver lists, and that have no device file */
};

/* Lists the drivers' devices, but not those that this process may not open. The vendors' tools and
 * runtimes do not count such devices either. `root` goes before every path. */
void accelerators_ask_drivers(const char *root, struct found_devices *found_devices);
/* For a machine of which there is only hwloc's description. */
void accelerators_find_on_bus(hwloc_topology_t topology, struct found_devices *found_devices);

void found_devices_add(struct found_devices *found_devices, struct found_device found);
/* If any device of a kind lacks a number, numbers all of that kind in bus order. Sorts by kind and
 * number. */
void found_devices_number(struct found_devices *found_devices);
void found_devices_free(struct found_devices *found_devices);
/* Reads "0000:3b:00.0". */
uint64_t pci_address_parse(const char *text);
