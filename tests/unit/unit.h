/* What every unit test includes. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#undef fail /* base/error.h has its own */

#include "base/text.h"

#include <stdlib.h>

#define TEST(name) static void name(void **state __attribute__((unused)))

#define RUN_TESTS(...)                                                                             \
    int main(void)                                                                                 \
    {                                                                                              \
        const struct CMUnitTest tests[] = {__VA_ARGS__};                                           \
        return cmocka_run_group_tests(tests, NULL, NULL);                                          \
    }

/* On a miss, the comparison prints both. */
#define assert_holds(text, part) assert_string_equal(strstr(text, part) ? (part) : (text), part)

/* Frees `owned`. */
static inline void assert_text(char *owned, const char *expected)
{
    assert_string_equal(owned, expected);
    free(owned);
}

/* SplitMix64, so that a seed means the same on every machine. */
static inline uint32_t below(size_t limit)
{
    static uint64_t seed;
    if (!seed) {
        const char *chosen = getenv("TEST_SEED");
        seed = chosen ? strtoull(chosen, NULL, 10) : 1;
    }
    uint64_t mixed = seed += 0x9e3779b97f4a7c15U;
    mixed = (mixed ^ (mixed >> 30)) * 0xbf58476d1ce4e5b9U;
    mixed = (mixed ^ (mixed >> 27)) * 0x94d049bb133111ebU;
    return (uint32_t)((mixed ^ (mixed >> 31)) % (limit ? limit : 1));
}
