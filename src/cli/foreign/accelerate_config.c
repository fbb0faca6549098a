#include "cli/foreign/accelerate_config.h"

#include "base/env.h"
#include "base/file.h"
#include "base/text.h"
#include "cli/foreign/translation.h"
#include "job/config/tree.h"
#include "job/launchers/installation.h"

#include <stdlib.h>

enum { LARGEST_CONFIG = 1 << 20 };

/* Each key of the file, and the setting that it gives. A key without a setting is accepted and
 * ignored, as by Accelerate's launcher. */
static const char *const top_keys[][2] = {
    {"compute_environment", "compute_environment"},
    {"distributed_type", "distributed_type"},
    {"mixed_precision", "mixed_precision"},
    {"use_cpu", "use_cpu"},
    {"debug", "debug"},
    {"num_processes", "num_processes"},
    {"num_machines", "num_machines"},
    {"machine_rank", "machine_rank"},
    {"gpu_ids", "gpu_ids"},
    {"main_process_ip", "main_process_ip"},
    {"main_process_port", "main_process_port"},
    {"dynamo_backend", "dynamo_backend"},
    {"fp16", "fp16"},
    {"rdzv_backend"},
    {"same_network"},
    {"enable_cpu_affinity"},
    {"main_training_function"},
    {"downcast_bf16"},
    {"command_file"},
    {"commands"},
};

static int refuse(const struct node *node, const char *problem, struct error *err)
{
    error_set(err, "%s; compare with a file that 'accelerate config' writes", problem);
    error_locate(err, node->origin);
    return -1;
}

static bool is_null(const struct node *value)
{
    return value->kind == NODE_TEXT &&
           text_is_among(value->text, (const char *const[]){"", "~", "null", "Null", "NULL", NULL});
}

/* A list, such as that of gpu_ids, is what the flag writes with commas. */
static int offer(const char *key, const struct node *value, struct translation *translation)
{
    struct buffer text = {0};
    bool is_plain = value->kind != NODE_MAP;
    for (size_t i = 0; i < value->count && is_plain; i++)
        if ((is_plain = value->items[i]->kind == NODE_TEXT))
            buffer_printf(&text, "%s%s", i ? "," : "", value->items[i]->text);
    if (is_plain && !is_null(value))
        env_offer(&translation->settings, key,
                  value->kind == NODE_TEXT ? value->text : buffer_text(&text));
    buffer_free(&text);
    return is_plain ? 0 : refuse(value, "expected one value", translation->err);
}

/* Keys that no flag has are left alone, as Accelerate leaves them. */
static int read_section(const char *name, const struct node *body, struct translation *translation)
{
    const char *prefix = text_equal(name, "fsdp_config")  ? "fsdp_"
                         : text_equal(name, "fp8_config") ? "fp8_"
                                                          : "";
    struct strv keys = {0};
    int result = 0;
    for (size_t i = 0; i + 1 < body->count && result == 0; i += 2) {
        const struct node *key = body->items[i];
        if (key->kind != NODE_TEXT || strchr(key->text, '=')) {
            result = refuse(key, "expected a name", translation->err);
            break;
        }
        strv_printf(&keys, "%s%s", text_starts_with(key->text, prefix) ? "" : prefix, key->text);
        result = offer(keys.items[keys.count - 1], body->items[i + 1], translation);
    }
    char *list = strv_join(&keys, ",");
    if (text_equal(name, "deepspeed_config"))
        env_set(&translation->settings, "config-fields", list);
    if (text_equal(name, "parallelism_config") && keys.count)
        env_set(&translation->settings, "config-has-parallelism", "1");
    free(list);
    strv_free(&keys);
    return result;
}

static int read_entry(const struct node *name, const struct node *value,
                      struct translation *translation)
{
    if (name->kind != NODE_TEXT)
        return refuse(name, "expected a name", translation->err);
    if (text_starts_with(name->text, "tpu_"))
        return 0;
    if (text_ends_with(name->text, "_config") && (value->kind == NODE_MAP || is_null(value)))
        return read_section(name->text, value, translation);
    for (size_t i = 0; i < COUNT_OF(top_keys); i++)
        if (text_equal(name->text, top_keys[i][0]))
            return top_keys[i][1] ? offer(top_keys[i][1], value, translation) : 0;
    return refuse(name, "Accelerate has no such setting for a cluster", translation->err);
}

int accelerate_config_parse(const char *path, const struct buffer *text,
                            struct translation *translation)
{
    struct tree tree = {0};
    int result = tree_parse(&tree, path, text, translation->err);
    const struct node *root = result == 0 ? tree.root : NULL;
    if (root && root->kind != NODE_MAP)
        result = refuse(root, "expected settings, such as distributed_type", translation->err);
    for (size_t i = 0; root && result == 0 && i + 1 < root->count; i += 2)
        result = read_entry(root->items[i], root->items[i + 1], translation);
    if (result == 0 && !translation_get(translation, "distributed_type"))
        result =
            fail(translation->err, "%s has no distributed_type; add one, such as MULTI_GPU", path);
    tree_free(&tree);
    return result;
}

int accelerate_config_read(struct translation *translation)
{
    const char *stated = translation_get(translation, "config_file");
    char *path = stated ? str_copy(stated) : installation_name_accelerate_config(translation->env);
    struct buffer text = {0};
    int result = 0;
    if (stated || (path_is_file(path) && !translation_get(translation, "cpu")))
        result = file_read_named("Accelerate's config file", path, LARGEST_CONFIG, &text,
                                 translation->err) < 0
                     ? -1
                     : accelerate_config_parse(path, &text, translation);
    buffer_free(&text);
    free(path);
    return result;
}
