#include "bench/report/families.h"

#include "base/env.h"
#include "base/file.h"
#include "base/text.h"
#include "job/identity.h"

#include <stdlib.h>

static bool differ_only_in(const struct report_data_case *a, const struct report_data_case *b,
                           const char *name)
{
    bool are_alike = a->params.count == b->params.count;
    for (size_t i = 0; are_alike && i < a->params.count; i++)
        are_alike = strv_contains(&b->params, a->params.items[i]) ||
                    env_name_matches(a->params.items[i], (const char *[]){name, NULL});
    return are_alike;
}

bool families_match_params(const struct report_data_case *a, const struct report_data_case *b)
{
    return a->params.count && differ_only_in(a, b, "");
}

/* A model that takes more ranks is another model, not a larger job. */
static bool is_count(const struct report_data_case *own, const char *name)
{
    const char *value = env_text(&own->params, name);
    return *value && !value[strspn(value, "0123456789,")];
}

static int alphabetically(const void *left, const void *right)
{
    return strcmp(*(char *const *)left, *(char *const *)right);
}

/* A job's own parameter may give the size too. ranks-per-socket does not, as it adds
 * no hardware. */
static bool gives_size(const struct report_data_case *cases, size_t count, const char *name)
{
    if (identity_is_size(name) || text_equal(name, "ranks-per-socket"))
        return identity_is_size(name);
    for (const struct report_data_case *a = cases; a < cases + count; a++)
        for (const struct report_data_case *b = cases; b < a; b++)
            if (report_data_size(a->extent) != report_data_size(b->extent) && is_count(a, name) &&
                differ_only_in(a, b, name))
                return true;
    return false;
}

void families_of_sweep(struct report_data_case *cases, size_t count, const char *prefix)
{
    struct strv verdicts = {0};
    for (struct report_data_case *own = cases; own < cases + count; own++) {
        struct strv others = {0};
        for (size_t i = 0; i < own->params.count; i++) {
            char *name = str_slice(own->params.items[i], env_name_length(own->params.items[i]));
            if (!env_get(&verdicts, name))
                env_set(&verdicts, name, gives_size(cases, count, name) ? "size" : "");
            if (!*env_text(&verdicts, name))
                strv_add(&others, own->params.items[i]);
            free(name);
        }
        if (others.count)
            qsort(others.items, others.count, sizeof *others.items, alphabetically);
        char *text = strv_join(&others, ",");
        own->family = str_format("sweep %s%s", prefix, text);
        own->family_name = str_format("%s%s", prefix, text);
        free(text);
        strv_free(&others);
    }
    strv_free(&verdicts);
}

static const json_t *first_words(const json_t *plan)
{
    return json_object_get(json_array_get(json_object_get(plan, "ranks"), 0), "argv");
}

/* An older record has no digest, and then the first rank's words must do. */
char *families_of_run(const struct stored_run *record)
{
    char *words = json_dumps(first_words(record->plan), 0);
    const char *digest = record->job_digest;
    char *family = str_format("run %s", *digest || !words ? digest : words);
    free(words);
    return family;
}

char *families_name_run(const json_t *plan)
{
    const json_t *words = first_words(plan);
    const char *program = json_string_value(json_array_get(words, 0));
    for (size_t i = json_array_size(words); i > 0; i--) {
        const char *word = json_string_value(json_array_get(words, i - 1));
        program = word && text_ends_with(word, ".py") ? word : program;
    }
    return str_copy(program ? path_last_name(program) : "");
}
