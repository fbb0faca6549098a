#include "diagnose/clock_offset.h"

/* Two crystals seldom differ by more than 50 in a million. */
enum { TIME_FOR_EACH_DRIFT = 20000 };

void clock_offset_update(struct clock_offset *offset, struct clock_exchange exchange)
{
    struct clock_offset own = {exchange.answered - exchange.received,
                               exchange.heard - exchange.asked, exchange.received};
    micros drift = (exchange.received - offset->updated) / TIME_FOR_EACH_DRIFT;
    micros least = max_micros(offset->least - drift, own.least);
    micros most = min_micros(offset->most + drift, own.most);
    /* Bounds that contradict the old ones mean that a clock has been set. */
    *offset =
        offset->updated && least <= most ? (struct clock_offset){least, most, own.updated} : own;
}

micros clock_offset_estimate(const struct clock_offset *offset)
{
    return offset->least + clock_offset_error(offset);
}

micros clock_offset_error(const struct clock_offset *offset)
{
    return (offset->most - offset->least) / 2;
}
