/* Translates a line of DeepSpeed's launcher. */
#include "base/env.h"
#include "base/file.h"
#include "base/text.h"
#include "cli/foreign/deepspeed_slots.h"
#include "cli/foreign/translation.h"
#include "job/bounds.h"
#include "job/hostfile.h"
#include "job/values.h"

#include <stdlib.h>
#include <strings.h>

#define USUAL_HOSTFILE "/job/hostfile"

enum { LARGEST_ENV_FILE = 1 << 20 };

static int read_choice(struct translation *translation, struct deepspeed_choice *choice)
{
    static const char *const counts[] = {"num_nodes", "num_gpus", "node_rank"};
    for (size_t i = 0; i < COUNT_OF(counts); i++)
        if (text_equal(translation_get(translation, counts[i]), "-1")) /* their default */
            env_unset(&translation->settings, counts[i]);
    *choice = (struct deepspeed_choice){env_text(&translation->settings, "include"),
                                        env_text(&translation->settings, "exclude"), 0, 0};
    if (translation_get_number(translation, "num_nodes", 1, &choice->most_hosts) < 0 ||
        translation_get_number(translation, "num_gpus", 1, &choice->slots) < 0)
        return -1;
    if ((*choice->include != 0) + (*choice->exclude != 0) + (choice->most_hosts || choice->slots) >
        1)
        return fail(translation->err, "--include, --exclude, and --num_nodes or --num_gpus exclude "
                                      "each other; keep one");
    return 0;
}

/* DeepSpeed would run a smaller job here if the hostfile that it is given is missing. */
static int read_hosts(const struct translation *translation, struct hosts *hosts)
{
    const char *path = translation_get(translation, "hostfile");
    if (!path && !path_is_file(USUAL_HOSTFILE))
        return 0;
    return hostfile_read(hosts, path ? path : USUAL_HOSTFILE, translation->err);
}

static void add_devices(struct translation *translation, const char *devices)
{
    strv_add_each(&translation->words, "--accelerator", "none", "-e");
    strv_printf(&translation->words, "CUDA_VISIBLE_DEVICES=%s", devices);
}

/* With no count and no list of slots, rankrun's own rule holds: a rank for each visible GPU. */
static int add_this_machine(struct translation *translation, struct deepspeed_choice choice)
{
    struct host here = {.name = "localhost", .slots = MAX_RANKS_PER_HOST};
    struct strv entries = {0};
    char *devices = NULL;
    if (choice.most_hosts > 1)
        return fail(translation->err, "--num_nodes %u needs a hostfile; give --hostfile",
                    choice.most_hosts);
    if (*choice.exclude)
        return fail(translation->err,
                    "--exclude cannot be honoured without a hostfile; use --include");
    if (!choice.slots && (!*choice.include || text_equal(choice.include, here.name))) {
        translation_add(translation, "-H", here.name);
        return 0;
    }
    int result = deepspeed_choose(&(struct hosts){.items = &here, .count = 1}, choice, &entries,
                                  &devices, translation->err);
    if (result == 0) {
        translation_add(translation, "-H", entries.items[0]);
        add_devices(translation, devices);
    }
    free(devices);
    strv_free(&entries);
    return result;
}

static int add_joining(struct translation *translation, const struct strv *entries)
{
    uint32_t node = UINT32_MAX;
    if (translation_get_number(translation, "node_rank", 0, &node) < 0 || node >= entries->count ||
        !translation_get(translation, "master_addr"))
        return fail(translation->err, "--no_ssh needs --master_addr, and a --node_rank below %zu",
                    entries->count);
    strv_printf(&translation->words, "--nodes=%zu", entries->count);
    translation_add(translation, "--engine", "join");
    translation_pass(translation, "node_rank", "--node-rank");
    translation_add(translation, "--ranks-per-node", strrchr(entries->items[node], ':') + 1);
    translation_pass(translation, "master_addr", "--link-addr");
    translation_pass(translation, "master_port", "--link-port");
    translation_add(translation, "--start-timeout", "10m");
    return 0;
}

static int add_launcher(struct translation *translation)
{
    static const char *const engines[][2] = {
        {"openmpi", "openmpi"}, {"mpich", "hydra"}, {"impi", "hydra"}, {"slurm", "slurm"}};
    for (size_t i = 0; i < COUNT_OF(engines); i++) {
        if (strcasecmp(env_text(&translation->settings, "launcher"), engines[i][0]) == 0) {
            translation_add(translation, "--engine", engines[i][1]);
            /* Only DeepSpeed's own per-node launcher adds --local_rank, and these go without it. */
            env_set(&translation->settings, "no_local_rank", "1");
            return translation_pass_words(translation, "launcher_args");
        }
    }
    if (translation_get(translation, "launcher_args"))
        return fail(translation->err, "--launcher_args cannot be honoured for pdsh, which is "
                                      "not run; use rankrun's --ssh-option");
    return 0;
}

/* DeepSpeed hands the value to a shell, which drops its quotes and expands it. */
static bool add_export(struct translation *translation, char *line)
{
    line += text_starts_with(line, "export ") ? strlen("export ") : 0;
    char *value = strchr(line, '=');
    if (!value || value_check_variable(line, translation->err) < 0)
        return false;
    *value++ = '\0';
    size_t length = strlen(value);
    bool is_quoted = length > 1 && strchr("'\"", *value) && value[length - 1] == *value;
    bool expands = *value != '\'' && strpbrk(value, "$`");
    if (is_quoted) {
        value[length - 1] = '\0';
        value++;
    }
    strv_add(&translation->words, expands ? "--setup" : "-e");
    strv_printf(&translation->words, expands ? "export %s=\"%s\"" : "%s=%s", line, value);
    return true;
}

static int add_exports(struct translation *translation, const char *path, const char *text)
{
    struct strv lines = {0};
    text_add_saved_lines(text, &lines);
    int result = 0;
    for (size_t i = 0; i < lines.count && result == 0; i++) {
        char *line = lines.items[i];
        if (*line && *line != '#' && !add_export(translation, line))
            result = fail(translation->err, "%s:%zu: expected NAME=VALUE", path, i + 1);
    }
    strv_free(&lines);
    return result;
}

static int add_env_files(struct translation *translation)
{
    const char *name = env_get(translation->env, "DS_ENV_FILE");
    const char *directories[] = {env_text(translation->env, "HOME"), "."};
    int result = 0;
    for (size_t i = 0; i < COUNT_OF(directories) && result == 0; i++) {
        char *path = path_join(directories[i], name ? name : ".deepspeed_env");
        struct buffer text = {0};
        if (path_is_file(path) && file_read_named("the variables in", path, LARGEST_ENV_FILE, &text,
                                                  translation->err) < 0)
            result = -1;
        else if (strlen(buffer_text(&text)) < text.length)
            result = fail(translation->err, "%s is not plain text; save it as UTF-8", path);
        else
            result = add_exports(translation, path, text.data);
        buffer_free(&text);
        free(path);
    }
    return result;
}

static int add_multi_node_settings(struct translation *translation)
{
    translation_pass(translation, "venv_script", "--setup");
    translation_add(translation, "--prepend", "PYTHONPATH=.");
    return add_launcher(translation) < 0 ? -1 : add_env_files(translation);
}

static int add_cluster(struct translation *translation, const struct strv *entries)
{
    bool is_multi = entries->count > 1 || translation_get(translation, "force_multi");
    if (is_multi && translation_get(translation, "no_ssh"))
        return add_joining(translation, entries);
    if (!is_multi) { /* DeepSpeed too runs a lone host's ranks here, whatever the host's name */
        strv_printf(&translation->words, "--hosts=localhost%s", strrchr(entries->items[0], ':'));
        return 0;
    }
    strv_add(&translation->words, "-H");
    strv_add_owned(&translation->words, strv_join(entries, ","));
    translation_pass(translation, "ssh_port", "--ssh-port");
    return add_multi_node_settings(translation);
}

static int add_to_chosen_hosts(struct translation *translation, struct deepspeed_choice choice)
{
    if (*choice.include || *choice.exclude || translation_get(translation, "hostfile"))
        return fail(translation->err,
                    "--hostfile, --include and --exclude cannot be honoured where rankrun chooses "
                    "the hosts; give --num_nodes and --num_gpus");
    if (choice.most_hosts)
        translation_add_nodes(translation, 0, choice.most_hosts);
    if (choice.slots)
        strv_printf(&translation->words, "--ranks-per-node=%u", choice.slots);
    return add_multi_node_settings(translation);
}

static int add_hosts(struct translation *translation)
{
    struct deepspeed_choice choice;
    struct hosts hosts = {0};
    struct strv entries = {0};
    char *devices = NULL;
    if (read_choice(translation, &choice) < 0)
        return -1;
    if (translation->chooses_hosts)
        return add_to_chosen_hosts(translation, choice);
    int result = read_hosts(translation, &hosts);
    if (result == 0 && hosts.count == 0) {
        result = add_this_machine(translation, choice);
        if (result == 0 && translation_get(translation, "force_multi"))
            result = add_multi_node_settings(translation);
    } else if (result == 0 && choice.most_hosts > hosts.count) {
        result = fail(translation->err,
                      "--num_nodes asks for %u hosts, but the hostfile has %zu; "
                      "lower it",
                      choice.most_hosts, hosts.count);
    } else if (result == 0 && (result = deepspeed_choose(&hosts, choice, &entries, &devices,
                                                         translation->err)) == 0) {
        add_devices(translation, devices);
        result = add_cluster(translation, &entries);
    }
    free(devices);
    strv_free(&entries);
    hosts_free(&hosts);
    return result;
}

static int add_program(struct translation *translation)
{
    bool is_module = translation_get(translation, "module") != NULL;
    bool is_python = !translation_get(translation, "no_python");
    return translation_get(translation, "no_local_rank")
               ? translation_add_program(translation, is_module, is_python)
               : translation_add_ranked_program(translation, "--local_rank", is_module, is_python);
}

static int translate(struct translation *translation)
{
    const char *level = env_text(&translation->settings, "log_level");
    translation_add(translation, "--framework", "deepspeed");
    translation_add_default(translation, "--overcommit", NULL);
    translation_add_default(translation, "--label", "none");
    if (translation_get(translation, "bind_cores_to_rank"))
        translation_add(translation, "--bind", "cores");
    else
        translation_add_default(translation, "--bind", "none");
    if (!translation->chooses_hosts) {
        env_offer(&translation->settings, "master_port", "29500");
        translation_pass(translation, "master_port", "--master-port");
        translation_pass(translation, "master_addr", "--master-addr");
    }
    if (!text_equal(translation_get(translation, "enable_each_rank_log"), "None")) /* its default */
        translation_pass_log_directory(translation, "enable_each_rank_log");
    if (translation_get(translation, "quiet") || strcasecmp(level, "error") == 0 ||
        strcasecmp(level, "critical") == 0)
        strv_add(&translation->words, "-q");
    return add_hosts(translation) < 0 ? -1 : add_program(translation);
}

const struct dialect dialect_deepspeed = {.name = "deepspeed",
                                          .programs = "deepspeed",
                                          .modules = "deepspeed.launcher.runner",
                                          .flags = &deepspeed_flags,
                                          .translate = translate};
