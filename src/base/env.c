#include "base/env.h"

#include "base/file.h"

#include <stdlib.h>
#include <string.h>

size_t env_name_length(const char *entry)
{
    return (size_t)(strchrnul(entry, '=') - entry);
}

static size_t find(const struct strv *env, const char *name)
{
    size_t length = env_name_length(name);
    size_t i = 0;
    for (; i < env->count; i++)
        if (strncmp(env->items[i], name, length) == 0 && env->items[i][length] == '=')
            break;
    return i;
}

const char *env_get(const struct strv *env, const char *name)
{
    size_t i = find(env, name);
    return i < env->count ? env->items[i] + env_name_length(name) + 1 : NULL;
}

static void put_owned(struct strv *env, char *entry)
{
    size_t i = find(env, entry);
    if (i < env->count)
        str_replace(&env->items[i], entry);
    else
        strv_add_owned(env, entry);
}

const char *env_text(const struct strv *env, const char *name)
{
    const char *value = env_get(env, name);
    return value ? value : "";
}

double env_number(const struct strv *env, const char *name)
{
    return strtod(env_text(env, name), NULL);
}

void env_list(const struct strv *env, const char *name, struct strv *values)
{
    size_t length = env_name_length(name);
    for (size_t i = 0; i < env->count; i++)
        if (strncmp(env->items[i], name, length) == 0 && env->items[i][length] == '=')
            strv_add(values, env->items[i] + length + 1);
}

void env_put(struct strv *env, const char *entry)
{
    put_owned(env, str_copy(entry));
}

void env_put_all(struct strv *env, const struct strv *entries)
{
    for (size_t i = 0; i < entries->count; i++)
        env_put(env, entries->items[i]);
}

void env_set(struct strv *env, const char *name, const char *value)
{
    put_owned(env, str_format("%.*s=%s", (int)env_name_length(name), name, value));
}

void env_unset(struct strv *env, const char *name)
{
    size_t i = find(env, name);
    if (i < env->count)
        strv_remove(env, i);
}

void env_prepend(struct strv *env, const char *name, const char *directory)
{
    /* A trailing colon would put the working directory on the path. */
    const char *old = env_get(env, name);
    char *value = old && *old ? str_format("%s:%s", directory, old) : str_copy(directory);
    env_set(env, name, value);
    free(value);
}

void env_select(const struct strv *env, const struct strv *names, struct strv *selected)
{
    for (size_t i = 0; i < names->count; i++) {
        const char *value = env_get(env, names->items[i]);
        if (value)
            env_set(selected, names->items[i], value);
    }
}

bool env_name_matches(const char *name, const char *const *patterns)
{
    size_t length = env_name_length(name);
    for (; *patterns; patterns++) {
        if (**patterns != *name)
            continue;
        size_t fixed = strcspn(*patterns, "*");
        bool fits = (*patterns)[fixed] ? length >= fixed : length == fixed;
        if (fits && strncmp(name, *patterns, fixed) == 0)
            return true;
    }
    return false;
}

void env_drop(struct strv *env, bool (*unwanted)(const char *entry))
{
    for (size_t i = env->count; i > 0; i--)
        if (unwanted(env->items[i - 1]))
            strv_remove(env, i - 1);
}

void env_offer(struct strv *env, const char *name, const char *value)
{
    if (!env_get(env, name))
        env_set(env, name, value);
}

char *env_find_program(const struct strv *env, const char *name)
{
    return path_search(env_get(env, "PATH"), (const char *const[]){name, NULL});
}

void env_install(const struct strv *env)
{
    clearenv();
    for (size_t i = 0; i < env->count; i++) {
        const char *equals = strchr(env->items[i], '=');
        char *name = str_slice(env->items[i], env_name_length(env->items[i]));
        if (equals)
            setenv(name, equals + 1, true);
        free(name);
    }
}
