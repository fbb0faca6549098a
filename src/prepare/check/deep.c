#include "prepare/check/deep.h"

#include "base/text.h"
#include "job/grouping.h"

#include <stdlib.h>

#define CHECK_NAME "deep"

static bool advance(void *context)
{
    return deep_check_advance(context);
}

static void add_obstacles(const struct deep_check *check, struct findings *findings)
{
    const char **obstacles = deep_check_obstacles(check);
    struct host_group *groups = NULL;
    size_t count = host_groups_make(deep_check_hosts(check), obstacles, &groups);
    for (size_t i = 0; i < count; i++) {
        struct finding *finding = findings_add(
            findings,
            (struct check_id){CHECK_NAME, false,
                              "give check the job's own --venv, --setup or --container"},
            str_format("--deep has not tested %s%s: %s", groups[i].labels.items[0],
                       groups[i].labels.count > 1 ? " and others" : "", groups[i].text));
        strv_add_all(&finding->hosts, &groups[i].labels);
    }
    host_groups_free(groups, count);
    free(obstacles);
}

static void add_verdicts(const struct deep_check *check, struct findings *findings)
{
    struct pair_verdicts verdicts = deep_check_judge(check);
    if (verdicts.usual_product_rate > 0)
        strv_printf(&findings->facts,
                    "matrix product\t%.0f GFLOP/s at the median, on each GPU or core",
                    verdicts.usual_product_rate / 1e9);
    if (verdicts.usual_reduce_rate > 0)
        strv_printf(&findings->facts, "all-reduce\t%s/s at the median, between two hosts",
                    text_size((uint64_t)verdicts.usual_reduce_rate).text);
    for (size_t i = 0; i < verdicts.count; i++) {
        const char *label = deep_check_hosts(check)->items[i].label;
        if (verdicts.hosts[i].kind == HOST_SOUND)
            continue;
        struct finding *finding = findings_add(
            findings,
            (struct check_id){CHECK_NAME, true,
                              "look for other work on the host and on its link, or leave it out "
                              "with --exclude"},
            str_format("%s: %s", label, verdicts.hosts[i].evidence));
        strv_add(&finding->hosts, label);
    }
    if (verdicts.common_error)
        findings_add(findings,
                     (struct check_id){CHECK_NAME, true,
                                       "see that PyTorch works there, or choose another network "
                                       "with --iface"},
                     str_format("the test with PyTorch fails, by no one host's fault: %s",
                                verdicts.common_error));
    pair_verdicts_free(&verdicts);
}

int deep_perform(struct deep_check *check, struct findings *findings)
{
    deep_check_begin(check, NULL);
    loop_run(advance, check, NEVER);
    add_verdicts(check, findings);
    add_obstacles(check, findings);
    return deep_check_stop_signal(check);
}
