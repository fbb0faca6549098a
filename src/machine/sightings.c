#include "machine/accelerators.h"

#include <stdlib.h>

void sightings_add(struct sightings *sightings, struct sighting sighting)
{
    sightings->items = mem_grow(sightings->items, sightings->count, sizeof sighting);
    sightings->items[sightings->count++] = sighting;
}

static int compare(const void *left, const void *right)
{
    const struct sighting *a = left;
    const struct sighting *b = right;
    const uint64_t keys[][2] = {{a->kind, b->kind},
                                {a->number, b->number},
                                {a->address, b->address},
                                {a->runtime_number, b->runtime_number}};
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        if (keys[i][0] != keys[i][1])
            return keys[i][0] < keys[i][1] ? -1 : 1;
    return 0;
}

void sightings_number(struct sightings *sightings)
{
    if (sightings->count == 0)
        return;
    struct sighting *end = sightings->items + sightings->count;
    bool incomplete[DEVICE_KIND_COUNT] = {false};
    for (struct sighting *at = sightings->items; at < end; at++)
        incomplete[at->kind] = incomplete[at->kind] || at->number == UNNUMBERED;
    for (struct sighting *at = sightings->items; at < end; at++)
        at->number = incomplete[at->kind] ? UNNUMBERED : at->number;
    qsort(sightings->items, sightings->count, sizeof *sightings->items, compare);
    uint32_t next[DEVICE_KIND_COUNT] = {0};
    for (struct sighting *at = sightings->items; at < end; at++) {
        if (at->number == UNNUMBERED)
            at->number = next[at->kind]++;
        if (at->runtime_number == UNNUMBERED)
            at->runtime_number = at->number;
    }
}

void sightings_free(struct sightings *sightings)
{
    for (size_t i = 0; i < sightings->count; i++)
        free(sightings->items[i].uuid);
    free(sightings->items);
    *sightings = (struct sightings){0};
}

uint64_t pci_address_parse(const char *text)
{
    static const unsigned shifts[] = {16, 8, 3, 0};
    uint64_t address = 0;
    for (size_t i = 0; i < COUNT_OF(shifts) && *text; i++) {
        char *end = NULL;
        address |= strtoull(text, &end, 16) << shifts[i];
        text = end + (*end != '\0');
    }
    return address;
}
