#include "bench/sweep/schedule.h"

struct turn schedule_turn(size_t number, size_t case_count)
{
    size_t round = number / case_count;
    size_t place = number % case_count;
    return (struct turn){round % 2 ? case_count - 1 - place : place, round + 1};
}

millis schedule_time_left(const struct pace *paces, size_t case_count, millis pause)
{
    struct pace all = {0};
    for (size_t i = 0; i < case_count; i++) {
        all.timed += paces[i].timed;
        all.spent += paces[i].spent;
    }
    if (all.timed == 0)
        return NEVER;
    millis left = -pause;
    for (size_t i = 0; i < case_count; i++) {
        const struct pace *known = paces[i].timed ? &paces[i] : &all;
        left += (millis)paces[i].left * ((known->spent / (millis)known->timed) + pause);
    }
    return left > 0 ? left : 0;
}
