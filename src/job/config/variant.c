#include "job/config/variant.h"

#include "base/env.h"
#include "base/text.h"
#include "job/config/compose.h"
#include "job/config/role_config.h"
#include "job/launchers/inner.h"

#include <stdlib.h>

static int assign(struct job_config *config, const char *assignment, struct error *err)
{
    /* Flags for hosts add up, so the sweep's own hosts are cleared first. */
    static const char *const host_options[] = {"hosts", "hostfile", NULL};
    char *assigned = str_slice(assignment, env_name_length(assignment));
    bool names_hosts =
        env_name_matches(assigned, host_options) && job_config_resolve_option(config, assigned);
    free(assigned);
    if (names_hosts)
        for (const char *const *name = host_options; *name; name++)
            job_config_add_flag(config, job_config_find_option(*name), "", NULL);
    char *text = text_starts_with(assignment, "env.")
                     ? str_format("env=%s", assignment + strlen("env."))
                     : str_copy(assignment);
    int result = job_config_add_assignment(config, text, err);
    free(text);
    return result;
}

int variant_compose(struct variant *variant, const struct job *original,
                    const struct strv *assignments, const char *run_id, struct error *err)
{
    const struct job_config *source = original->view->config;
    struct job_config *config = &variant->config;
    *variant = (struct variant){
        .run_id = str_copy(run_id), .config = *source, .borrowed_count = source->count};
    config->settings = NULL;
    for (size_t i = 0; i < source->count; i++) {
        config->settings = mem_grow(config->settings, i, sizeof *config->settings);
        config->settings[i] = source->settings[i];
    }
    job_init(&variant->job, VERB_RUN, variant->run_id);
    variant->job.file = str_copy_or_null(original->file);
    for (size_t i = 0; i < assignments->count; i++)
        if (assign(config, assignments->items[i], err) < 0)
            return -1;
    if (compose_job(config, &original->command, original->has_dashes, &variant->job, NULL, err) < 0)
        return -1;
    return inner_launcher_check(&variant->job, NULL, true, err);
}

void variant_free(struct variant *variant)
{
    job_free(&variant->job);
    for (size_t i = variant->borrowed_count; i < variant->config.count; i++) {
        free(variant->config.settings[i].name);
        free(variant->config.settings[i].text);
    }
    free(variant->config.settings);
    free(variant->run_id);
}
