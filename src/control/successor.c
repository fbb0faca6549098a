#include "control/successor.h"

#include "base/env.h"
#include "base/text.h"
#include "control/batch_job.h"
#include "control/sbatch.h"
#include "engine/slurm/queue.h"

#include <stdlib.h>

void successor_add_variables(struct strv *env)
{
    env_list(batch_job_facts(), SUCCESSOR_VARIABLE_FACT, env);
}

/* Of two such flags, sbatch takes the later. */
static void add_exclusion(struct strv *argv, const struct strv *avoided, size_t first)
{
    const char *own = job_find_argument(argv, "--exclude");
    own = own ? own : job_find_argument(argv, "-x");
    struct strv hosts = {0};
    if (own)
        strv_add(&hosts, own);
    strv_add_array(&hosts, avoided->items + first);
    char *list = strv_join(&hosts, ",");
    strv_printf(argv, "--exclude=%s", list);
    free(list);
    strv_free(&hosts);
}

static void avoid_hosts(struct strv *argv, const struct strv *env, const char *script,
                        const struct strv *avoided)
{
    for (size_t first = 0; first < avoided->count; first++) {
        struct strv trial = {0};
        strv_add_all(&trial, argv);
        add_exclusion(&trial, avoided, first);
        strv_add_each(&trial, "--test-only", script);
        bool is_possible =
            slurm_call(env, (const char *const *)trial.items, NULL, &(struct error){0}) == 0;
        strv_free(&trial);
        if (is_possible) {
            add_exclusion(argv, avoided, first);
            return;
        }
    }
}

char *successor_queue(const char *script, const char *predecessor, const struct strv *avoided,
                      struct error *err)
{
    static const char *const for_the_first_job[] = {"--hold", "-H", "--wait", "-W", NULL};
    struct strv argv = {0};
    struct strv env = {0};
    env_list(batch_job_facts(), SUCCESSOR_REQUEST_FACT, &argv);
    for (size_t i = argv.count; i > 0; i--)
        if (text_is_among(argv.items[i - 1], for_the_first_job))
            strv_remove(&argv, i - 1);
    if (job_find_argument(&argv, "--begin") || job_find_argument(&argv, "-b"))
        strv_add(&argv, "--begin=now");
    strv_printf(&argv, "--dependency=afterany:%s", predecessor);
    successor_add_variables(&env);
    env_put_all(&env, batch_job_pieces());
    avoid_hosts(&argv, &env, script, avoided);
    char *id = sbatch_submit(&argv, &env, script, err).job_id;
    strv_free(&env);
    strv_free(&argv);
    return id;
}
