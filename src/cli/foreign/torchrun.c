/* Translates a line of torchrun and torch.distributed.launch. */
#include "cli/foreign/torchrun.h"

#include "base/address.h"
#include "base/duration.h"
#include "base/env.h"
#include "base/file.h"
#include "base/socket.h"
#include "base/text.h"
#include "cli/foreign/torchrun_output.h"
#include "cli/foreign/translation.h"
#include "job/node_range.h"

#include <glob.h>
#include <sched.h>
#include <stdlib.h>

static int refuse(const struct translation *translation, const char *key, const char *reason)
{
    return fail(translation->err, "--%s %.80s cannot be honoured: %s", key,
                env_text(&translation->settings, key), reason);
}

static bool is_absent_or(const struct translation *translation, const char *key, const char *usual)
{
    const char *value = translation_get(translation, key);
    return !value || text_equal(value, usual);
}

/* Given MIN:MAX, the static backend always waits for MAX nodes. */
static int count_nodes(const struct translation *translation, bool is_static, uint32_t *fewest,
                       uint32_t *nodes)
{
    const char *stated = translation_get(translation, "nnodes");
    if (node_range_read(stated ? stated : "1", fewest, nodes, translation->err) < 0)
        return fail_within(translation->err, "--nnodes '%.80s': %s", stated,
                           translation->err->text);
    *fewest = is_static ? 0 : *fewest;
    if (*nodes > 1 && translation_get(translation, "standalone"))
        return refuse(translation, "nnodes", "--standalone is for one node; drop one of the two");
    return 0;
}

static bool has_gpus(const struct strv *env)
{
    const char *visible = env_get(env, "CUDA_VISIBLE_DEVICES");
    return (path_exists("/dev/nvidiactl") || path_exists("/dev/kfd")) && !text_equal(visible, "") &&
           !text_equal(visible, "-1");
}

static uint32_t count_cpus(void)
{
    cpu_set_t cpus;
    return sched_getaffinity(0, sizeof cpus, &cpus) == 0 ? (uint32_t)CPU_COUNT(&cpus) : 1;
}

/* Sets *ranks to 0 for one on each GPU. */
static int count_ranks(const struct translation *translation, uint32_t *ranks)
{
    const char *stated = env_text(&translation->settings, "nproc-per-node");
    if (text_equal(stated, "xpu"))
        return refuse(translation, "nproc-per-node", "rankrun cannot count those; give a number");
    if (text_equal(stated, "cpu") && translation->chooses_hosts)
        return refuse(translation, "nproc-per-node",
                      "this machine's cores may not be the hosts'; give a number");
    if (text_equal(stated, "gpu") ||
        (text_equal(stated, "auto") && (translation->chooses_hosts || has_gpus(translation->env))))
        *ranks = 0;
    else if (text_equal(stated, "auto") || text_equal(stated, "cpu"))
        *ranks = count_cpus();
    else
        return translation_get_number(translation, "nproc-per-node", 1, ranks);
    return 0;
}

/* Unless asked, torchrun neither binds ranks nor looks at devices. */
static int add_placement(struct translation *translation)
{
    uint32_t ranks = 1;
    const char *binding = translation_get(translation, "numa-binding");
    bool isolates = translation_get(translation, "virtual-local-rank") != NULL;
    if (count_ranks(translation, &ranks) < 0)
        return -1;
    if (binding && !text_equal(binding, "node") && !text_equal(binding, "exclusive"))
        return refuse(translation, "numa-binding", "rankrun binds as node or exclusive does");
    if (ranks)
        strv_printf(&translation->words, "--ranks-per-node=%u", ranks);
    if (text_equal(translation_get(translation, "nproc-per-node"), "gpu"))
        translation_add(translation, "--accelerator", "gpu");
    else if (ranks && !binding && !isolates)
        translation_add_default(translation, "--accelerator", "none");
    if (isolates)
        strv_add(&translation->words, "--isolate-devices");
    if (text_equal(binding, "exclusive"))
        translation_add(translation, "--bind", "cores");
    else if (!binding)
        translation_add_default(translation, "--bind", "none");
    if (!env_get(translation->env, "OMP_NUM_THREADS"))
        translation_add_default(translation, ranks == 1 ? "--unset" : "-e",
                                ranks == 1 ? "OMP_NUM_THREADS" : "OMP_NUM_THREADS=1");
    return 0;
}

/* `address` is NULL unless the nodes choose the first among themselves. */
static int add_lead(struct translation *translation, const char *address, bool leads)
{
    if (address && !leads && socket_is_own_address(address))
        return fail(translation->err, "--rdzv-conf is_host=0 cannot be honoured on the endpoint's "
                                      "own machine: use the static backend, with --node-rank");
    translation_add(translation, "--node-rank", address && leads ? "0" : NULL);
    return 0;
}

/* A node is dead once it has missed so many heartbeats. */
static int add_lost_timeout(struct translation *translation, const char *interval,
                            const char *attempts)
{
    uint32_t seconds = 5;
    uint32_t count = 3;
    if ((interval && !text_to_number(interval, 1, UINT16_MAX, &seconds)) ||
        (attempts && !text_to_number(attempts, 1, UINT16_MAX, &count)))
        return refuse(translation, "rdzv-conf", "each keep_alive setting is a whole number from 1");
    if (interval || attempts)
        strv_printf(&translation->words, "--lost-timeout=%us", seconds * count);
    return 0;
}

static int add_rendezvous_settings(struct translation *translation, const char *address,
                                   bool is_joined)
{
    /* These tune torchrun's polling, which rankrun does not do. Many lines repeat flags as rdzv_*
     * settings, which torchrun does not read. torchrun tolerates stray quotes. */
    static const char *const needless[] = {
        "read_timeout", "close_timeout", "heartbeat_timeout", "rdzv_*", "", NULL};
    struct strv pairs = {0};
    strv_add_split(&pairs, env_text(&translation->settings, "rdzv-conf"), ',');
    const char *timeout = "10m";
    const char *join_timeout = NULL;
    const char *interval = NULL;
    const char *attempts = NULL;
    int result = 0;
    for (size_t i = 0; i < pairs.count && result == 0; i++) {
        char *pair = pairs.items[i] + strspn(pairs.items[i], " '\"");
        pair[strcspn(pair, "'\"")] = '\0';
        const char *value = strchr(pair, '=') ? strchr(pair, '=') + 1 : "";
        bool leads = false;
        if (text_starts_with(pair, "timeout="))
            timeout = address ? timeout : value; /* only the static backend reads it */
        else if (text_starts_with(pair, "keep_alive_interval="))
            interval = value;
        else if (text_starts_with(pair, "keep_alive_max_attempt="))
            attempts = value;
        else if (text_starts_with(pair, "join_timeout="))
            join_timeout = value;
        else if (text_starts_with(pair, "last_call_timeout="))
            translation_derive(translation, "rdzv-conf", "--node-wait", is_joined ? value : NULL);
        else if (text_starts_with(pair, "is_host=") && text_to_truth(value, &leads))
            result = add_lead(translation, address, leads);
        else if (!env_name_matches(pair, needless))
            result = fail(translation->err,
                          "--rdzv-conf %.80s cannot be honoured: of these, rankrun "
                          "takes only timeouts and is_host, so drop it",
                          pair);
    }
    if (is_joined)
        translation_derive(translation, "rdzv-conf", "--start-timeout",
                           join_timeout ? join_timeout : timeout);
    if (address && result == 0)
        result = add_lost_timeout(translation, interval, attempts);
    strv_free(&pairs);
    return result;
}

/* The nodes meet at the endpoint. With the static backend, rank 0 then listens there too. */
static int add_endpoint(struct translation *translation, bool is_static, bool is_joined)
{
    const char *endpoint = translation_get(translation, "rdzv-endpoint");
    const char *stated =
        endpoint || !is_static ? endpoint : translation_get(translation, "master-addr");
    const char *port = is_static && !endpoint ? translation_get(translation, "master-port") : NULL;
    char *copy = text_trimmed(stated ? stated : "127.0.0.1");
    const char *address = address_split_endpoint(copy, &port);
    if (text_equal(port, "0"))
        port = NULL;
    if (!port && is_static && (is_joined || endpoint))
        port = "29500";
    if (is_joined) {
        translation_derive(translation, endpoint ? "rdzv-endpoint" : "master-addr", "--link-addr",
                           address);
        translation_derive(translation, endpoint ? "rdzv-endpoint" : "master-port", "--link-port",
                           port);
    }
    if (is_static) {
        translation_add(translation, "--master-addr", stated ? address : NULL);
        translation_add(translation, "--master-port", port);
    } else {
        translation_pass(translation, "local-addr", "--master-addr");
    }
    int result =
        add_rendezvous_settings(translation, is_joined && !is_static ? address : NULL, is_joined);
    free(copy);
    return result;
}

static int add_nodes(struct translation *translation)
{
    uint32_t fewest = 0;
    uint32_t nodes = 1;
    uint32_t node_rank = 0;
    bool is_static = is_absent_or(translation, "rdzv-backend", "static");
    if (count_nodes(translation, is_static, &fewest, &nodes) < 0 ||
        translation_get_number(translation, "node-rank", 0, &node_rank) < 0)
        return -1;
    if (translation->chooses_hosts) {
        translation_add_nodes(translation, fewest, nodes);
        translation_pass(translation, "rdzv-id", "--job-id");
        return 0;
    }
    /* Outside an allocation, this machine is rankrun's only host anyway. */
    (nodes > 1 || translation_is_allocated(translation)
         ? translation_add
         : translation_add_default)(translation, "--engine", nodes > 1 ? "join" : "local");
    if (translation_get(translation, "standalone"))
        return 0;
    if (!is_static && !is_absent_or(translation, "rdzv-backend", "c10d"))
        return refuse(translation, "rdzv-backend",
                      "the nodes meet by themselves; use c10d or static");
    if (!is_static && nodes > 1 && !translation_get(translation, "rdzv-endpoint") &&
        translation_get(translation, "master-addr"))
        return refuse(translation, "master-addr",
                      "with c10d the nodes meet at --rdzv-endpoint; give that");
    if (is_static && node_rank >= nodes)
        return refuse(translation, "node-rank", "it must be less than --nnodes");
    if (fewest)
        strv_printf(&translation->words, "--nodes=%u:%u", fewest, nodes);
    else if (nodes > 1)
        strv_printf(&translation->words, "--nodes=%u", nodes);
    if (nodes > 1 && is_static)
        strv_printf(&translation->words, "--node-rank=%u", node_rank);
    const char *id = translation_get(translation, "rdzv-id");
    (id ? translation_add : translation_add_default)(translation, "--job-id", id ? id : "none");
    return add_endpoint(translation, is_static, nodes > 1);
}

static int add_supervision(struct translation *translation)
{
    millis interval = 0;
    if (translation_get(translation, "monitor-interval") &&
        !duration_parse(translation_get(translation, "monitor-interval"), &interval))
        return refuse(translation, "monitor-interval", "give a number of seconds");
    if (!is_absent_or(translation, "event-log-handler", "null"))
        return refuse(translation, "event-log-handler", "read run.json instead");
    if (!is_absent_or(translation, "signals-to-handle", "SIGTERM,SIGINT,SIGHUP,SIGQUIT"))
        return refuse(translation, "signals-to-handle",
                      "the usual four stop a job, and SIGUSR1 and "
                      "SIGUSR2 are passed on to the ranks; drop the option");
    translation_pass(translation, "max-restarts", "--restarts");
    env_offer(&translation->settings, "shutdown-timeout",
              env_text(translation->env, "TORCH_ELASTIC_SHUTDOWN_TIMEOUT"));
    translation_pass(translation, "shutdown-timeout", "--grace");
    translation_pass(translation, "role", "--role-name");
    return 0;
}

int torchrun_add_job(struct translation *translation)
{
    uint32_t ranks = 1;
    return add_nodes(translation) < 0 || count_ranks(translation, &ranks) < 0 ||
                   torchrun_output_add(translation, ranks) < 0
               ? -1
               : add_supervision(translation);
}

/* `local_rank_flag` is NULL if the program gets no such argument. */
static int translate_with(struct translation *translation, const char *local_rank_flag)
{
    const char *python = env_text(translation->env, "PYTHON_EXEC");
    bool is_module = translation_get(translation, "module") != NULL;
    bool is_python =
        !translation_get(translation, "no-python") || translation_get(translation, "run-path");
    if (add_placement(translation) < 0 || torchrun_add_job(translation) < 0)
        return -1;
    for (size_t i = 0; i < translation->operands.count; i++)
        if (strstr(translation->operands.items[i], "${local_rank}"))
            return fail(translation->err, "${local_rank} in an argument cannot be honoured: read "
                                          "LOCAL_RANK in the program, or use a job file");
    translation->python = *python ? python : translation->python;
    return local_rank_flag
               ? translation_add_ranked_program(translation, local_rank_flag, is_module, is_python)
               : translation_add_program(translation, is_module, is_python);
}

static int translate(struct translation *translation)
{
    return translate_with(translation, NULL);
}

/* The first digit of the version of the PyTorch that is installed with this Python, or else 0. */
static char find_pytorch_beside(const char *python)
{
    char *bin = path_directory(python);
    char *pattern = str_format("%s../lib/python3*/*-packages/torch-[0-9]*-info", bin);
    glob_t found = {0};
    char digit = '\0';
    if (glob(pattern, GLOB_NOSORT, NULL, &found) == 0)
        digit = path_last_name(found.gl_pathv[0])[strlen("torch-")];
    globfree(&found);
    free(pattern);
    free(bin);
    return digit;
}

/* An environment without a PyTorch of its own may use that of the Python that it links to. */
static bool has_pytorch_1(const struct translation *translation)
{
    const char *venv = env_get(&translation->own, "--venv");
    const char *name = translation->python ? translation->python : "python3";
    char *python = strchr(name, '/') ? str_copy(name)
                   : venv            ? path_join(venv, "bin/python")
                                     : env_find_program(translation->env, name);
    char *linked = python ? realpath(python, NULL) : NULL;
    bool has = linked && find_pytorch_beside(find_pytorch_beside(python) ? python : linked) == '1';
    free(linked);
    free(python);
    return has;
}

/* PyTorch 2.0 changed the spelling of the argument, and programs know only their own PyTorch's. */
static int translate_launch(struct translation *translation)
{
    if (translation_get(translation, "use-env"))
        return translate(translation);
    return translate_with(translation,
                          has_pytorch_1(translation) ? "--local_rank" : "--local-rank");
}

const struct dialect dialect_torchrun = {.name = "torchrun",
                                         .programs = "torchrun",
                                         .modules = "torch.distributed.run",
                                         .flags = &torchrun_flags,
                                         .variable_prefix = "PET_",
                                         .translate = translate};

const struct dialect dialect_torch_launch = {.name = "torchrun",
                                             .programs = "",
                                             .modules = "torch.distributed.launch",
                                             .flags = &torch_launch_flags,
                                             .variable_prefix = "PET_",
                                             .translate = translate_launch};
