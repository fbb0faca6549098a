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

void numbers_add(struct numbers *numbers, uint32_t number)
{
    numbers->items = mem_grow(numbers->items, numbers->count, sizeof number);
    numbers->items[numbers->count++] = number;
}

static int compare_numbers(const void *a, const void *b)
{
    return (*(const uint32_t *)a > *(const uint32_t *)b) -
           (*(const uint32_t *)a < *(const uint32_t *)b);
}

void numbers_sort(struct numbers *numbers)
{
    if (numbers->count < 2)
        return;
    qsort(numbers->items, numbers->count, sizeof *numbers->items, compare_numbers);
    size_t kept = 1;
    for (size_t i = 1; i < numbers->count; i++)
        if (numbers->items[i] != numbers->items[kept - 1])
            numbers->items[kept++] = numbers->items[i];
    numbers->count = kept;
}

void numbers_free(struct numbers *numbers)
{
    free(numbers->items);
    *numbers = (struct numbers){0};
}
