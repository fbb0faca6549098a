#include "output/fetch_progress.h"

#include "output/events.h"

#define TELLING_PAUSE (15 * SECOND)

void fetch_progress_tell(millis *told_at, const char *host, const char *text)
{
    if (*told_at && clock_now() - *told_at < TELLING_PAUSE)
        return;
    *told_at = clock_now();
    note(LEVEL_NEWS, "%s: %s", host, text);
}
