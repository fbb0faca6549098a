/* The fields of a payload. JSON would not do, because arguments and values are any bytes.
 *
 * One function describes a structure by naming its fields in order, and the mode decides whether
 * that writes, reads or frees them; so the three cannot disagree. */
#pragma once

#include "base/buffer.h"
#include "base/duration.h"
#include "base/numbers.h"
#include "base/strv.h"

struct bytes {
    const char *data;
    size_t length;
};

struct wire {
    enum { WIRE_WRITE, WIRE_READ, WIRE_FREE } mode;
    struct buffer *out;
    struct bytes in;
    bool broken; /* reading ran past the end or met nonsense; later fields read as empty */
};

void wire_number(struct wire *wire, uint32_t *number);
void wire_wide(struct wire *wire, uint64_t *number);
void wire_real(struct wire *wire, double *number);
void wire_flag(struct wire *wire, bool *flag);
void wire_millis(struct wire *wire, millis *duration);
void wire_micros(struct wire *wire, micros *time);
/* After reading, `bytes` points into the payload. */
void wire_bytes(struct wire *wire, struct bytes *bytes);
/* NULL is written as "". After reading, *text is never NULL. */
void wire_text(struct wire *wire, char **text);
void wire_optional_text(struct wire *wire, char **text);
void wire_list(struct wire *wire, struct strv *list);
void wire_numbers(struct wire *wire, struct numbers *numbers);
/* Returns the array, which reading allocates and freeing releases. */
void *wire_array(struct wire *wire, void *items, size_t *count, size_t size,
                 void (*describe)(struct wire *wire, void *item));
