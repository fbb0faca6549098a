#include "machine/layout.h"

#include "base/file.h"
#include "base/text.h"

#include <stdlib.h>

enum { CLASS_INFINIBAND = 0x0207, CLASS_FABRIC = 0x0208, VENDOR_SLINGSHOT = 0x17db };

static uint32_t index_of_ancestor(hwloc_topology_t topology, hwloc_obj_type_t type,
                                  hwloc_obj_t object)
{
    hwloc_obj_t ancestor = hwloc_get_ancestor_obj_by_type(topology, type, object);
    return ancestor ? ancestor->logical_index : 0;
}

/* A second node of the same CPUs is their fast or slow memory, so the first is the ordinary one. */
static uint32_t numa_of(hwloc_topology_t topology, hwloc_const_cpuset_t cpus)
{
    hwloc_obj_t best = NULL;
    for (hwloc_obj_t node = NULL;
         (node = hwloc_get_next_obj_by_type(topology, HWLOC_OBJ_NUMANODE, node));)
        if (!hwloc_bitmap_iszero(cpus) && hwloc_bitmap_isincluded(cpus, node->cpuset) &&
            (!best || hwloc_bitmap_weight(node->cpuset) < hwloc_bitmap_weight(best->cpuset)))
            best = node;
    return best ? best->os_index : NO_NUMA;
}

static void list_cores(hwloc_topology_t topology, struct hardware *hardware)
{
    hwloc_bitmap_t allowed = hwloc_bitmap_dup(hwloc_topology_get_allowed_cpuset(topology));
    hwloc_bitmap_t mask = hwloc_bitmap_alloc();
    if (hardware->can_bind && hwloc_get_cpubind(topology, mask, HWLOC_CPUBIND_THREAD) == 0)
        hwloc_bitmap_and(allowed, allowed, mask);
    hwloc_obj_t last_core = NULL;
    for (hwloc_obj_t pu = NULL; (pu = hwloc_get_next_obj_by_type(topology, HWLOC_OBJ_PU, pu));) {
        if (!hwloc_bitmap_isset(allowed, pu->os_index))
            continue;
        hwloc_obj_t core = hwloc_get_ancestor_obj_by_type(topology, HWLOC_OBJ_CORE, pu);
        if (!core || core != last_core) {
            uint32_t numa = numa_of(topology, pu->cpuset);
            hardware->cores =
                mem_grow(hardware->cores, hardware->core_count, sizeof *hardware->cores);
            hardware->cores[hardware->core_count++] = (struct core){
                .package = index_of_ancestor(topology, HWLOC_OBJ_PACKAGE, pu),
                .numa = numa == NO_NUMA ? 0 : numa,
                .cache = index_of_ancestor(topology, HWLOC_OBJ_L3CACHE, pu),
            };
        }
        numbers_add(&hardware->cores[hardware->core_count - 1].cpus, pu->os_index);
        last_core = core;
    }
    hwloc_bitmap_free(mask);
    hwloc_bitmap_free(allowed);
}

/* A NULL object counts as near to the whole machine. */
static struct locality locate(hwloc_topology_t topology, const struct hardware *hardware,
                              hwloc_obj_t object)
{
    hwloc_obj_t anchor =
        object ? hwloc_get_non_io_ancestor_obj(topology, object) : hwloc_get_root_obj(topology);
    struct locality locality = {.numa = numa_of(topology, anchor->cpuset), .package = NO_PACKAGE};
    for (hwloc_obj_t above = hwloc_get_obj_covering_cpuset(topology, anchor->cpuset); above;
         above = above->parent)
        if (above->type == HWLOC_OBJ_PACKAGE)
            locality.package = above->logical_index;
    for (uint32_t i = 0; i < hardware->core_count; i++)
        if (hwloc_bitmap_isset(anchor->cpuset, hardware->cores[i].cpus.items[0]) &&
            locality.core_count++ == 0)
            locality.first_core = i;
    return locality;
}

static bool is_os_device(hwloc_obj_t object, hwloc_obj_osdev_type_t type)
{
    return object->type == HWLOC_OBJ_OS_DEVICE && object->name && object->attr->osdev.type == type;
}

/* A card counts once, and goes by its RDMA name if it has one. */
static bool names_a_card(hwloc_obj_t device)
{
    if (!is_os_device(device, HWLOC_OBJ_OSDEV_NETWORK))
        return is_os_device(device, HWLOC_OBJ_OSDEV_OPENFABRICS);
    if (device->parent->type != HWLOC_OBJ_PCI_DEVICE)
        return true;
    for (hwloc_obj_t other = device->parent->io_first_child; other; other = other->next_sibling)
        if (is_os_device(other, HWLOC_OBJ_OSDEV_OPENFABRICS))
            return false;
    return true;
}

static bool is_down(hwloc_obj_t child, bool is_this_machine)
{
    static const char active[] = "4";
    const char *first = hwloc_obj_get_info_by_name(child, "Port1State");
    if (first)
        return !text_equal(first, active) &&
               !text_equal(hwloc_obj_get_info_by_name(child, "Port2State"), active);
    char *path = str_format("/sys/class/net/%s/operstate", child->name);
    struct buffer state = {0};
    bool down = is_this_machine && file_read(path, 32, &state) == 0 &&
                text_starts_with(buffer_text(&state), "down");
    buffer_free(&state);
    free(path);
    return down;
}

enum grade { NO_CARD, UNPLUGGED, ORDINARY, FABRIC };

static bool is_fabric(hwloc_obj_t device)
{
    if (is_os_device(device, HWLOC_OBJ_OSDEV_OPENFABRICS) ||
        text_equal(device->subtype, "Slingshot"))
        return true;
    if (device->parent->type != HWLOC_OBJ_PCI_DEVICE)
        return false;
    const struct hwloc_pcidev_attr_s *ids = &device->parent->attr->pcidev;
    return ids->class_id == CLASS_INFINIBAND || ids->class_id == CLASS_FABRIC ||
           ids->vendor_id == VENDOR_SLINGSHOT;
}

static enum grade grade_card(hwloc_obj_t device, bool is_this_machine)
{
    if (!names_a_card(device))
        return NO_CARD;
    if (is_down(device, is_this_machine))
        return UNPLUGGED;
    return is_fabric(device) ? FABRIC : ORDINARY;
}

/* Lists only the cards of the best grade, so that a management port is never the nearest card of a
 * host that has a fabric. Returns how many cards there are. */
static size_t find_best_cards(hwloc_topology_t topology, bool is_this_machine, hwloc_obj_t **cards)
{
    size_t count = 0;
    enum grade best = UNPLUGGED;
    for (hwloc_obj_t device = NULL; (device = hwloc_get_next_osdev(topology, device));) {
        enum grade grade = grade_card(device, is_this_machine);
        if (grade > best)
            count = 0;
        if (grade >= best) {
            best = grade;
            *cards = mem_grow(*cards, count, sizeof(hwloc_obj_t));
            (*cards)[count++] = device;
        }
    }
    return count;
}

/* hwloc's own common ancestor does not serve for I/O objects. */
static size_t steps_to_common_ancestor(hwloc_obj_t from, hwloc_obj_t other)
{
    size_t steps = 0;
    for (; from; from = from->parent, steps++)
        for (hwloc_obj_t above = other; above; above = above->parent)
            if (above == from)
                return steps;
    return steps;
}

static void list_nearest(hwloc_obj_t pci, const hwloc_obj_t *cards, const struct hardware *hardware,
                         struct strv *nearest)
{
    size_t fewest = SIZE_MAX;
    for (size_t i = 0; pci && i < hardware->card_count; i++) {
        size_t steps = steps_to_common_ancestor(pci, cards[i]);
        if (steps < fewest)
            strv_free(nearest);
        if (steps <= fewest) {
            fewest = steps;
            strv_add(nearest, hardware->cards[i].name);
        }
    }
}

/* A partition of an AMD GPU has its own number where the function's would be. */
static hwloc_obj_t find_pci_device(hwloc_topology_t topology, uint64_t address)
{
    unsigned domain = (unsigned)(address >> 16);
    unsigned bus = (address >> 8) & 0xff;
    unsigned device = (address >> 3) & 0x1f;
    hwloc_obj_t pci = hwloc_get_pcidev_by_busid(topology, domain, bus, device, address & 7);
    return pci ? pci : hwloc_get_pcidev_by_busid(topology, domain, bus, device, 0);
}

void layout_describe(hwloc_topology_t topology, const struct found_devices *found_devices,
                     struct hardware *hardware)
{
    list_cores(topology, hardware);
    hardware->numa_count = (uint32_t)hwloc_get_nbobjs_by_type(topology, HWLOC_OBJ_NUMANODE);

    hwloc_obj_t *cards = NULL;
    hardware->card_count = find_best_cards(topology, hardware->can_bind, &cards);
    hardware->cards = mem_array(hardware->card_count, sizeof *hardware->cards);
    for (size_t i = 0; i < hardware->card_count; i++) {
        hardware->cards[i] =
            (struct card){str_copy(cards[i]->name), locate(topology, hardware, cards[i])};
    }

    hardware->unusable_gpus = found_devices->unusable;
    hardware->device_count = found_devices->count;
    hardware->devices = mem_array(found_devices->count, sizeof *hardware->devices);
    for (size_t i = 0; i < found_devices->count; i++) {
        const struct found_device *seen = &found_devices->items[i];
        hwloc_obj_t pci = find_pci_device(topology, seen->address);
        hardware->devices[i] = (struct device){seen->kind,
                                               seen->number,
                                               seen->runtime_number,
                                               str_copy_or_null(seen->uuid),
                                               locate(topology, hardware, pci),
                                               {0}};
        list_nearest(pci, cards, hardware, &hardware->devices[i].nearest_cards);
    }
    free(cards);
}
