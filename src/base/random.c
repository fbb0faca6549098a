#include "base/random.h"

#include "base/mem.h"

#include <sodium.h>

uint32_t random_below(uint32_t limit)
{
    return randombytes_uniform(limit);
}

char *random_hex(size_t digits)
{
    char *text = mem_array(digits + 1, 1);
    randombytes_buf(text, digits);
    for (size_t i = 0; i < digits; i++)
        text[i] = "0123456789abcdef"[(unsigned char)text[i] % 16];
    return text;
}
