#include "prepare/exec.h"

#include "base/digest.h"
#include "base/file.h"
#include "base/signals.h"
#include "base/status.h"
#include "control/crew.h"
#include "job/grouping.h"
#include "job/ranges.h"
#include "prepare/tally.h"
#include "record/json.h"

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

static void add_folded(struct buffer *out, const struct crew *crew, enum stream stream)
{
    /* Output may hold any bytes, so it is grouped by its fingerprint. */
    char **keys = mem_array(crew->count, sizeof *keys);
    for (size_t i = 0; i < crew->count; i++) {
        const struct buffer *bytes = &crew->hands[i].output[stream];
        keys[i] =
            bytes->length ? str_format("%" PRIx64, digest_bytes(bytes->data, bytes->length)) : NULL;
    }
    struct host_group *groups = NULL;
    size_t count = host_groups_make(crew->setting.hosts, (const char *const *)keys, &groups);
    for (size_t i = 0; i < count; i++)
        add_block(out, &groups[i].labels, &crew->hands[groups[i].first].output[stream]);
    host_groups_free(groups, count);
    for (size_t i = 0; i < crew->count; i++)
        free(keys[i]);
    free(keys);
}

static int exit_code(const struct hand *hand)
{
    if (!hand->has_ended)
        return hand->refusal_status ? hand->refusal_status : STATUS_OWN_FAILURE;
    return status_of_end(hand->wait_status);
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

static void add_json(struct buffer *result, const struct crew *crew)
{
    json_t *entries = json_array();
    for (size_t i = 0; i < crew->count; i++) {
        const struct hand *hand = &crew->hands[i];
        json_array_append_new(entries,
                              json_pack("{s:o, s:i, s:o, s:o, s:o}", "host",
                                        json_text(crew->setting.hosts->items[i].label), "exit_code",
                                        exit_code(hand), "error", json_text(hand->problem),
                                        "stdout", describe_bytes(&hand->output[STREAM_OUT]),
                                        "stderr", describe_bytes(&hand->output[STREAM_ERR])));
    }
    tally_add_json(result, entries);
}

static void print_folded(const struct crew *crew, enum stream stream)
{
    struct buffer folded = {0};
    add_folded(&folded, crew, stream);
    fd_write_all(STDERR_FILENO, folded.data, folded.length);
    buffer_free(&folded);
}

static int conclude(struct crew *crew, struct buffer *result, struct error *err)
{
    int highest = 0;
    for (size_t i = 0; i < crew->count; i++) {
        const struct hand *hand = &crew->hands[i];
        highest = exit_code(hand) > highest ? exit_code(hand) : highest;
        if (hand->has_ended && hand->wait_status)
            crew_note_problem(crew, i, str_copy(signal_describe_end(hand->wait_status).text));
    }
    if (crew->setting.job->json) {
        add_json(result, crew);
    } else {
        add_folded(result, crew, STREAM_OUT);
        print_folded(crew, STREAM_ERR);
    }
    const char **problems = crew_problems(crew);
    int status =
        tally_conclude(crew->setting.hosts, problems, crew->stop_signal, "the command", err);
    free(problems);
    return crew->stop_signal || highest == 0 ? status : highest;
}

int exec_on_hosts(const struct mission *mission, bool ignore_hangup, struct buffer *result,
                  struct error *err)
{
    struct crew crew;
    struct crew_setting setting = crew_setting_of(mission, true, ignore_hangup);
    setting.starts_program = true;
    int status = crew_open(&crew, setting, err);
    if (status == 0) {

        crew_dismiss(&crew);
        status = conclude(&crew, result, err);
    }
    crew_close(&crew);
    return status;
}
