#include "bench/sweep/cases.h"

#include "base/env.h"
#include "base/text.h"
#include "bench/aliases.h"
#include "job/bounds.h"

#include <stdlib.h>

/* Splits at commas, except within brackets or a value in double quotes. Within quotes, "" is
 * a quote. */
static int split(const char *text, struct strv *pieces, struct error *err)
{
    struct buffer piece = {0};
    bool is_quoted = false;
    unsigned depth = 0;
    for (const char *at = text; *at; at++) {
        if (*at == '"' && is_quoted && at[1] == '"') {
            buffer_add(&piece, at++, 1);
        } else if (*at == '"' && (is_quoted || at == text || strchr(",=", at[-1]))) {
            is_quoted = !is_quoted;
        } else if (*at == ',' && !is_quoted && depth == 0) {
            strv_add_owned(pieces, buffer_take(&piece));
        } else {
            depth += !is_quoted && *at == '[';
            depth -= !is_quoted && *at == ']' && depth;
            buffer_add(&piece, at, 1);
        }
    }
    strv_add_owned(pieces, buffer_take(&piece));
    return is_quoted || depth ? fail(err, "a quote or a bracket is never closed; close it") : 0;
}

static int add_assignment(const struct job_config *config, struct strv *assignments,
                          const char *entry, const char *value, struct error *err)
{
    static const char *const unmeasured[] = {GROUP_OUTPUT, GROUP_FILES, (GROUP_FOR "*"), NULL};
    char *name = str_slice(entry, env_name_length(entry));
    str_replace(&name, text_trimmed(name));
    const struct option *option = job_config_resolve_option(config, name);
    int result = 0;
    if (option && env_name_matches(option->group, unmeasured))
        result = fail(err, "%s holds for the whole sweep; give it as an option", name);
    else if (env_get(assignments, option ? option->name : name))
        result = fail(err, "%s is given twice; keep one%s", name,
                      text_equal(name, "env") ? ", or write env.NAME=VALUE" : "");
    else
        env_set(assignments, option ? option->name : name, value);
    free(name);
    return result;
}

static int refuse(const char *flag, const char *text, struct error *err)
{
    char *masked = aliases_mask(text);
    error_extend(err, "%s '%.200s': %s", flag, masked, err->text);
    free(masked);
    return -1;
}

static struct strv *add_case(struct cases *cases)
{
    cases->items = mem_grow(cases->items, cases->count, sizeof *cases->items);
    return &cases->items[cases->count++];
}

/* A piece without a name belongs to the value before it, as in devices=0,1. */
static int read_chosen(const struct job_config *config, const char *text, struct strv *assignments,
                       struct error *err)
{
    struct strv pieces = {0};
    int result = split(text, &pieces, err);
    for (size_t i = 0; i < pieces.count && result == 0; i++) {
        const char *equals = strchr(pieces.items[i], '=');
        char **last = assignments->count ? &assignments->items[assignments->count - 1] : NULL;
        if (equals)
            result = add_assignment(config, assignments, pieces.items[i], equals + 1, err);
        else if (last && *pieces.items[i])
            str_replace(last, str_format("%s,%s", *last, pieces.items[i]));
        else
            result = fail(err, "expected NAME=VALUE between commas");
    }
    strv_free(&pieces);
    return result < 0 ? refuse("--case", text, err) : 0;
}

static int read_values(const char *text, struct strv *values, struct error *err)
{
    const char *list = strchr(text, '=') + 1;
    if (split(list, values, err) < 0)
        return -1;
    if (strv_contains(values, "") && !strstr(list, "\"\""))
        return fail(err, "a value is empty; check for an unset shell variable, or write \"\"");
    return 0;
}

static int multiply(const struct job_config *config, struct cases *cases, const char *text,
                    struct error *err)
{
    struct strv values = {0};
    struct cases product = {0};
    int result = read_values(text, &values, err);
    if (result == 0 && cases->count * values.count > MAX_CASES)
        result = fail(err, "that makes over %d cases; vary less", MAX_CASES);
    for (size_t i = 0; i < cases->count * values.count && result == 0; i++) {
        struct strv *assignments = add_case(&product);
        strv_add_all(assignments, &cases->items[i / values.count]);
        result = add_assignment(config, assignments, text, values.items[i % values.count], err);
    }
    cases_free(cases);
    *cases = product;
    strv_free(&values);
    return result < 0 ? refuse("--vary", text, err) : 0;
}

static bool are_equal(const struct strv *a, const struct strv *b)
{
    size_t shared = 0;
    while (a->count == b->count && shared < a->count && strv_contains(b, a->items[shared]))
        shared++;
    return shared == a->count && shared == b->count;
}

static int check_distinct(const struct cases *cases, struct error *err)
{
    for (size_t i = 0; i < cases->count; i++) {
        for (size_t other = 0; other < i; other++) {
            if (!are_equal(&cases->items[i], &cases->items[other]))
                continue;
            char *name = cases_name_masked(&cases->items[i]);
            error_set(err, "the case %.200s is there twice; drop one, and use --repeat", name);
            free(name);
            return -1;
        }
    }
    return 0;
}

int cases_list(const struct job_config *config, const struct strv *varied,
               const struct strv *chosen, struct cases *cases, struct error *err)
{
    *cases = (struct cases){0};
    for (size_t i = 0; i < chosen->count; i++)
        if (read_chosen(config, chosen->items[i], add_case(cases), err) < 0)
            return -1;
    if (cases->count == 0)
        add_case(cases);
    for (size_t i = 0; i < varied->count; i++)
        if (multiply(config, cases, varied->items[i], err) < 0)
            return -1;
    return check_distinct(cases, err);
}

void cases_free(struct cases *cases)
{
    for (size_t i = 0; i < cases->count; i++)
        strv_free(&cases->items[i]);
    free(cases->items);
}

char *cases_name(const struct strv *assignments)
{
    return assignments->count ? strv_join(assignments, ",") : str_copy("default");
}

char *cases_name_masked(const struct strv *assignments)
{
    struct strv masked = {0};
    for (size_t i = 0; i < assignments->count; i++)
        strv_add_owned(&masked, aliases_mask(assignments->items[i]));
    char *name = cases_name(&masked);
    strv_free(&masked);
    return name;
}
