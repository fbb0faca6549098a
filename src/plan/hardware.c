#include "plan/hardware.h"

#include <stdlib.h>

enum nearness hardware_nearness(const struct hardware *hardware, const struct locality *locality,
                                size_t core)
{
    if (core >= locality->first_core && core - locality->first_core < locality->core_count)
        return BESIDE;
    if (hardware->cores[core].numa == locality->numa)
        return SAME_NUMA;
    return hardware->cores[core].package == locality->package ? SAME_SOCKET : FAR;
}

const char *device_kind_name(enum device_kind kind)
{
    static const char *const names[DEVICE_KIND_COUNT] = {"cpu", "cuda", "rocm", "hpu"};
    return names[kind];
}

uint32_t hardware_count_sockets(const struct hardware *hardware)
{
    uint32_t sockets = 1;
    for (size_t i = 1; i < hardware->core_count; i++)
        sockets += hardware->cores[i].package != hardware->cores[i - 1].package;
    return sockets;
}

void hardware_free(struct hardware *hardware)
{
    for (size_t i = 0; i < hardware->core_count; i++)
        numbers_free(&hardware->cores[i].cpus);
    for (size_t i = 0; i < hardware->device_count; i++) {
        free(hardware->devices[i].uuid);
        strv_free(&hardware->devices[i].nearest_cards);
    }
    for (size_t i = 0; i < hardware->card_count; i++)
        free(hardware->cards[i].name);
    free(hardware->cores);
    free(hardware->devices);
    free(hardware->cards);
    *hardware = (struct hardware){0};
}
