/* Translates a line of horovodrun. */
#include "base/env.h"
#include "base/file.h"
#include "base/text.h"
#include "cli/foreign/horovod_config.h"
#include "cli/foreign/translation.h"

#include <stdlib.h>
#include <strings.h>

enum { LARGEST_CONFIG = 1 << 20 };

static const struct knob {
    const char *key;
    const char *variable;
    enum { AS_TEXT, AS_COUNT, AS_MEBIBYTES, AS_REAL, AS_TRUTH, AS_OPPOSITE } form;
    const char *needs; /* the setting without which it is not passed on */
} knobs[] = {
    {"fusion-threshold-mb", "HOROVOD_FUSION_THRESHOLD", AS_MEBIBYTES, NULL},
    {"cycle-time-ms", "HOROVOD_CYCLE_TIME", AS_REAL, NULL},
    {"cache-capacity", "HOROVOD_CACHE_CAPACITY", AS_COUNT, NULL},
    {"hierarchical-allreduce", "HOROVOD_HIERARCHICAL_ALLREDUCE", AS_TRUTH, NULL},
    {"hierarchical-allgather", "HOROVOD_HIERARCHICAL_ALLGATHER", AS_TRUTH, NULL},
    {"torus-allreduce", "HOROVOD_TORUS_ALLREDUCE", AS_TRUTH, NULL},
    {"autotune", "HOROVOD_AUTOTUNE", AS_TRUTH, "autotune"},
    {"autotune-log-file", "HOROVOD_AUTOTUNE_LOG", AS_TEXT, "autotune"},
    {"autotune-warmup-samples", "HOROVOD_AUTOTUNE_WARMUP_SAMPLES", AS_COUNT, "autotune"},
    {"autotune-steps-per-sample", "HOROVOD_AUTOTUNE_STEPS_PER_SAMPLE", AS_COUNT, "autotune"},
    {"autotune-bayes-opt-max-samples", "HOROVOD_AUTOTUNE_BAYES_OPT_MAX_SAMPLES", AS_COUNT,
     "autotune"},
    {"autotune-gaussian-process-noise", "HOROVOD_AUTOTUNE_GAUSSIAN_PROCESS_NOISE", AS_REAL,
     "autotune"},
    {"timeline-filename", "HOROVOD_TIMELINE", AS_TEXT, NULL},
    {"timeline-mark-cycles", "HOROVOD_TIMELINE_MARK_CYCLES", AS_TRUTH, "timeline-filename"},
    {"stall-check", "HOROVOD_STALL_CHECK_DISABLE", AS_OPPOSITE, NULL},
    {"stall-check-warning-time-seconds", "HOROVOD_STALL_CHECK_TIME_SECONDS", AS_COUNT, NULL},
    {"stall-check-shutdown-time-seconds", "HOROVOD_STALL_SHUTDOWN_TIME_SECONDS", AS_COUNT, NULL},
    {"mpi-threads-disable", "HOROVOD_MPI_THREADS_DISABLE", AS_TRUTH, NULL},
    {"num-nccl-streams", "HOROVOD_NUM_NCCL_STREAMS", AS_COUNT, NULL},
    {"thread-affinity", "HOROVOD_THREAD_AFFINITY", AS_COUNT, NULL},
    {"gloo-timeout-seconds", "HOROVOD_GLOO_TIMEOUT_SECONDS", AS_COUNT, NULL},
    {"tcp", "NCCL_IB_DISABLE", AS_TRUTH, NULL},
    {"log-level", "HOROVOD_LOG_LEVEL", AS_TEXT, NULL},
    {"log-with-timestamp", "HOROVOD_LOG_HIDE_TIME", AS_OPPOSITE, NULL},
};

/* NULL if the text is not of that form. */
static char *convert(const struct knob *knob, const char *text)
{
    uint32_t count = 0;
    bool truth = false;
    char *end = NULL;
    switch (knob->form) {
    case AS_COUNT:
    case AS_MEBIBYTES:
        return text_to_number(text, 0, INT32_MAX, &count)
                   ? str_format("%llu",
                                (unsigned long long)count << (knob->form == AS_COUNT ? 0 : 20))
                   : NULL;
    case AS_REAL:
        return strtod(text, &end) >= 0 && !*end ? str_copy(text) : NULL;
    case AS_TRUTH:
    case AS_OPPOSITE:
        return text_to_truth(text, &truth) ? str_format("%d", truth == (knob->form == AS_TRUTH))
                                           : NULL;
    default:
        return str_copy(text);
    }
}

static bool is_on(const struct translation *translation, const char *key)
{
    const char *value = translation_get(translation, key);
    bool truth = true;
    return value && (!text_to_truth(value, &truth) || truth);
}

static int add_knobs(struct translation *translation)
{
    for (const struct knob *knob = knobs; knob < knobs + COUNT_OF(knobs); knob++) {
        const char *text = translation_get(translation, knob->key);
        if (!text || (knob->needs && !is_on(translation, knob->needs)))
            continue;
        char *value = convert(knob, text);
        if (!value)
            return fail(translation->err, "--%s '%.80s': expected %s", knob->key, text,
                        knob->form < AS_TRUTH ? "a number from 0" : "true or false");
        strv_add(&translation->words, "-e");
        strv_printf(&translation->words, "%s=%s", knob->variable, value);
        free(value);
    }
    return 0;
}

static int read_config(struct translation *translation)
{
    const char *stated = translation_get(translation, "config-file");
    if (!stated)
        return 0;
    char *path = str_copy(stated);
    struct buffer text = {0};
    int result =
        file_read_named("the --config-file", path, LARGEST_CONFIG, &text, translation->err) < 0
            ? -1
            : horovod_config_parse(path, &text, translation);
    buffer_free(&text);
    free(path);
    return result;
}

static int add_hosts(struct translation *translation)
{
    const char *interfaces = env_text(&translation->settings, "network-interfaces");
    const char *identity = translation_get(translation, "ssh-identity-file");
    if (!translation_get(translation, "num-proc") && !env_get(translation->env, "LSB_JOBID"))
        return fail(translation->err, "horovodrun needs -np, the number of ranks");
    if (strchr(interfaces, ','))
        return fail(translation->err,
                    "--network-interfaces %.80s cannot be honoured: give one, or "
                    "none to have it found",
                    interfaces);
    translation_pass(translation, "num-proc", "-n");
    if (!translation_names_hosts(translation)) {
        translation_pass(translation, "hosts", "-H");
        translation_pass(translation, "hostfile", "--hostfile");
    }
    if (!translation_get(translation, "hosts") && !translation_get(translation, "hostfile") &&
        !translation->chooses_hosts && !env_get(translation->env, "LSB_JOBID"))
        translation_add(translation, "-H", "localhost");
    translation_pass(translation, "ssh-port", "--ssh-port");
    if (identity)
        strv_printf(&translation->words, "--ssh-option=IdentityFile=\"%s\"", identity);
    translation_pass(translation, "network-interfaces", "--iface");
    env_offer(&translation->settings, "start-timeout",
              env_text(translation->env, "HOROVOD_START_TIMEOUT"));
    translation_pass(translation, "start-timeout", "--start-timeout");
    return 0;
}

static int translate(struct translation *translation)
{
    if (read_config(translation) < 0)
        return -1;
    const char *controller = translation_get(translation, "controller");
    if (controller && strcasecmp(controller, "mpi") != 0)
        return fail(translation->err,
                    "--%.80s cannot be honoured: rankrun joins Horovod's ranks "
                    "through MPI; use --mpi",
                    controller);
    strv_add(&translation->words, "--mpi");
    translation_add_default(translation, "--overcommit", NULL);
    translation_add_default(translation, "--accelerator", "none");
    translation_add_default(translation, "--bind", "none");
    if (add_hosts(translation) < 0 || add_knobs(translation) < 0 ||
        translation_pass_words(translation, "binding-args") < 0 ||
        translation_pass_words(translation, "mpi-args") < 0)
        return -1;
    translation_pass_log_directory(translation, "output-filename");
    if (translation_get(translation, "prefix-output-with-timestamp"))
        strv_add(&translation->words, "--timestamps");
    if (translation_get(translation, "verbose"))
        strv_add(&translation->words, "-v");
    return translation_add_program(translation, false, false);
}

const struct dialect dialect_horovodrun = {.name = "horovodrun",
                                           .programs = "horovodrun",
                                           .modules = "horovod.runner.launch",
                                           .flags = &horovodrun_flags,
                                           .translate = translate};
