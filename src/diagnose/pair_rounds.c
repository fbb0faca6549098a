#include "diagnose/pair_rounds.h"

#include "base/text.h"
#include "job/bounds.h"

#include <stdlib.h>

/* A host that is 1.3 times slower must be named despite some noise. A network is the noisier. */
#define SLOW_PRODUCT 1.2
#define SLOW_REDUCE 1.25

static bool have_met(const struct tested_host *host, size_t other)
{
    for (size_t i = 0; i < host->partners.count; i++)
        if (host->partners.items[i] == other)
            return true;
    return false;
}

static int compare_fastest_first(const void *left, const void *right, void *context)
{
    const struct tested_host *hosts = context;
    uint32_t a = *(const uint32_t *)left;
    uint32_t b = *(const uint32_t *)right;
    if (hosts[a].reduce_rate > hosts[b].reduce_rate || hosts[a].reduce_rate < hosts[b].reduce_rate)
        return hosts[a].reduce_rate > hosts[b].reduce_rate ? -1 : 1;
    return (a > b) - (a < b);
}

/* Returns the fastest unpaired host that `host` has not met, or else the fastest paired one. If
 * there are only two hosts, they meet again. */
static size_t find_partner(const struct tested_host *hosts, const struct numbers *order,
                           const bool *is_paired, size_t host)
{
    size_t taken = NOBODY;
    for (size_t i = 0; i < order->count; i++) {
        size_t other = order->items[i];
        if (other == host || (order->count > 2 && have_met(&hosts[host], other)))
            continue;
        if (!is_paired[other])
            return other;
        taken = taken == NOBODY ? other : taken;
    }
    return taken;
}

static void add_pair(struct tested_host *hosts, size_t a, size_t b, struct numbers *pairs)
{
    numbers_add(pairs, (uint32_t)a);
    numbers_add(pairs, (uint32_t)b);
    if (have_met(&hosts[a], b))
        return;
    numbers_add(&hosts[a].partners, (uint32_t)b);
    numbers_add(&hosts[b].partners, (uint32_t)a);
}

/* Neighbours in the list mostly share a switch, so their rates are the most alike. */
static void pair_neighbours(struct tested_host *hosts, const struct numbers *order,
                            struct numbers *pairs)
{
    for (size_t i = 0; i < order->count && order->count > 1; i += 2)
        add_pair(hosts, order->items[i], order->items[i + 1 < order->count ? i + 1 : i - 1], pairs);
}

static struct numbers list_fastest_first(struct tested_host *hosts, size_t count)
{
    struct numbers order = {0};
    for (uint32_t i = 0; i < count; i++)
        if (hosts[i].takes_part && !hosts[i].error)
            numbers_add(&order, i);
    if (order.count)
        qsort_r(order.items, order.count, sizeof *order.items, compare_fastest_first, hosts);
    return order;
}

void pair_rounds_choose(struct tested_host *hosts, size_t count, struct numbers *pairs)
{
    struct numbers order = list_fastest_first(hosts, count);
    bool is_first_round = true;
    for (size_t i = 0; i < count; i++)
        is_first_round = is_first_round && hosts[i].partners.count == 0;
    if (is_first_round)
        pair_neighbours(hosts, &order, pairs);
    bool *is_paired = mem_array(count, sizeof *is_paired);
    for (size_t i = order.count; i > 0 && !is_first_round; i--) {
        size_t slowest = order.items[i - 1];
        size_t partner =
            is_paired[slowest] ? NOBODY : find_partner(hosts, &order, is_paired, slowest);
        if (partner == NOBODY)
            continue;
        is_paired[slowest] = is_paired[partner] = true;
        add_pair(hosts, slowest, partner, pairs);
    }
    free(is_paired);
    numbers_free(&order);
}

static int compare_rates(const void *left, const void *right)
{
    return (*(const double *)left > *(const double *)right) -
           (*(const double *)left < *(const double *)right);
}

/* The median rate of that model's matrix products, or with NULL of the all-reduces. Of two middle
 * rates the faster is taken, so that one of only two hosts can be named. */
static double find_usual_rate(const struct tested_host *hosts, size_t count, const char *model)
{
    double *rates = mem_array(count, sizeof *rates);
    size_t used = 0;
    for (const struct tested_host *host = hosts; host < hosts + count; host++) {
        rates[used] = model ? host->product_rate : host->reduce_rate;
        used += rates[used] > 0 && (!model || text_equal(host->model, model));
    }
    qsort(rates, used, sizeof *rates, compare_rates);
    double usual = used ? rates[used / 2] : 0;
    free(rates);
    return usual;
}

/* Whether the host has had two partners, and one has done far better with another host. The other
 * partner may be bad too. */
static bool is_worse_than_partners(const struct tested_host *hosts, const struct tested_host *host)
{
    size_t better = 0;
    for (size_t i = 0; i < host->partners.count; i++)
        better += hosts[host->partners.items[i]].reduce_rate > host->reduce_rate * SLOW_REDUCE;
    return host->partners.count >= 2 && better > 0;
}

static bool has_slow_link(const struct tested_host *hosts, const struct tested_host *host,
                          double usual_rate)
{
    return is_worse_than_partners(hosts, host) && host->reduce_rate > 0 &&
           usual_rate >= host->reduce_rate * SLOW_REDUCE;
}

void pair_rounds_choose_retests(struct tested_host *hosts, size_t count, struct numbers *pairs)
{
    struct numbers order = list_fastest_first(hosts, count);
    double usual_rate = find_usual_rate(hosts, count, NULL);
    size_t fastest = 0;
    for (size_t i = order.count; i > fastest + 1; i--)
        if (has_slow_link(hosts, &hosts[order.items[i - 1]], usual_rate))
            add_pair(hosts, order.items[i - 1], order.items[fastest++], pairs);
    numbers_free(&order);
}

static struct host_verdict judge_host(const struct tested_host *hosts,
                                      const struct tested_host *host, double usual_product,
                                      const struct pair_verdicts *verdicts)
{
    if (host->error && verdicts->usual_product_rate > 0)
        return (struct host_verdict){
            HOST_BROKEN,
            str_format("its PyTorch fails, where that of others works: %s", host->error)};
    if (is_worse_than_partners(hosts, host) && host->reduce_error && !(host->reduce_rate > 0))
        return (struct host_verdict){
            HOST_BROKEN, str_format("an all-reduce fails with each of its partners, and works "
                                    "between others: %s",
                                    host->reduce_error)};
    if (host->product_rate > 0 && usual_product >= host->product_rate * SLOW_PRODUCT)
        return (struct host_verdict){
            HOST_SLOW, str_format("a matrix product on its %s takes %.1f times as long as on the "
                                  "other hosts: %.1f GFLOP/s against %.1f",
                                  host->slowest_device, usual_product / host->product_rate,
                                  host->product_rate / 1e9, usual_product / 1e9)};
    double usual = verdicts->usual_reduce_rate;
    if (has_slow_link(hosts, host, usual))
        return (struct host_verdict){
            HOST_SLOW,
            str_format(
                "an all-reduce with each of its partners takes %.1f times as long as between "
                "the other hosts: %s/s against %s/s",
                usual / host->reduce_rate, text_size((uint64_t)host->reduce_rate).text,
                text_size((uint64_t)usual).text)};
    return (struct host_verdict){0};
}

struct pair_verdicts pair_rounds_judge(const struct tested_host *hosts, size_t count)
{
    struct pair_verdicts verdicts = {.hosts = mem_array(count, sizeof *verdicts.hosts),
                                     .count = count,
                                     .usual_reduce_rate = find_usual_rate(hosts, count, NULL)};
    for (size_t i = 0; i < count && !(verdicts.usual_product_rate > 0); i++)
        if (hosts[i].product_rate > 0)
            verdicts.usual_product_rate = find_usual_rate(hosts, count, hosts[i].model);
    const char *model = NULL;
    double usual_product = 0;
    bool has_broken_host = false;
    for (size_t i = 0; i < count; i++) {
        if (hosts[i].model && !text_equal(hosts[i].model, model)) {
            model = hosts[i].model;
            usual_product = find_usual_rate(hosts, count, model);
        }
        verdicts.hosts[i] = judge_host(hosts, &hosts[i], usual_product, &verdicts);
        has_broken_host = has_broken_host || verdicts.hosts[i].kind == HOST_BROKEN;
    }
    for (size_t i = 0; i < count && !has_broken_host && !verdicts.common_error; i++)
        verdicts.common_error = hosts[i].error ? hosts[i].error : hosts[i].reduce_error;
    return verdicts;
}

void pair_verdicts_free(struct pair_verdicts *verdicts)
{
    for (size_t i = 0; i < verdicts->count; i++)
        free(verdicts->hosts[i].evidence);
    free(verdicts->hosts);
}

void tested_host_free(struct tested_host *host)
{
    free(host->model);
    free(host->error);
    free(host->slowest_device);
    free(host->reduce_error);
    numbers_free(&host->partners);
}
