#include "prepare/check/links.h"

#include "base/text.h"

#include <stdlib.h>

/* A host is odd only beyond these, since a busy machine alone can cost a factor of a few. */
#define SLOW_TRIP 0.002
#define TRIP_FACTOR 10
#define RATE_FACTOR 8
#define LARGEST_SKEW 1.0

struct samples {
    double *items;
    size_t count;
};

static void add_sample(struct samples *samples, double value)
{
    samples->items = mem_grow(samples->items, samples->count, sizeof value);
    samples->items[samples->count++] = value;
}

static double magnitude(double value)
{
    return value < 0 ? -value : value;
}

static int nearer_zero_first(const void *left, const void *right)
{
    double a = magnitude(*(const double *)left);
    double b = magnitude(*(const double *)right);
    return (a > b) - (a < b);
}

/* Of two middle values, `prefers_small` takes the one nearer zero. Frees the samples. */
static double take_median(struct samples *samples, bool prefers_small)
{
    if (samples->count == 0)
        return 0;
    qsort(samples->items, samples->count, sizeof(double), nearer_zero_first);
    double median = samples->items[(samples->count - prefers_small) / 2];
    free(samples->items);
    *samples = (struct samples){0};
    return median;
}

static const char *label_of(const struct findings *findings, size_t host)
{
    return findings->hosts->items[host].label;
}

static size_t find_busiest(const struct links *links, char *const *faults, size_t host_count,
                           size_t *most)
{
    size_t *counts = mem_array(host_count, sizeof *counts);
    size_t busiest = 0;
    for (size_t i = 0; i < links->count; i++) {
        counts[links->items[i].from] += faults[i] != NULL;
        counts[links->items[i].to] += faults[i] != NULL;
    }
    for (size_t host = 0; host < host_count; host++)
        busiest = counts[host] > counts[busiest] ? host : busiest;
    *most = counts[busiest];
    free(counts);
    return busiest;
}

/* Blames the host with the most faulty links, and repeats that with the remaining faults. If all of
 * a host's faults are with one peer, both are named. `faults` has a text or NULL for each link, and
 * is left all NULL. */
static void blame(const struct links *links, char **faults, struct check_id check,
                  struct findings *findings)
{
    size_t most = 0;
    for (size_t host; (host = find_busiest(links, faults, findings->hosts->count, &most)), most;) {
        struct strv others = {0};
        struct buffer example = {0};
        for (size_t i = 0; i < links->count; i++) {
            const struct link *link = &links->items[i];
            const char *other = label_of(findings, link->from == host ? link->to : link->from);
            if (!faults[i] || (link->from != host && link->to != host))
                continue;
            if (others.count == 0)
                buffer_printf(&example, "from %s to %s, %s", label_of(findings, link->from),
                              label_of(findings, link->to), faults[i]);
            if (!strv_contains(&others, other))
                strv_add(&others, other);
            str_replace(&faults[i], NULL);
        }
        if (others.count > 1)
            buffer_printf(&example, "; the like between %s and %zu other hosts in all",
                          label_of(findings, host), others.count);
        struct finding *finding = findings_add(findings, check, buffer_take(&example));
        strv_add(&finding->hosts, label_of(findings, host));
        if (others.count == 1)
            strv_add_all(&finding->hosts, &others);
        strv_free(&others);
    }
}

static void judge_reach(const struct links *links, char **faults, struct findings *findings)
{
    for (size_t i = 0; i < links->count; i++)
        faults[i] = str_copy_or_null(links->items[i].problem);
    blame(links, faults,
          (struct check_id){"reachability", true,
                            "have its firewall admit TCP from the other hosts, on any port, or "
                            "choose another network with --iface"},
          findings);
}

static void judge_trips(const struct links *links, char **faults, struct findings *findings)
{
    struct samples trips = {0};
    double best = 0;
    for (size_t i = 0; i < links->count; i++) {
        const struct link *link = &links->items[i];
        if (!link->problem) {
            best = trips.count && best < link->trip ? best : link->trip;
            add_sample(&trips, link->trip);
        }
    }
    if (trips.count == 0)
        return;
    double median = take_median(&trips, true);
    strv_printf(&findings->facts, "round trip\t%.2f ms at the median", median * 1000);
    /* Among four hosts or fewer, a slow one has a part in half of the links. */
    double usual = findings->hosts->count > 4 ? median : best;
    for (size_t i = 0; i < links->count; i++) {
        const struct link *link = &links->items[i];
        if (!link->problem && link->trip > SLOW_TRIP && link->trip > usual * TRIP_FACTOR)
            faults[i] = str_format("a round trip takes %.1f ms, and %.2f ms elsewhere",
                                   link->trip * 1000, usual * 1000);
    }
    blame(
        links, faults,
        (struct check_id){"latency", false,
                          "check its load, cable and switch port, or leave it out with --exclude"},
        findings);
}

static void judge_rates(const struct links *links, char **faults, struct findings *findings)
{
    struct samples rates = {0};
    for (size_t i = 0; i < links->count; i++)
        if (links->items[i].was_loaded)
            add_sample(&rates, links->items[i].rate);
    if (rates.count == 0)
        return;
    double usual = take_median(&rates, false);
    strv_printf(&findings->facts, "bandwidth\t%s/s at the median, over one TCP connection",
                text_size((uint64_t)usual).text);
    for (size_t i = 0; i < links->count; i++) {
        const struct link *link = &links->items[i];
        if (link->was_loaded && link->rate * RATE_FACTOR < usual)
            faults[i] =
                str_format("TCP carries %s/s, and %s/s elsewhere",
                           text_size((uint64_t)link->rate).text, text_size((uint64_t)usual).text);
    }
    blame(links, faults,
          (struct check_id){"bandwidth", false,
                            "check the speed that its card has agreed on (ethtool) and its cable, "
                            "or leave it out with --exclude"},
          findings);
}

static void judge_mtus(const struct links *links, char **faults, struct findings *findings)
{
    static const char remedy[] =
        "have the same MTU set on every host, and a switch that carries it";
    char **texts = findings_make_texts(findings);
    size_t known = findings->count;
    for (size_t i = 0; i < links->count; i++)
        if (links->items[i].mtu)
            str_replace(&texts[links->items[i].from], str_format("%u", links->items[i].mtu));
    findings_compare(findings, (struct check_id){"mtu", true, remedy}, "MTU", texts);
    free(texts);
    for (size_t i = 0; i < links->count && findings->count == known; i++)
        if (links->items[i].drops_large_packets)
            faults[i] = str_format("packets of %u bytes vanish, though small ones arrive",
                                   links->items[i].mtu);
    blame(links, faults, (struct check_id){"mtu", true, remedy}, findings);
}

static void judge_clocks(const struct links *links, struct findings *findings)
{
    struct samples *leads = mem_array(findings->hosts->count, sizeof *leads);
    char **texts = findings_make_texts(findings);
    for (size_t i = 0; i < links->count; i++)
        if (!links->items[i].problem)
            add_sample(&leads[links->items[i].to], links->items[i].lead);
    for (size_t host = 0; host < findings->hosts->count; host++) {
        double lead = take_median(&leads[host], true);
        if (magnitude(lead) > LARGEST_SKEW)
            texts[host] = str_format("its clock is %.0f s %s the others", magnitude(lead),
                                     lead > 0 ? "ahead of" : "behind");
    }
    findings_add_each(
        findings,
        (struct check_id){
            "clock", false,
            "have it keep time with NTP; logs, file times and Slurm's credentials depend on that"},
        texts);
    free(texts);
    free(leads);
}

size_t links_count_broken(const struct links *links)
{
    size_t count = 0;
    for (size_t i = 0; i < links->count; i++)
        count += links->items[i].problem != NULL;
    return count;
}

void links_judge(const struct links *links, struct findings *findings)
{
    char **faults = mem_array(links->count, sizeof *faults);
    judge_reach(links, faults, findings);
    judge_trips(links, faults, findings);
    judge_rates(links, faults, findings);
    judge_mtus(links, faults, findings);
    judge_clocks(links, findings);
    free(faults);
}

void links_free(struct links *links)
{
    for (size_t i = 0; i < links->count; i++)
        free(links->items[i].problem);
    free(links->items);
    *links = (struct links){0};
}
