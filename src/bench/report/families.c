#include "bench/report/families.h"

#include "base/env.h"
#include "base/file.h"
#include "base/text.h"

#include <stdlib.h>

static bool is_size_option(const char *name)
{
    static const char *const names[] = {"ranks",   "nodes",   "ranks-per-node", "hosts", "hostfile",
                                        "exclude", "devices", "replicas",       NULL};
    return env_name_matches(name, names);
}

static bool differ_only_in(const struct study_case *a, const struct study_case *b, const char *name)
{
    bool are_alike = a->params.count == b->params.count;
    for (size_t i = 0; are_alike && i < a->params.count; i++)
        are_alike = strv_contains(&b->params, a->params.items[i]) ||
                    env_name_matches(a->params.items[i], (const char *[]){name, NULL});
    return are_alike;
}

/* A job's own parameter may give the size too. More ranks on the same sockets are no more hardware.
 */
static bool gives_size(const struct study_case *cases, size_t count, const char *name)
{
    if (is_size_option(name) || text_equal(name, "ranks-per-socket"))
        return is_size_option(name);
    for (const struct study_case *a = cases; a < cases + count; a++)
        for (const struct study_case *b = cases; b < a; b++)
            if (study_size(a->extent) != study_size(b->extent) && differ_only_in(a, b, name))
                return true;
    return false;
}

void families_of_sweep(struct study_case *cases, size_t count, const char *prefix)
{
    struct strv verdicts = {0};
    for (struct study_case *own = cases; own < cases + count; own++) {
        struct strv others = {0};
        for (size_t i = 0; i < own->params.count; i++) {
            char *name = str_slice(own->params.items[i], env_name_length(own->params.items[i]));
            if (!env_get(&verdicts, name))
                env_set(&verdicts, name, gives_size(cases, count, name) ? "size" : "");
            if (!*env_text(&verdicts, name))
                strv_add(&others, own->params.items[i]);
            free(name);
        }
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

/* A job file's settings say what the job is, whatever its size has made of the words. */
char *families_of_run(const json_t *plan)
{
    static const char *const idle[] = {"run-dir", "log", "quiet", "verbose", "json", NULL};
    const json_t *settings = json_object_get(plan, "settings");
    const json_t *words = first_words(plan);
    struct buffer family = {0};
    bool has_command = false;
    buffer_add_text(&family, "run ");
    for (size_t i = 0; i < json_array_size(settings); i++) {
        const char *name = stored_text(json_array_get(settings, i), "name");
        has_command = has_command || text_equal(name, "command");
        if (!is_size_option(name) && !env_name_matches(name, idle))
            buffer_printf(&family, "%s=%s\n", name,
                          stored_text(json_array_get(settings, i), "value"));
    }
    for (size_t i = 0; !has_command && i < json_array_size(words); i++)
        if (json_is_string(json_array_get(words, i)))
            buffer_printf(&family, "%s\n", json_string_value(json_array_get(words, i)));
    return buffer_take(&family);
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
