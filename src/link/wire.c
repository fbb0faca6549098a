#include "link/wire.h"

#include <arpa/inet.h>
#include <stdlib.h>

static const char *take(struct wire *wire, size_t length)
{
    wire->broken = wire->broken || length > wire->in.length;
    if (wire->broken)
        return NULL;
    wire->in.data += length;
    wire->in.length -= length;
    return wire->in.data - length;
}

void wire_number(struct wire *wire, uint32_t *number)
{
    uint32_t encoded = htonl(*number);
    if (wire->mode == WIRE_WRITE)
        buffer_add(wire->out, &encoded, sizeof encoded);
    const char *bytes = wire->mode == WIRE_READ ? take(wire, sizeof encoded) : NULL;
    if (bytes) {
        memcpy(&encoded, bytes, sizeof encoded);
        *number = ntohl(encoded);
    }
}

void wire_wide(struct wire *wire, uint64_t *number)
{
    uint32_t high = (uint32_t)(*number >> 32);
    uint32_t low = (uint32_t)*number;
    wire_number(wire, &high);
    wire_number(wire, &low);
    *number = (uint64_t)high << 32 | low;
}

void wire_real(struct wire *wire, double *number)
{
    uint64_t bits = 0;
    memcpy(&bits, number, sizeof bits);
    wire_wide(wire, &bits);
    memcpy(number, &bits, sizeof bits);
}

void wire_micros(struct wire *wire, micros *time)
{
    wire_wide(wire, (uint64_t *)time);
}

void wire_flag(struct wire *wire, bool *flag)
{
    uint32_t number = *flag;
    wire_number(wire, &number);
    *flag = number != 0;
}

void wire_millis(struct wire *wire, millis *duration)
{
    uint32_t seconds = (uint32_t)(*duration / SECOND);
    uint32_t rest = (uint32_t)(*duration % SECOND);
    wire_number(wire, &seconds);
    wire_number(wire, &rest);
    *duration = (seconds * SECOND) + rest;
}

void wire_bytes(struct wire *wire, struct bytes *bytes)
{
    uint32_t length = (uint32_t)bytes->length;
    wire_number(wire, &length);
    if (wire->mode == WIRE_WRITE)
        buffer_add(wire->out, bytes->data, length);
    if (wire->mode == WIRE_READ) {
        const char *data = take(wire, length);
        *bytes = data ? (struct bytes){data, length} : (struct bytes){"", 0};
    }
}

void wire_text(struct wire *wire, char **text)
{
    if (wire->mode == WIRE_FREE) {
        str_replace(text, NULL);
        return;
    }
    struct bytes bytes = {*text ? *text : "", *text ? strlen(*text) : 0};
    wire_bytes(wire, &bytes);
    if (wire->mode == WIRE_READ) {
        *text = str_slice(bytes.data, bytes.length);
        wire->broken = wire->broken || strlen(*text) != bytes.length;
    }
}

void wire_optional_text(struct wire *wire, char **text)
{
    bool present = *text != NULL;
    wire_flag(wire, &present);
    if (present)
        wire_text(wire, text);
}

void wire_list(struct wire *wire, struct strv *list)
{
    if (wire->mode == WIRE_FREE) {
        strv_free(list);
        return;
    }
    uint32_t count = (uint32_t)list->count;
    wire_number(wire, &count);
    for (uint32_t i = 0; i < count && !wire->broken; i++) {
        if (wire->mode == WIRE_READ)
            strv_add_owned(list, NULL);
        wire_text(wire, &list->items[i]);
    }
}

void *wire_array(struct wire *wire, void *items, size_t *count, size_t size,
                 void (*describe)(struct wire *wire, void *item))
{
    uint32_t stated = (uint32_t)*count;
    wire_number(wire, &stated);
    /* The array grows as items arrive, so a false count allocates nothing. */
    for (uint32_t i = 0; i < stated && !wire->broken; i++) {
        if (wire->mode == WIRE_READ)
            items = mem_grow(items, (*count)++, size);
        describe(wire, (char *)items + (i * size));
    }
    if (wire->mode != WIRE_FREE)
        return items;
    free(items);
    *count = 0;
    return NULL;
}

static void describe_number(struct wire *wire, void *item)
{
    wire_number(wire, item);
}

void wire_numbers(struct wire *wire, struct numbers *numbers)
{
    numbers->items =
        wire_array(wire, numbers->items, &numbers->count, sizeof *numbers->items, describe_number);
}
