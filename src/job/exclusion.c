#include "job/exclusion.h"

#include "base/address.h"
#include "base/hostname.h"
#include "base/socket.h"
#include "base/text.h"

#include <ctype.h>
#include <stdlib.h>

struct search {
    struct hosts *hosts;
    bool *keep;
    struct strv *addresses; /* of each host; NULL until a name needs them */
    bool any_resolves;
};

/* Whether two names differ only in the values of their numbers, as node9 and node1 do. node01 and
 * node1 are not siblings. */
static bool is_sibling(const char *a, const char *b)
{
    bool differs = false;
    while (*a && *b) {
        char *after_a = NULL;
        char *after_b = NULL;
        if (isdigit((unsigned char)*a) && isdigit((unsigned char)*b)) {
            differs |= strtoull(a, &after_a, 10) != strtoull(b, &after_b, 10);
            a = after_a;
            b = after_b;
        } else if (*a++ != *b++) {
            return false;
        }
    }
    return differs && !*a && !*b;
}

static bool differs_in_padding(const char *a, const char *b)
{
    for (bool in_number = false;; a++, b++) {
        while (!in_number && *a == '0' && isdigit((unsigned char)a[1]))
            a++;
        while (!in_number && *b == '0' && isdigit((unsigned char)b[1]))
            b++;
        if (*a != *b || !*a)
            return *a == *b;
        in_number = isdigit((unsigned char)*a);
    }
}

/* Whether the name is numbered like a host of the job. Such a name is another node of the cluster
 * and no alias, so a long range of such names needs no DNS lookups. */
static bool is_of_the_series(const struct hosts *hosts, const char *name)
{
    struct subnet numeric;
    bool has_sibling = false;
    for (size_t i = 0; i < hosts->count; i++) {
        if (differs_in_padding(hosts->items[i].name, name))
            return false;
        has_sibling = has_sibling || is_sibling(hosts->items[i].name, name);
    }
    return has_sibling && !subnet_parse(name, &numeric);
}

/* This machine's own name often leads to 127.0.1.1, and not to the address that others use. */
static void look_up(const char *name, bool has_port, struct strv *addresses)
{
    socket_resolve(name, addresses);
    bool is_own = hostname_is_own(name);
    for (size_t i = 0; i < addresses->count; i++)
        is_own = is_own || socket_is_own_address(addresses->items[i]);
    if (is_own && !has_port) /* a port here may lead to any other machine */
        strv_add(addresses, "this machine");
}

static void look_up_hosts(struct search *search)
{
    if (search->addresses)
        return;
    search->addresses = mem_array(search->hosts->count, sizeof *search->addresses);
    for (size_t i = 0; i < search->hosts->count; i++) {
        const struct host *host = &search->hosts->items[i];
        look_up(host->name, host->port != 0, &search->addresses[i]);
        search->any_resolves = search->any_resolves || search->addresses[i].count;
    }
}

static bool drop_by_name(const struct search *search, const char *name)
{
    bool found = false;
    for (size_t i = 0; i < search->hosts->count; i++) {
        if (hostname_is_same(search->hosts->items[i].name, name)) {
            search->keep[i] = false;
            found = true;
        }
    }
    return found;
}

static bool drop_by_address(struct search *search, const char *name, struct strv *misspelt)
{
    struct strv addresses = {0};
    bool found = false;
    look_up_hosts(search);
    look_up(name, false, &addresses);
    for (size_t i = 0; i < search->hosts->count; i++) {
        for (size_t j = 0; j < addresses.count; j++) {
            if (strv_contains(&search->addresses[i], addresses.items[j])) {
                search->keep[i] = false;
                found = true;
            }
        }
    }
    /* Behind a jump host no name resolves, and that says nothing of its spelling. */
    if (addresses.count == 0 && search->any_resolves)
        strv_add(misspelt, name);
    strv_free(&addresses);
    return found;
}

void exclusion_apply(struct hosts *hosts, const struct hosts *unwanted, struct strv *unknown,
                     struct strv *misspelt)
{
    struct strv unmatched = {0};
    hosts_exclude(hosts, unwanted, &unmatched);
    struct search search = {.hosts = hosts, .keep = mem_array(hosts->count, sizeof(bool))};
    struct host_index index = host_index_make(unwanted);
    memset(search.keep, true, hosts->count);
    for (size_t i = 0; i < unmatched.count; i++) {
        const char *name = unmatched.items[i];
        const struct host *entry = host_index_find(&index, name);
        bool is_one_login = entry->user || entry->port;
        if (is_one_login ||
            !(drop_by_name(&search, name) ||
              (!is_of_the_series(hosts, name) && drop_by_address(&search, name, misspelt))))
            strv_add(unknown, name);
    }
    host_index_free(&index);
    strv_free(&unmatched);
    for (size_t i = 0; search.addresses && i < hosts->count; i++)
        strv_free(&search.addresses[i]);
    free(search.addresses);
    hosts_keep(hosts, search.keep);
    free(search.keep);
}
