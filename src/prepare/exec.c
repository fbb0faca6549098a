#include "prepare/exec.h"

#include "base/digest.h"
#include "base/file.h"
#include "base/json.h"
#include "base/signals.h"
#include "base/status.h"
#include "control/remote_exec.h"
#include "job/grouping.h"
#include "job/ranges.h"
#include "prepare/tally.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#define RULE "----------------\n"

static void add_block(struct buffer *out, const struct strv *labels, const struct buffer *bytes)
{
    char *names = ranges_fold(labels);
    buffer_printf(out, RULE "%s\n" RULE, names);
    buffer_add(out, bytes->data, bytes->length);
    buffer_add_text(out, bytes->data[bytes->length - 1] == '\n' ? "" : "\n");
    free(names);
}

static void add_folded(struct buffer *out, const struct remote_exec *remote, enum stream stream)
{
    /* Output may hold any bytes, so it is grouped by its fingerprint. */
    char **keys = mem_array(remote->count, sizeof *keys);
    for (size_t i = 0; i < remote->count; i++) {
        const struct buffer *bytes = &remote->targets[i].output[stream];
        keys[i] =
            bytes->length ? str_format("%" PRIx64, digest_bytes(bytes->data, bytes->length)) : NULL;
    }
    struct host_group *groups = NULL;
    size_t count = host_groups_make(remote->setting.hosts, (const char *const *)keys, &groups);
    for (size_t i = 0; i < count; i++)
        add_block(out, &groups[i].labels, &remote->targets[groups[i].first].output[stream]);
    host_groups_free(groups, count);
    for (size_t i = 0; i < remote->count; i++)
        free(keys[i]);
    free(keys);
}

static int exit_code(const struct exec_target *target)
{
    if (!target->has_ended)
        return target->refusal_status ? target->refusal_status : STATUS_OWN_FAILURE;
    return status_of_end(target->wait_status);
}

static json_t *describe_bytes(const struct buffer *bytes)
{
    struct buffer text = {0};
    for (size_t i = 0; i < bytes->length; i++)
        buffer_add(&text, bytes->data[i] ? &bytes->data[i] : "\\x00", bytes->data[i] ? 1 : 4);
    json_t *value = json_text(buffer_text(&text));
    buffer_free(&text);
    return value;
}

static void add_json(struct buffer *result, const struct remote_exec *remote)
{
    json_t *entries = json_array();
    for (size_t i = 0; i < remote->count; i++) {
        const struct exec_target *target = &remote->targets[i];
        json_array_append_new(
            entries, json_pack("{s:o, s:i, s:o, s:o, s:o}", "host",
                               json_text(remote->setting.hosts->items[i].label), "exit_code",
                               exit_code(target), "error", json_text(target->problem), "stdout",
                               describe_bytes(&target->output[STREAM_OUT]), "stderr",
                               describe_bytes(&target->output[STREAM_ERR])));
    }
    tally_add_json(result, entries);
}

static void print_folded(const struct remote_exec *remote, enum stream stream)
{
    struct buffer folded = {0};
    add_folded(&folded, remote, stream);
    fd_write_all(STDERR_FILENO, folded.data, folded.length);
    buffer_free(&folded);
}

static int conclude(struct remote_exec *remote, struct buffer *result, struct error *err)
{
    int highest = 0;
    for (size_t i = 0; i < remote->count; i++) {
        const struct exec_target *target = &remote->targets[i];
        highest = exit_code(target) > highest ? exit_code(target) : highest;
        if (target->has_ended && target->wait_status)
            remote_exec_note_problem(remote, i,
                                     str_copy(signal_describe_end(target->wait_status).text));
    }
    if (remote->setting.job->json) {
        add_json(result, remote);
    } else {
        add_folded(result, remote, STREAM_OUT);
        print_folded(remote, STREAM_ERR);
    }
    const char **problems = remote_exec_problems(remote);
    int status =
        tally_conclude(remote->setting.hosts, problems, remote->stop_signal, "the command", err);
    free(problems);
    return remote->stop_signal || highest == 0 ? status : highest;
}

int exec_on_hosts(const struct run_spec *spec, struct buffer *result, struct error *err)
{
    struct remote_exec remote;
    struct remote_exec_setting setting = remote_exec_setting_of(spec, true);
    setting.starts_program = true;
    int status = remote_exec_open(&remote, setting, err);
    if (status == 0) {
        remote_exec_dismiss(&remote);
        status = conclude(&remote, result, err);
    }
    remote_exec_close(&remote);
    return status;
}
