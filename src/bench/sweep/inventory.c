#include "bench/sweep/inventory.h"

#include "base/digest.h"
#include "base/env.h"
#include "base/status.h"
#include "base/text.h"
#include "bench/sweep/fingerprint.h"
#include "job/secrets.h"
#include "prepare/check/inquiry.h"
#include "prepare/chores.h"
#include "record/json.h"

#include <inttypes.h>
#include <stdlib.h>

/* Cases that vary these may have different software on one host. */
static char *digest_context(const struct job *job)
{
    struct buffer text = {0};
    buffer_printf(&text, "%s\n%s\n%s\n", job->venv ? job->venv : "",
                  job->container ? job->container : "", job->engine);
    for (size_t i = 0; i < job->setup.count; i++)
        buffer_printf(&text, "%s\n", job->setup.items[i]);
    for (size_t i = 0; i < job->prepend.count; i++)
        buffer_printf(&text, "%s\n", job->prepend.items[i]);
    secrets_mask_assignments(&text);
    char *digest = str_format("%08" PRIx32, (uint32_t)digest_bytes(text.data, text.length));
    buffer_free(&text);
    return digest;
}

static void copy_answer(json_t *object, const char *key, const struct strv *answers,
                        const char *name)
{
    if (*env_text(answers, name))
        json_object_set_new(object, key, json_text(env_get(answers, name)));
}

static json_t *describe_hardware(const struct hardware *hardware, const struct strv *answers)
{
    json_t *object = json_object();
    copy_answer(object, "cpu", answers, "cpu");
    json_object_set_new(object, "cores", json_sprintf("%zu", hardware->core_count));
    json_object_set_new(object, "sockets", json_sprintf("%u", hardware_count_sockets(hardware)));
    json_object_set_new(
        object, "memory",
        json_string(text_size((uint64_t)env_number(answers, "memory") * 1024).text));
    if (hardware->device_count)
        json_object_set_new(object, "devices",
                            json_sprintf("%zu %s", hardware->device_count,
                                         device_kind_name(hardware->devices->kind)));
    copy_answer(object, "gpu", answers, "gpu");
    copy_answer(object, "kernel", answers, "kernel");
    return object;
}

static json_t *describe_software(const struct strv *answers)
{
    static const char *const basics[] = {"driver", "mpi", "python"};
    static const char *const packages[] = {INQUIRY_PACKAGES};
    json_t *object = json_object();
    for (size_t i = 0; i < COUNT_OF(basics); i++)
        copy_answer(object, basics[i], answers, basics[i]);
    for (size_t i = 0; i < COUNT_OF(packages); i++) {
        char *name = str_format("package-%s", packages[i]);
        copy_answer(object, packages[i], answers, name);
        free(name);
    }
    return object;
}

/* Takes over the host. */
static int enter(struct ledger *ledger, json_t *host, struct error *err)
{
    json_t *hosts = json_object_get(ledger->record, "hosts");
    for (size_t i = 0; i < json_array_size(hosts); i++) {
        const json_t *known = json_array_get(hosts, i);
        if (!text_equal(json_text_at(known, "name"), json_text_at(host, "name")) ||
            !text_equal(json_text_at(known, "context"), json_text_at(host, "context")))
            continue;
        char *change = fingerprint_difference(json_object_get(known, "software"),
                                              json_object_get(host, "software"));
        if (change)
            str_replace(&change, str_format("%s has another version of %s",
                                            json_text_at(host, "name"), change));
        int result = change ? ledger_refuse_change(ledger, change, err) : 0;
        free(change);
        json_decref(host);
        return result;
    }
    return json_array_append_new(hosts, host);
}

static int ask(struct ledger *ledger, const struct mission *mission, struct crew *crew,
               const char *context, struct error *err)
{
    struct strv *answers = mem_array(crew->count, sizeof *answers);
    for (size_t i = 0; i < crew->count; i++)
        inquiry_start_inside(crew, i, &(struct strv){0});
    inquiry_gather(crew, mission->job->start_timeout, answers);
    for (size_t i = 0; i < crew->count; i++)
        inquiry_start_outside(crew, i, mission->choice.launcher != NULL);
    inquiry_gather(crew, mission->job->start_timeout, answers);
    int result = crew->stop_signal ? STATUS_SIGNAL_BASE + crew->stop_signal : 0;
    for (size_t i = 0; i < crew->count && result == 0; i++)
        if (crew_can_use(crew, i))
            result = enter(ledger,
                           json_pack("{s:o, s:s, s:o, s:o}", "name",
                                     json_text(mission->hosts.items[i].name), "context", context,
                                     "hardware",
                                     describe_hardware(&crew->hands[i].facts.hardware, &answers[i]),
                                     "software", describe_software(&answers[i])),
                           err);
    chore_answers_free(answers, crew->count);
    return result;
}

int inventory_take(struct ledger *ledger, const struct mission *mission, bool ignore_hangup,
                   struct strv *asked, struct error *err)
{
    char *context = digest_context(mission->job);
    size_t known = asked->count;
    for (size_t i = 0; i < mission->hosts.count; i++) {
        char *entry = str_format("%s %s=", context, mission->hosts.items[i].name);
        env_put(asked, entry);
        free(entry);
    }
    int status = 0;
    if (asked->count > known) {
        struct crew crew;
        struct crew_setting setting = crew_setting_of(mission, true, ignore_hangup);
        setting.briefing.wants_devices = mission->briefing.wants_devices;
        status =
            crew_open(&crew, setting, err) < 0 ? -1 : ask(ledger, mission, &crew, context, err);
        crew_close(&crew);
    }
    free(context);
    return status;
}
