#include "bench/stored.h"

#include "base/env.h"
#include "base/file.h"
#include "base/json.h"
#include "base/text.h"
#include "job/options.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>

bool stored_exists(const char *directory, const char *name)
{
    char *path = path_join(directory, name);
    bool exists = path_is_file(path);
    free(path);
    return exists;
}

json_t *stored_load(const char *directory, const char *name, struct error *err)
{
    char *path = path_join(directory, name);
    struct buffer text = {0};
    json_t *value = NULL;
    if (file_read(path, SIZE_MAX / 2, &text) < 0)
        error_set(err, "cannot read %s: %s; check the path", path, strerror(errno));
    else
        value = stored_json_parse(path, buffer_text(&text), err);
    buffer_free(&text);
    free(path);
    return value;
}

int stored_save_text(const char *directory, const char *name, const char *text, struct error *err)
{
    char *path = path_join(directory, name);
    int result = path_make_directories(directory, PRIVATE_DIRECTORY) < 0 ||
                         file_replace(path, text, strlen(text)) < 0
                     ? fail(err, "cannot write %s: %s; make room, or give --run-dir another place",
                            path, strerror(errno))
                     : 0;
    free(path);
    return result;
}

int stored_save(const char *directory, const char *name, const json_t *value, struct error *err)
{
    char *text = json_dumps(value, JSON_INDENT(1));
    str_replace(&text, str_format("%s\n", text));
    int result = stored_save_text(directory, name, text, err);
    free(text);
    return result;
}

/* A device that ranks share counts once. */
struct extent stored_extent(const json_t *plan, const char *role)
{
    json_t *hosts = json_object();
    struct extent extent = {0};
    const json_t *ranks = json_object_get(plan, "ranks");
    for (size_t i = 0; i < json_array_size(ranks); i++) {
        const json_t *rank = json_array_get(ranks, i);
        const json_t *devices = json_object_get(rank, "devices");
        if (role && !text_equal(json_text_at(rank, "role"), role))
            continue;
        if (!json_object_get(hosts, json_text_at(rank, "host")))
            json_object_set_new(hosts, json_text_at(rank, "host"), json_object());
        json_t *seen = json_object_get(hosts, json_text_at(rank, "host"));
        size_t before = json_object_size(seen);
        for (size_t device = 0; device < json_array_size(devices); device++)
            json_object_set_new(seen, json_string_value(json_array_get(devices, device)),
                                json_true());
        extent.devices += (uint32_t)(json_object_size(seen) - before);
        extent.ranks++;
    }
    extent.nodes = (uint32_t)json_object_size(hosts);
    json_decref(hosts);
    return extent;
}

void stored_read_params(const json_t *sweeps_case, struct strv *assignments)
{
    json_t *params = json_object_get(sweeps_case, "params");
    for (void *at = json_object_iter(params); at; at = json_object_iter_next(params, at))
        strv_printf(assignments, "%s=%s", json_object_iter_key(at),
                    json_text_at(params, json_object_iter_key(at)));
}

json_t *stored_describe_params(const struct strv *assignments)
{
    json_t *params = json_object();
    for (size_t i = 0; i < assignments->count; i++) {
        char *name = str_slice(assignments->items[i], env_name_length(assignments->items[i]));
        json_object_set_new(params, name, json_text(env_get(assignments, name)));
        free(name);
    }
    return params;
}

char *stored_name_directory(size_t number, const char *case_name)
{
    enum { LONGEST_SLUG = 80 };
    char *slug = str_format("%02zu-%.*s", number, LONGEST_SLUG, case_name);
    for (char *at = slug; *at; at++)
        if (!isalnum((unsigned char)*at) && !strchr("-.", *at))
            *at = *at == '=' ? '-' : '_';
    return slug;
}

char *stored_run_directory(const char *sweep, const json_t *sweeps_case, size_t repeat)
{
    return str_format("%s/%s/run-%zu", sweep,
                      path_last_name(json_text_at(sweeps_case, "directory")), repeat);
}

/* The option's field in the struct, or NULL if it has none there. */
static void *field_of(struct measuring *measuring, const struct option *option)
{
    size_t first = offsetof(struct command_flags, report.measuring);
    bool is_within = option->is_of_command && option->offset >= first &&
                     option->offset < first + sizeof *measuring;
    return is_within ? (char *)measuring + (option->offset - first) : NULL;
}

json_t *stored_describe_measuring(const struct measuring *measuring)
{
    struct measuring copy = *measuring;
    json_t *described = json_object();
    for (const struct option *option = options; option->name; option++) {
        void *field = field_of(&copy, option);
        if (field && option->kind == OPTION_FLAG && *(bool *)field)
            json_object_set_new(described, option->name, json_true());
        else if (field && option->kind != OPTION_FLAG && *(char **)field)
            json_object_set_new(described, option->name, json_text(*(char **)field));
    }
    return described;
}

struct measuring stored_merge_measuring(const struct measuring *given, const json_t *described)
{
    static const char *const of_the_lines[] = {"metric", "reader",          "unit",
                                               "scope",  "lower-is-better", NULL};
    struct measuring merged = *given;
    for (const struct option *option = options; option->name; option++) {
        void *field = field_of(&merged, option);
        const json_t *value = json_object_get(described, option->name);
        if (!field ||
            ((given->metric || given->reader) && text_is_among(option->name, of_the_lines)))
            continue;
        if (option->kind == OPTION_FLAG)
            *(bool *)field = *(bool *)field || json_is_true(value);
        else if (!*(const char **)field)
            *(const char **)field = json_string_value(value);
    }
    return merged;
}
