/* Translates a line of 'accelerate launch'. */
#include "base/env.h"
#include "base/text.h"
#include "cli/foreign/accelerate_config.h"
#include "cli/foreign/torchrun.h"
#include "cli/foreign/translation.h"

#include <ctype.h>
#include <stdlib.h>
#include <strings.h>

static bool is_on(const struct translation *translation, const char *key)
{
    bool truth = false;
    return text_to_truth(env_text(&translation->settings, key), &truth) && truth;
}

static void set_switch(struct translation *translation, const char *key, bool is_set)
{
    env_set(&translation->settings, key, is_set ? "True" : "False");
}

static const char *const modes[][2] = {{"use_deepspeed", "DEEPSPEED"},
                                       {"use_fsdp", "FSDP"},
                                       {"use_megatron_lm", "MEGATRON_LM"},
                                       {"multi_gpu", "MULTI_GPU"}};

/* The file chooses the mode only if no flag has. Returns whether the mode is any of those above. */
static bool choose_mode(struct translation *translation)
{
    char *type = str_copy(env_text(&translation->settings, "distributed_type"));
    if (text_starts_with(type, "MULTI_") && !text_equal(type, "MULTI_CPU"))
        str_replace(&type, str_copy("MULTI_GPU"));
    bool is_typed = false;
    bool has_mode = false;
    for (size_t i = 0; i < COUNT_OF(modes); i++)
        is_typed = is_typed || is_on(translation, modes[i][0]);
    for (size_t i = 0; i < COUNT_OF(modes); i++) {
        bool is_chosen = is_typed ? is_on(translation, modes[i][0]) : text_equal(type, modes[i][1]);
        set_switch(translation, modes[i][0], is_chosen && !is_on(translation, "cpu"));
        has_mode = has_mode || is_on(translation, modes[i][0]);
    }
    bool has_parallelism =
        is_on(translation, is_typed ? "use_parallelism_config" : "config-has-parallelism");
    set_switch(translation, "use_parallelism_config", has_mode && has_parallelism);
    set_switch(translation, "dynamo", !is_on(translation, "use_deepspeed"));
    set_switch(translation, "fp8",
               text_equal(translation_get(translation, "mixed_precision"), "fp8"));
    free(type);
    return has_mode;
}

static int check_settings(const struct translation *translation)
{
    static const char *const precisions[] = {"", "no", "fp16", "bf16", "fp8", NULL};
    const char *place = translation_get(translation, "compute_environment");
    const char *type = env_text(&translation->settings, "distributed_type");
    const char *precision = env_text(&translation->settings, "mixed_precision");
    if ((place && !text_equal(place, "LOCAL_MACHINE")) || text_equal(type, "XLA") ||
        text_equal(type, "TPU"))
        return fail(translation->err, "the config file cannot be honoured: " ACCELERATE_NO_CLOUD);
    if (*type && !text_starts_with(type, "MULTI_") &&
        !text_is_among(type, (const char *const[]){"NO", "DEEPSPEED", "FSDP", "MEGATRON_LM", NULL}))
        return fail(translation->err,
                    "the config file's distributed_type is %.80s; give NO, MULTI_CPU, MULTI_GPU, "
                    "DEEPSPEED, FSDP or MEGATRON_LM",
                    type);
    if (!text_is_among(precision, precisions))
        return fail(translation->err,
                    "the config file's mixed_precision is %.80s; give 'no', fp16, bf16 or fp8",
                    precision);
    if (translation_get(translation, "deepspeed_inclusion_filter") ||
        translation_get(translation, "deepspeed_exclusion_filter"))
        return fail(translation->err,
                    "the config file's filter of hosts cannot be honoured: " ACCELERATE_NO_FILTER);
    return 0;
}

static void change_case(struct translation *translation, const char *key, int (*change)(int))
{
    char *value = str_copy(env_text(&translation->settings, key));
    for (char *at = value; *at; at++)
        *at = (char)change((unsigned char)*at);
    env_set(&translation->settings, key, value);
    free(value);
}

static int read_settings(struct translation *translation)
{
    bool has_typed_precision = translation_get(translation, "mixed_precision") != NULL;
    if (is_on(translation, "cpu") + is_on(translation, "multi_gpu") +
            is_on(translation, "use_deepspeed") + is_on(translation, "use_fsdp") >
        1)
        return fail(
            translation->err,
            "--cpu, --multi_gpu, --use_deepspeed and --use_fsdp exclude each other; keep one");
    if (accelerate_config_read(translation) < 0)
        return -1;
    if (is_on(translation, "fp16"))
        env_offer(&translation->settings, "mixed_precision", "fp16");
    if (!has_typed_precision && translation_get(translation, "mixed_precision")) {
        const char *fields = env_text(&translation->settings, "config-fields");
        char *more = str_format("%s%smixed_precision", fields, *fields ? "," : "");
        env_set(&translation->settings, "config-fields", more);
        free(more);
    }
    change_case(translation, "mixed_precision", tolower);
    change_case(translation, "offload_optimizer_device", tolower);
    change_case(translation, "offload_param_device", tolower);
    change_case(translation, "fsdp_reshard_after_forward", tolower);
    change_case(translation, "dynamo_backend", toupper);
    return check_settings(translation);
}

static void add_variable(struct translation *translation, const char *name, const char *value,
                         bool is_default)
{
    char *entry = str_format("%s=%s", name, value);
    (is_default ? translation_add_default : translation_add)(translation, "-e", entry);
    free(entry);
}

/* The library compares some of these as text, so they are spelt as the launcher spells them. */
static const char *spell(const struct launcher_flag *flag, const char *value)
{
    bool is_true = strcasecmp(value, "true") == 0;
    if (!is_true && strcasecmp(value, "false") != 0)
        return value;
    if (text_equal(flag->needs, "use_fsdp") || text_equal(flag->needs, "use_deepspeed"))
        return is_true ? "true" : "false";
    return is_true ? "True" : "False";
}

static void add_flag_variables(struct translation *translation)
{
    for (const struct launcher_flag *flag = accelerate_flags.list; flag->names; flag++) {
        const char *stated = translation_get(translation, dialect_flag_key(flag));
        const char *value = stated ? spell(flag, stated) : flag->preset;
        if (!flag->variable || !value || (flag->needs && !is_on(translation, flag->needs)))
            continue;
        bool is_prefix = !*flag->variable || text_ends_with(flag->variable, "_");
        char *name =
            is_prefix ? dialect_name_variable(flag->variable, flag) : str_copy(flag->variable);
        /* The library's own defaults for FSDP and its like are not all the launcher's. */
        add_variable(translation, name, value,
                     text_equal(value, flag->preset) &&
                         (!flag->needs || text_equal(flag->needs, "dynamo")));
        free(name);
    }
}

static void add_fp8_overrides(struct translation *translation)
{
    static const char *const names[] = {"ACCELERATE_FP8_OVERRIDE_FPROP",
                                        "ACCELERATE_FP8_OVERRIDE_DGRAD",
                                        "ACCELERATE_FP8_OVERRIDE_WGRAD"};
    struct strv values = {0};
    strv_add_split(&values, env_text(&translation->settings, "fp8_override_linear_precision"), ',');
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        bool truth = false;
        bool is_set = i < values.count && text_to_truth(values.items[i], &truth) && truth;
        add_variable(translation, names[i], is_set ? "True" : "False", false);
    }
    strv_free(&values);
}

static void add_variables(struct translation *translation)
{
    static const char *const switches[][2] = {
        {"use_deepspeed", "ACCELERATE_USE_DEEPSPEED=true"},
        {"use_fsdp", "ACCELERATE_USE_FSDP=true"},
        {"use_megatron_lm", "ACCELERATE_USE_MEGATRON_LM=true"},
        {"use_parallelism_config", "ACCELERATE_USE_PARALLELISM_CONFIG=true"},
        {"enable_cpu_affinity", "ACCELERATE_CPU_AFFINITY=1"},
        {"debug", "ACCELERATE_DEBUG_MODE=true"}};
    for (size_t i = 0; i < COUNT_OF(switches); i++)
        if (is_on(translation, switches[i][0]))
            translation_add(translation, "-e", switches[i][1]);
    add_flag_variables(translation);
    if (is_on(translation, "fp8"))
        add_fp8_overrides(translation);
    if (!is_on(translation, "use_deepspeed"))
        return;
    add_variable(translation, "ACCELERATE_CONFIG_DS_FIELDS",
                 env_text(&translation->settings, "config-fields"), false);
    translation_add(translation, "--prepend", "PYTHONPATH=.");
}

/* With such a hostfile, Accelerate starts all hosts itself. Otherwise the user starts it
 * on each. */
static const char *find_hostfile(const struct translation *translation, bool has_mode,
                                 uint32_t machines)
{
    const char *launcher = translation_get(translation, "deepspeed_multinode_launcher");
    if (!has_mode)
        return translation_get(translation, "mpirun_hostfile");
    return is_on(translation, "use_deepspeed") && machines > 1 &&
                   !text_equal(launcher, "standard") && !text_equal(launcher, "nossh")
               ? translation_get(translation, "deepspeed_hostfile")
               : NULL;
}

/* Puts the settings under the keys of torchrun's flags. */
static int describe_nodes(struct translation *translation, uint32_t machines)
{
    struct strv *settings = &translation->settings;
    const char *address = translation_get(translation, "main_process_ip");
    const char *port = translation_get(translation, "main_process_port");
    uint32_t machine = 0;
    if (translation_get_number(translation, "machine_rank", 0, &machine) < 0)
        return -1;
    bool is_joined = machines > 1 && !translation->chooses_hosts;
    if (is_joined && !address)
        return fail(translation->err,
                    "%u machines need --main_process_ip, or else name the hosts before the "
                    "launcher, as in 'rankrun -H a,b accelerate launch'",
                    machines);
    if (is_joined && machine >= machines)
        return fail(translation->err, "--machine_rank %u must be less than --num_machines",
                    machine);
    strv_printf(settings, "nnodes=%u", machines);
    if (is_joined) {
        strv_printf(settings,
                    strchr(address, ':') ? "rdzv-endpoint=[%s]:%s" : "rdzv-endpoint=%s:%s", address,
                    port ? port : "29500");
        strv_printf(settings, "node-rank=%u", machine);
    } else {
        env_unset(settings, "rdzv-backend");
        /* Accelerate too leaves its usual port for a free one when that port is taken. */
        strv_printf(settings, "master-port=%s", port && !text_equal(port, "29500") ? port : "0");
    }
    return 0;
}

static void add_devices(struct translation *translation, bool has_mode, uint32_t ranks)
{
    const char *gpus = translation_get(translation, "gpu_ids");
    const char *threads = translation_get(translation, "num_cpu_threads_per_process");
    bool uses_cpus = !has_mode && (is_on(translation, "cpu") || is_on(translation, "use_cpu"));
    if (!is_on(translation, "use_deepspeed") && !is_on(translation, "use_fsdp"))
        translation_add(translation, "--framework", "accelerate");
    if (gpus && !text_equal(gpus, "all") && !uses_cpus)
        add_variable(translation, "CUDA_VISIBLE_DEVICES", gpus, false);
    if (uses_cpus)
        translation_add(translation, "--accelerator", "cpu");
    else if (ranks)
        translation_add_default(translation, "--accelerator", "none");
    translation_add_default(translation, "--bind", "none");
    if (threads && !env_get(&translation->own, "--threads"))
        add_variable(translation, "OMP_NUM_THREADS", threads, false);
    else if (!uses_cpus && !env_get(translation->env, "OMP_NUM_THREADS"))
        add_variable(translation, "OMP_NUM_THREADS", "1", true);
}

/* Without --num_processes rankrun's own rule holds, which is Accelerate's: a rank for each GPU. */
static int add_size(struct translation *translation, bool has_mode)
{
    uint32_t machines = 1;
    uint32_t ranks =
        text_equal(translation_get(translation, "distributed_type"), "NO") && !has_mode;
    if (translation_get_number(translation, "num_machines", 1, &machines) < 0 ||
        translation_get_number(translation, "num_processes", 1, &ranks) < 0)
        return -1;
    if (ranks % machines)
        return fail(translation->err,
                    "--num_processes counts the ranks of all machines, and %u cannot be shared "
                    "evenly among %u",
                    ranks, machines);
    const char *hostfile =
        translation->chooses_hosts ? NULL : find_hostfile(translation, has_mode, machines);
    translation_add(translation, "--hostfile", hostfile);
    if (hostfile && !has_mode)
        strv_add(&translation->words, "--mpi");
    translation->chooses_hosts = translation->chooses_hosts || hostfile;
    if (ranks && (machines == 1 || translation_chooses_nodes(translation)))
        strv_printf(&translation->words, "--ranks=%u", ranks);
    else if (ranks)
        strv_printf(&translation->words, "--ranks-per-node=%u", ranks / machines);
    if (ranks)
        strv_printf(&translation->settings, "nproc-per-node=%u", ranks / machines);
    else
        strv_add(&translation->settings, "nproc-per-node=gpu");
    add_devices(translation, has_mode, ranks);
    return describe_nodes(translation, machines);
}

static int translate(struct translation *translation)
{
    if (read_settings(translation) < 0)
        return -1;
    bool has_mode = choose_mode(translation);
    if (add_size(translation, has_mode) < 0 || torchrun_add_job(translation) < 0)
        return -1;
    add_variables(translation);
    return translation_add_program(translation, is_on(translation, "module"),
                                   !is_on(translation, "no-python"));
}

const struct dialect dialect_accelerate = {
    .name = "accelerate",
    .programs = "accelerate accelerate-launch",
    .modules = "accelerate.commands.launch accelerate.commands.accelerate_cli",
    .subcommand = "launch",
    .flags = &accelerate_flags,
    .translate = translate};
