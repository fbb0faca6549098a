/* For libFuzzer. An input's first byte chooses the parser that gets the rest. */
#include "agent/host/container_probe.h"
#include "base/duration.h"
#include "base/text.h"
#include "bench/logs/log_samples.h"
#include "bench/logs/metric.h"
#include "bench/report/naming.h"
#include "cli/foreign/accelerate_config.h"
#include "cli/foreign/deepspeed_slots.h"
#include "cli/foreign/horovod_config.h"
#include "cli/foreign/translation.h"
#include "cli/option_hints.h"
#include "diagnose/last_error.h"
#include "diagnose/printed_collective.h"
#include "diagnose/ras_status.h"
#include "diagnose/repeated_warnings.h"
#include "diagnose/stacks.h"
#include "engine/join/introduction.h"
#include "engine/slurm/gpus.h"
#include "engine/slurm/gres.h"
#include "engine/slurm/job_state.h"
#include "engine/slurm/time_limit.h"
#include "job/allocation.h"
#include "job/config/compose.h"
#include "job/config/keys.h"
#include "job/config/template.h"
#include "job/hostfile.h"
#include "job/hostlist.h"
#include "job/launchers/inner.h"
#include "job/launchers/line.h"
#include "job/launchers/shell_words.h"
#include "link/message.h"
#include "metrics/curve.h"
#include "mpi/vipu.h"
#include "plan/container_runtimes.h"
#include "plan/health.h"
#include "prepare/sync/ignore.h"
#include "runs/log_order.h"

#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void fuzz_host_list(struct buffer *text, struct error *err)
{
    struct hosts hosts = {0};
    if (hostlist_parse(&hosts, buffer_text(text), NULL, err) == 0)
        hosts_finish(&hosts, err);
    hosts_free(&hosts);
}

static void fuzz_hostfile(struct buffer *text, struct error *err)
{
    struct hosts hosts = {0};
    if (hostfile_parse(&hosts, "hostfile", text, err) == 0)
        hosts_finish(&hosts, err);
    hosts_free(&hosts);
}

static int look_up(void *context, const char *name, char **value, struct error *err)
{
    (void)context;
    if (*name == 'x')
        return *name == name[1] ? FORMULA_LATER : fail(err, "unknown");
    *value = str_copy(*name == 'n' ? "-9223372036854775807" : *name == 't' ? "a 'b" : "7");
    return 0;
}

static void fuzz_template(struct buffer *text, struct error *err)
{
    struct strv words = {0};
    char *result = NULL;
    millis duration = 0;
    template_split(buffer_text(text), &words, err);
    if (template_expand(text->data, text->length % 2, (struct formula_scope){look_up, NULL},
                        &result, err) == 0)
        free(result);
    duration_parse(text->data, &duration);
    strv_free(&words);
}

/* What has been read must be written back as long as it was. */
static int take_frame(void *context, const struct frame *frame, struct error *err)
{
    (void)context;
    struct message message;
    struct buffer again = {0};
    if (message_decode(frame, &message, err) < 0)
        return -1;
    message_encode(&message, &again);
    if (again.length != FRAME_HEADER_SIZE + frame->length)
        abort();
    buffer_free(&again);
    message_free(&message);
    return 0;
}

static void fuzz_frames(struct buffer *text, struct error *err)
{
    struct buffer partial = {0};
    size_t half = text->length / 2;
    if (frame_feed(&partial, text->data, half, take_frame, NULL, err) == 0)
        frame_feed(&partial, text->data + half, text->length - half, take_frame, NULL, err);
    buffer_free(&partial);
    if (text->length)
        take_frame(NULL, &(struct frame){(uint8_t)*text->data, text->data + 1, text->length - 1},
                   err);
}

static void fuzz_log(struct buffer *text, struct error *err)
{
    struct log_samples log_samples = {.wants_times = true, .rank = NO_RANK, .err = err};
    struct splitter splitter = {.take = log_samples_take, .context = &log_samples};
    splitter_feed(&splitter, text->data, text->length);
    splitter_finish(&splitter);
    struct measuring measuring = {.method = text->length % 2 ? "clock" : "mean"};
    struct metric metric = metric_make(&log_samples, &measuring, (struct run_info){2, 2, 8});
    metric_free(&metric);
    log_samples_free(&log_samples);
    struct output_tails tails = {.streams[STREAM_ERR].bytes = *text};
    struct last_error error =
        last_error_read(&(struct rank_evidence){.wait_status = 1 << 8, .tails = &tails});
    struct collectives printed = printed_collective_read(&error);
    collectives_free(&printed);
    last_error_free(&error);
    repeated_warnings_shows_progress(&(struct repeated_warnings){0}, text->data, text->length);
    free(ras_status_read(text->data).suspect.words);
    free(naming_read(text->data).stem);
}

static void take_live_line(void *context, const struct line *line)
{
    static struct curve curve;
    struct progress_reader *reader = context;
    if (progress_reader_take(reader, line, (millis)line->length * SECOND))
        curve_add(&curve, (millis)line->length, &reader->progress);
}

static void fuzz_live_output(struct buffer *text, struct error *err)
{
    (void)err;
    struct progress_reader reader = {0};
    struct splitter splitter = {.take = take_live_line, .context = &reader};
    splitter_feed(&splitter, text->data, text->length);
    splitter_finish(&splitter);
    struct log_order order = {0};
    log_order_grow(&order, 2);
    log_order_add(&order, text->data, text->length);
    log_order_arrange(&order);
    log_order_free(&order);
}

static void fuzz_job_file(struct buffer *text, struct error *err)
{
    struct job_config config = {.files[LAYER_JOB] = str_copy("job.yaml"),
                                .directory = str_copy("/")};
    struct job job;
    job_init(&job, VERB_RUN, "id");
    buffer_add(&config.texts[LAYER_JOB], text->data, text->length);
    if (keys_read(&config, LAYER_JOB, err) == 0)
        compose_job(&config, &(struct strv){0}, false, &job, NULL, err);
    job_free(&job);
    job_config_free(&config);
}

/* What Slurm, vipu, py-spy and Python print, what a joining host says, and a .rankrunignore. */
static void fuzz_other_texts(struct buffer *text, struct error *err)
{
    struct strv lines = {0};
    struct allocation allocation = {0};
    struct ipu_place place = {0};
    strv_add_each(&lines, "SLURM_JOB_ID=7");
    strv_add_split(&lines, text->data, '\n');
    if (allocation_read(&lines, &allocation, err) == 0)
        gpus_read_job(text->data, "7", 1, &allocation.hosts);
    vipu_read_controller(text->data, &place, err);
    vipu_read_partitions(text->data, &place, err);
    stacks_read_pyspy(text->data, &lines);
    stacks_read_faulthandler(text->data, &lines);
    free(stacks_summarise(&lines));
    ignore_add_filters(text->data, &lines);
    struct introduction caller = introduction_read(text->data);
    free(introduction_find_mismatch(&caller, &(struct job){.nodes = 2}));
    introduction_free(&caller);
    node_range_read(text->data, &caller.range.fewest, &caller.nodes, err);
    ipu_place_free(&place);
    allocation_free(&allocation);
    strv_free(&lines);
}

static void fuzz_dialect(const struct dialect *dialect, struct buffer *text, struct error *err)
{
    struct strv words = {0};
    struct strv env = {0};
    struct translation translation = {.env = &env, .err = err};
    strv_add_split(&words, buffer_text(text), ' ');
    /* These would have it read the machine's files. */
    if (dialect_read(dialect, words.items, &translation) == 0 &&
        !translation_get(&translation, "config-file") &&
        !translation_get(&translation, "config_file") &&
        (dialect == &dialect_horovodrun || !translation_get(&translation, "hostfile")))
        dialect->translate(&translation);
    translation_free(&translation);
    strv_free(&words);
}

static void fuzz_torchrun(struct buffer *text, struct error *err)
{
    struct translation translation = {.err = err};
    fuzz_dialect(&dialect_torchrun, text, err);
    fuzz_dialect(&dialect_torch_launch, text, err);
    fuzz_dialect(&dialect_accelerate, text, err);
    accelerate_config_parse("config", text, &translation);
    translation_free(&translation);
}

static void fuzz_horovodrun(struct buffer *text, struct error *err)
{
    struct translation translation = {.err = err};
    fuzz_dialect(&dialect_horovodrun, text, err);
    fuzz_dialect(&dialect_mpirun, text, err);
    horovod_config_parse("config", text, &translation);
    translation_free(&translation);
}

static void fuzz_deepspeed(struct buffer *text, struct error *err)
{
    struct host items[] = {{.name = "a", .slots = 2}, {.name = "b", .slots = 4}};
    struct strv entries = {0};
    char *devices = NULL;
    fuzz_dialect(&dialect_deepspeed, text, err);
    deepspeed_choose(
        &(struct hosts){.items = items, .count = COUNT_OF(items)},
        (struct deepspeed_choice){text->length % 2 ? text->data : "", text->data, 0, 0}, &entries,
        &devices, err);
    free(devices);
    strv_free(&entries);
}

/* A wrapper script, with a launcher somewhere in it. */
static void fuzz_shell_text(struct buffer *text, struct error *err)
{
    struct shell_command command;
    for (size_t offset = 0; shell_read_command(text->data, &offset, &command);) {
        struct launcher_line line;
        wrappers_find_script(&command.words);
        if (launcher_line_read(&command.words, &line)) {
            launcher_line_nodes(&line);
            launcher_line_free(&line);
            free(inner_launcher_advise(&command.words));
        }
        shell_command_free(&command);
    }
    if (text->data[0] == '-' && text->data[1])
        option_hint_refuse(text->data, NULL, VERB_RUN, err);
}

/* What a container, Slurm and a host's devices say of themselves, and the name of an image. */
static void fuzz_site_texts(struct buffer *text, struct error *err)
{
    (void)err;
    millis delay = 0;
    struct container_probe probe = container_probe_read(text->data);
    strv_free(&probe.env);
    for (const struct runtime_kind *kind = runtime_kinds;
         kind->id != RUNTIME_AUTO && image_is_named(text->data); kind++)
        free(image_spell(text->data, kind->id));
    time_limit_read_stop(text->data, SECOND, SECOND, &delay);
    slurm_job_is_being_ended(text->data, "7");
    gres_count_node_gpus(text->data, "a100");
    free(gres_read_gpu_type(text->data));
    health_awaits_memory(text->data, text->data);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static void (*const parsers[])(struct buffer *, struct error *) = {
        fuzz_host_list,   fuzz_hostfile,   fuzz_template,  fuzz_frames,   fuzz_log,
        fuzz_torchrun,    fuzz_horovodrun, fuzz_deepspeed, fuzz_job_file, fuzz_other_texts,
        fuzz_live_output, fuzz_shell_text, fuzz_site_texts};
    if (size == 0)
        return 0;
    struct buffer text = {0};
    buffer_add(&text, data + 1, size - 1);
    buffer_text(&text);
    parsers[(uint8_t)(*data - '0') % COUNT_OF(parsers)](&text, &(struct error){0});
    buffer_free(&text);
    return 0;
}
