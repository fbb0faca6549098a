#include "job/hosts.h"

#include "base/text.h"
#include "job/bounds.h"

#include <stdlib.h>

static void host_free(struct host *host)
{
    free(host->name);
    free(host->user);
    free(host->label);
    free(host->gpu_request);
}

static int compare_logins(const struct host *a, const struct host *b)
{
    int order = strcmp(a->name, b->name);
    if (order == 0)
        order = strcmp(a->user ? a->user : "", b->user ? b->user : "");
    return order ? order : (int)a->port - (int)b->port;
}

static int compare_in_list_order(const void *left, const void *right)
{
    const struct host *a = *(const struct host *const *)left;
    const struct host *b = *(const struct host *const *)right;
    int order = compare_logins(a, b);
    return order ? order : (a > b) - (a < b);
}

/* Pointers to the hosts, ordered so that equal names, and within them equal logins, adjoin. */
static struct host **sorted(const struct hosts *hosts)
{
    struct host **order = mem_array(hosts->count, sizeof(struct host *));
    for (size_t i = 0; i < hosts->count; i++)
        order[i] = &hosts->items[i];
    qsort(order, hosts->count, sizeof(struct host *), compare_in_list_order);
    return order;
}

static void merge_repeat(struct host *first, const struct host *again)
{
    size_t slots = max_size(first->slots, 1) + max_size(again->slots, 1);
    first->slots = (uint32_t)min_size(slots, MAX_RANKS);
    bool both_capped = first->max_slots && again->max_slots;
    first->max_slots = both_capped ? first->max_slots + again->max_slots : 0;
}

static void merge_repeats(struct hosts *hosts)
{
    struct host **order = sorted(hosts);
    bool *keep = mem_array(hosts->count, sizeof *keep);
    bool counting_mentions = false;
    for (size_t i = 0, first = 0; i < hosts->count; i++) {
        if (i > 0 && compare_logins(order[first], order[i]) == 0) {
            counting_mentions = counting_mentions || !order[i]->slots || !order[first]->slots;
            merge_repeat(order[first], order[i]);
        } else {
            first = i;
            keep[order[i] - hosts->items] = true;
        }
    }
    hosts_keep(hosts, keep);
    for (size_t i = 0; counting_mentions && i < hosts->count; i++)
        hosts->items[i].slots = (uint32_t)max_size(hosts->items[i].slots, 1);
    free(keep);
    free(order);
}

static char *full_label(const struct host *host)
{
    struct buffer label = {0};
    if (host->user)
        buffer_printf(&label, "%s@", host->user);
    buffer_add_text(&label, host->name);
    if (host->port)
        buffer_printf(&label, ":port=%u", host->port);
    return buffer_take(&label);
}

static void assign_labels(struct hosts *hosts)
{
    struct host **order = sorted(hosts);
    for (size_t i = 0; i < hosts->count; i++) {
        struct host *host = order[i];
        bool shared = (i > 0 && text_equal(order[i - 1]->name, host->name)) ||
                      (i + 1 < hosts->count && text_equal(order[i + 1]->name, host->name));
        str_replace(&host->label, shared ? full_label(host) : str_copy(host->name));
    }
    free(order);
}

int hosts_finish(struct hosts *hosts, struct error *err)
{
    merge_repeats(hosts);
    if (hosts->count > MAX_HOSTS)
        return fail(err, "%zu hosts are named, and the limit is %d", hosts->count, MAX_HOSTS);
    assign_labels(hosts);
    return 0;
}

static int compare_name(const void *name, const void *entry)
{
    return strcmp(name, (*(const struct host *const *)entry)->name);
}

static bool covers(const struct host *pattern, const struct host *host)
{
    return (!pattern->user || text_equal(pattern->user, host->user)) &&
           (!pattern->port || pattern->port == host->port);
}

/* Clears the flag of every host that `pattern` names. Returns whether there was one. */
static bool drop_matches(const struct hosts *hosts, struct host **order, const struct host *pattern,
                         bool *keep)
{
    struct host **at =
        bsearch(pattern->name, order, hosts->count, sizeof(struct host *), compare_name);
    while (at && at > order && text_equal(at[-1]->name, pattern->name))
        at--;
    bool found = false;
    for (; at && at < order + hosts->count && text_equal((*at)->name, pattern->name); at++) {
        if (covers(pattern, *at)) {
            keep[*at - hosts->items] = false;
            found = true;
        }
    }
    return found;
}

void hosts_exclude(struct hosts *hosts, const struct hosts *unwanted, struct strv *unknown)
{
    struct host **order = sorted(hosts);
    bool *keep = mem_array(hosts->count, sizeof *keep);
    memset(keep, true, hosts->count);
    for (size_t i = 0; i < unwanted->count; i++)
        if (!drop_matches(hosts, order, &unwanted->items[i], keep))
            strv_add(unknown, unwanted->items[i].name);
    hosts_keep(hosts, keep);
    free(keep);
    free(order);
}

void hosts_keep(struct hosts *hosts, const bool *keep)
{
    size_t kept = 0;
    for (size_t i = 0; i < hosts->count; i++) {
        if (keep[i])
            hosts->items[kept++] = hosts->items[i];
        else
            host_free(&hosts->items[i]);
    }
    hosts->count = kept;
}

void hosts_free(struct hosts *hosts)
{
    for (size_t i = 0; i < hosts->count; i++)
        host_free(&hosts->items[i]);
    free(hosts->items);
    strv_free(&hosts->ignored_keys);
    *hosts = (struct hosts){0};
}

struct host_index host_index_make(const struct hosts *hosts)
{
    return (struct host_index){sorted(hosts), hosts->count};
}

struct host *host_index_find(const struct host_index *index, const char *name)
{
    struct host **at =
        bsearch(name, index->order, index->count, sizeof(struct host *), compare_name);
    return at ? *at : NULL;
}

void host_index_free(struct host_index *index)
{
    free(index->order);
    *index = (struct host_index){0};
}
