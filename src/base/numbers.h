/* A list of numbers. A zeroed one is empty. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct numbers {
    uint32_t *items;
    size_t count;
};

void numbers_add(struct numbers *numbers, uint32_t number);
/* Also drops repeats. */
void numbers_sort(struct numbers *numbers);
void numbers_free(struct numbers *numbers);
