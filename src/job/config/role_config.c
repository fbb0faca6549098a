#include "job/config/role_config.h"

#include "base/env.h"
#include "base/text.h"
#include "job/config/conditions.h"

#include <stdlib.h>

static size_t strength_of_layer(const struct setting *setting)
{
    return setting->is_parameter && setting->layer != LAYER_FLAGS ? LAYER_JOB - setting->layer
                                                                  : setting->layer;
}

/* Within a file, a role beats the top level, and a "when" beats what is outside any "when". */
static int compare_sources(const struct setting *a, const struct setting *b)
{
    const size_t keys[][2] = {{strength_of_layer(a), strength_of_layer(b)},
                              {a->role != NULL, b->role != NULL},
                              {a->guard, b->guard}};
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        if (keys[i][0] != keys[i][1])
            return keys[i][0] < keys[i][1] ? -1 : 1;
    return 0;
}

static int weakest_first(const void *left, const void *right)
{
    const struct setting *a = *(const struct setting *const *)left;
    const struct setting *b = *(const struct setting *const *)right;
    int order = compare_sources(a, b);
    return order ? order : (a > b) - (a < b);
}

int role_config_open(struct role_config *view, struct strv *warnings, struct error *err)
{
    const struct job_config *config = view->config;
    view->order = mem_array(config->count, sizeof(struct setting *));
    for (const struct setting *setting = config->settings;
         setting < config->settings + config->count; setting++)
        if (!setting->role || text_equal(setting->role, view->role))
            view->order[view->count++] = setting;
    qsort(view->order, view->count, sizeof(struct setting *), weakest_first);
    view->holds = mem_array(config->condition_count + 1, sizeof *view->holds);
    view->holds[0] = true;
    return conditions_settle(view, warnings, err);
}

void role_config_free(struct role_config *view)
{
    free(view->order);
    free(view->holds);
}

/* Some pairs of keys decide the same thing, so a stronger setting of either key cancels the other
 * key. */
static const char *find_alternative(const char *name)
{
    static const char *const pairs[][2] = {
        {"ranks-per-node", "ranks-per-socket"},
        {"hosts", "hostfile"},
        {"mpi", "no-mpi"},
        {"quiet", "verbose"},
        {"command", "module"},
        {"bench.metric", "bench.reader"},
    };
    for (size_t i = 0; i < COUNT_OF(pairs) * 2; i++)
        if (text_equal(name, pairs[i / 2][i % 2]))
            return pairs[i / 2][1 - (i % 2)];
    return text_equal(name, "env") ? "unset" : NULL;
}

static bool have_same_key(const struct setting *a, const struct setting *b)
{
    size_t length = env_name_length(a->text);
    return length == env_name_length(b->text) && strncmp(a->text, b->text, length) == 0;
}

/* `strong` has the same name as `weak`, or the alternative name. */
static bool cancels(const struct setting *strong, const struct setting *weak)
{
    /* These lists are replaced and not appended to: whoever names hosts means only those hosts. */
    static const char *const replaced_lists[] = {"hosts", "hostfile", "bench.case", NULL};
    static const char *const maps[] = {"env", "ssh-option", "bench.vary", NULL};
    bool is_same = text_equal(strong->name, weak->name);
    if (is_same && strong->replaces)
        return true;
    if (compare_sources(weak, strong) == 0)
        return false;
    if (is_same)
        return env_name_matches(weak->name, replaced_lists) ||
               (env_name_matches(weak->name, maps) && have_same_key(strong, weak));
    return text_equal(weak->name, "env") ? have_same_key(strong, weak) : *strong->text != '\0';
}

static size_t select_settings(const struct role_config *view, const char *name, bool is_parameter,
                              const struct setting ***selected)
{
    size_t count = 0;
    *selected = mem_array(view->count, sizeof(struct setting *));
    const char *alternative = is_parameter ? NULL : find_alternative(name);
    for (size_t i = 0; i < view->count; i++) {
        const struct setting *setting = view->order[i];
        bool is_named = *setting->name == *name && text_equal(setting->name, name);
        if (!view->holds[setting->guard] || setting->is_parameter != is_parameter ||
            !(is_named || (alternative && text_equal(setting->name, alternative))))
            continue;
        size_t kept = 0;
        bool may_cancel =
            count && (setting->replaces || compare_sources((*selected)[0], setting) != 0);
        for (size_t weak = 0; may_cancel && weak < count; weak++)
            if (!cancels(setting, (*selected)[weak]))
                (*selected)[kept++] = (*selected)[weak];
        count = may_cancel ? kept : count;
        if (is_named)
            (*selected)[count++] = setting;
    }
    return count;
}

size_t role_config_select(const struct role_config *view, const char *name,
                          const struct setting ***selected)
{
    return select_settings(view, name, false, selected);
}

size_t role_config_select_parameter(const struct role_config *view, const char *name,
                                    const struct setting ***selected)
{
    return select_settings(view, name, true, selected);
}
