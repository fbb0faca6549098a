#include "cli/foreign/deepspeed_slots.h"

#include "base/text.h"
#include "job/bounds.h"

#include <stdlib.h>

static size_t name_length(const char *item)
{
    return strcspn(item, ":");
}

static bool names_host(const char *item, const struct host *host)
{
    return strlen(host->name) == name_length(item) && text_starts_with(item, host->name);
}

static int mark_slots(const char *item, const struct host *host, bool mark, bool *chosen,
                      struct error *err)
{
    const char *list = item + name_length(item);
    struct strv numbers = {0};
    if (*list)
        strv_add_split(&numbers, list + 1, ',');
    else
        memset(chosen, mark, host->slots);
    int result = 0;
    for (size_t i = 0; i < numbers.count && result == 0; i++) {
        uint32_t slot = 0;
        if (text_to_number(numbers.items[i], 0, host->slots - 1, &slot))
            chosen[slot] = mark;
        else
            result = fail(err, "%s has no slot '%.40s'; it has 0 to %u", host->name,
                          numbers.items[i], host->slots - 1);
    }
    strv_free(&numbers);
    return result;
}

static int list_slots(const struct host *host, const struct strv *items, bool includes,
                      struct strv *slots, struct error *err)
{
    bool chosen[MAX_RANKS_PER_HOST];
    if (host->slots == 0 || host->slots > MAX_RANKS_PER_HOST)
        return fail(err, "%s needs slots=N in the hostfile, from 1 to %d", host->name,
                    MAX_RANKS_PER_HOST);
    memset(chosen, !includes, host->slots);
    for (size_t i = 0; i < items->count; i++)
        if (names_host(items->items[i], host) &&
            mark_slots(items->items[i], host, includes, chosen, err) < 0)
            return -1;
    for (uint32_t slot = 0; slot < host->slots; slot++)
        if (chosen[slot])
            strv_printf(slots, "%u", slot);
    return 0;
}

/* A host with fewer ranks uses only the start of the list, so the longest one serves all. */
static int merge_slots(struct strv *longest, const struct strv *slots, const char *host,
                       struct error *err)
{
    for (size_t i = 0; i < slots->count; i++) {
        if (i == longest->count)
            strv_add(longest, slots->items[i]);
        else if (!text_equal(longest->items[i], slots->items[i]))
            return fail(err,
                        "other GPUs on %s than on the hosts before it cannot be honoured; "
                        "choose the same ones on each",
                        host);
    }
    return 0;
}

static int check_names(const struct hosts *hosts, const struct strv *items, struct error *err)
{
    for (size_t i = 0; i < items->count; i++) {
        size_t host = 0;
        while (host < hosts->count && !names_host(items->items[i], &hosts->items[host]))
            host++;
        if (host == hosts->count)
            return fail(err, "the hostfile has no host '%.*s'; check the name",
                        (int)min_size(name_length(items->items[i]), 80), items->items[i]);
    }
    return 0;
}

int deepspeed_choose(const struct hosts *hosts, struct deepspeed_choice choice,
                     struct strv *entries, char **devices, struct error *err)
{
    bool includes = *choice.include;
    struct strv items = {0};
    struct strv longest = {0};
    if (includes || *choice.exclude)
        strv_add_split(&items, includes ? choice.include : choice.exclude, '@');
    int result = check_names(hosts, &items, err);
    size_t count = choice.most_hosts ? min_size(choice.most_hosts, hosts->count) : hosts->count;
    for (size_t i = 0; i < count && result == 0; i++) {
        struct host host = hosts->items[i];
        struct strv slots = {0};
        host.slots = choice.slots ? choice.slots : host.slots;
        result = list_slots(&host, &items, includes, &slots, err) < 0
                     ? -1
                     : merge_slots(&longest, &slots, host.name, err);
        if (slots.count)
            strv_printf(entries, "%s%s%s:%zu", host.user ? host.user : "", host.user ? "@" : "",
                        host.name, slots.count);
        strv_free(&slots);
    }
    *devices = strv_join(&longest, ",");
    strv_free(&longest);
    strv_free(&items);
    if (result == 0 && entries->count == 0)
        return fail(err, "--exclude leaves no slot; exclude fewer");
    return result;
}
