#include "bench/sweep/code_watch.h"

#include "base/json.h"
#include "base/status.h"
#include "base/text.h"
#include "job/secrets.h"
#include "prepare/check/host_query.h"
#include "prepare/remote_ops.h"

#include <stdlib.h>

/* A large environment on a cold network file system takes minutes to look through. */
#define LISTING_TIMEOUT (30 * MINUTE)

static json_t *object_at(json_t *object, const char *key)
{
    if (!json_is_object(json_object_get(object, key)))
        json_object_set_new(object, key, json_object());
    return json_object_get(object, key);
}

/* Most hosts and cases have the same listing, which the file holds once. */
static json_t *pack_listings(json_t *listings, json_t *distinct)
{
    json_t *packed = json_object();
    for (void *own = json_object_iter(listings); own; own = json_object_iter_next(listings, own)) {
        json_t *hosts = json_object_iter_value(own);
        for (void *at = json_object_iter(hosts); at; at = json_object_iter_next(hosts, at)) {
            size_t index = 0;
            while (index < json_array_size(distinct) &&
                   !json_equal(json_array_get(distinct, index), json_object_iter_value(at)))
                index++;
            if (index == json_array_size(distinct))
                json_array_append(distinct, json_object_iter_value(at));
            json_object_iter_set(hosts, at, json_array_get(distinct, index));
            json_object_set_new(object_at(packed, json_object_iter_key(own)),
                                json_object_iter_key(at), json_integer((json_int_t)index));
        }
    }
    return packed;
}

static void unpack_listings(json_t *packed, const json_t *distinct, json_t *listings)
{
    for (void *own = json_object_iter(packed); own; own = json_object_iter_next(packed, own)) {
        json_t *hosts = json_object_iter_value(own);
        for (void *at = json_object_iter(hosts); at; at = json_object_iter_next(hosts, at))
            json_object_set(
                object_at(listings, json_object_iter_key(own)), json_object_iter_key(at),
                json_array_get(distinct, (size_t)json_integer_value(json_object_iter_value(at))));
    }
}

/* The record has whole seconds, so this is rounded up. */
static int64_t read_start(const json_t *record)
{
    return ((stored_run_read_time(json_text_at(record, "started")) / SECOND) + 1) *
           NANOSECONDS_PER_SECOND;
}

int code_watch_open(struct code_watch *watch, const struct sweep_file *sweep_file, bool has_runs,
                    struct error *err)
{
    *watch = (struct code_watch){
        .sweep_file = sweep_file,
        .has_runs = has_runs,
        .comparison = {.roles = json_object(),
                       .moment = CODE_BEFORE_ANY_RUN,
                       .begun = nanoseconds_now()},
        .listings = json_object(),
        .words = json_object(),
    };
    struct code_comparison *comparison = &watch->comparison;
    if (!has_runs)
        return 0;
    if (!stored_exists(sweep_file->directory.path, CODE_FILE)) {
        comparison->moment = CODE_UNRECORDED;
        comparison->begun = read_start(sweep_file->record);
        return 0;
    }
    json_t *record = stored_load(sweep_file->directory.path, CODE_FILE, err);
    if (!record)
        return -1;
    comparison->moment = json_is_true(json_object_get(record, "running")) ? CODE_AFTER_INTERRUPTION
                                                                          : CODE_BETWEEN_RUNS;
    comparison->begun = json_integer_at(record, "begun");
    json_object_update(comparison->roles, json_object_get(record, "roles"));
    unpack_listings(json_object_get(record, "cases"), json_object_get(record, "listings"),
                    watch->listings);
    json_decref(record);
    return 0;
}

void code_watch_close(struct code_watch *watch)
{
    json_decref(watch->comparison.roles);
    json_decref(watch->listings);
    json_decref(watch->words);
}

int code_watch_save(const struct code_watch *watch, bool is_running, struct error *err)
{
    json_t *distinct = json_array();
    json_t *packed = pack_listings(watch->listings, distinct);
    json_t *record = json_pack("{s:i, s:I, s:b, s:O, s:o, s:o}", "format", JSON_FORMAT, "begun",
                               (json_int_t)watch->comparison.begun, "running", is_running, "roles",
                               watch->comparison.roles, "cases", packed, "listings", distinct);
    int result = stored_save(watch->sweep_file->directory.path, CODE_FILE, record, err);
    json_decref(record);
    return result;
}

/* Slurm may give other hosts than before. Those are held to what the first host had. */
static json_t *for_host(json_t *hosts, const char *host)
{
    json_t *own = json_object_get(hosts, host);
    return own ? own : json_object_iter_value(json_object_iter(hosts));
}

static void compare(struct code_watch *watch, const char *key, const char *host,
                    const struct strv *answer, struct strv *changes)
{
    json_t *own = for_host(json_object_get(watch->listings, key), host);
    json_t *known = own ? json_incref(own) : json_object();
    for (void *at = json_object_iter(watch->listings); at && !own;
         at = json_object_iter_next(watch->listings, at))
        json_object_update(known, for_host(json_object_iter_value(at), host));
    watch->comparison.has_runs = watch->has_runs;
    watch->comparison.is_case_known = own != NULL;
    size_t first = changes->count;
    json_object_set_new(object_at(watch->listings, key), host,
                        code_changes_find(&watch->comparison, known, answer, changes));
    if (changes->count > first)
        str_replace(&changes->items[first], str_format("on %s, %s", host, changes->items[first]));
    json_decref(known);
}

static int refuse(const struct code_watch *watch, const struct strv *changes, struct error *err)
{
    char *what = changes->count > 1
                     ? str_format("%.400s, and %zu more file%s", changes->items[0],
                                  changes->count - 1, text_plural(changes->count - 1))
                     : str_format("%.400s", changes->items[0]);
    sweep_file_refuse_change(watch->sweep_file, what, err);
    free(what);
    return -1;
}

static int list_and_compare(struct code_watch *watch, const char *key, struct remote_exec *remote,
                            struct error *err)
{
    const struct hosts *hosts = remote->setting.hosts;
    for (size_t i = 0; i < remote->count; i++) {
        const json_t *stored = for_host(json_object_get(watch->words, key), hosts->items[i].name);
        struct strv words = {0};
        strv_printf(&words, "%lld", (long long)(watch->comparison.begun / NANOSECONDS_PER_SECOND));
        json_list_texts(stored, &words);
        remote_op_start(remote, i, "code", &words, NULL);
        strv_free(&words);
    }
    struct strv *answers = remote_op_await_answers(remote, LISTING_TIMEOUT);
    struct strv changes = {0};
    for (size_t i = 0; i < remote->count && !remote->stop_signal; i++)
        if (remote_exec_can_use(remote, i))
            compare(watch, key, hosts->items[i].name, &answers[i], &changes);
    int result = changes.count ? refuse(watch, &changes, err) : 0;
    strv_free(&changes);
    remote_op_answers_free(answers, remote->count);
    return remote->stop_signal ? STATUS_SIGNAL_BASE + remote->stop_signal : result;
}

/* The words become a process's arguments on the host, where anyone can read them. */
static void add_words(const struct job *job, const struct strv *texts, struct strv *words)
{
    struct strv masked = {0};
    secrets_mask_arguments(&masked, texts);
    for (size_t i = 0; i < masked.count; i++) {
        struct buffer text = {0};
        secrets_mask_values(&masked.items[i], &job->secrets);
        buffer_printf(&text, "word=%s", masked.items[i]);
        secrets_mask_assignments(&text);
        strv_add_owned(words, buffer_take(&text));
    }
    strv_free(&masked);
}

static json_t *describe_job(const struct job *job, const struct host_facts *facts,
                            const struct strv *places)
{
    struct strv words = {0};
    for (size_t i = 0; i < places->count; i++)
        if (strchr(places->items[i], '='))
            strv_add(&words, places->items[i]);
    if (job->container)
        strv_printf(&words, "file=%s", job->container);
    if (facts->program)
        strv_printf(&words, "program=%s", facts->program);
    const struct strv *lists[] = {&facts->argv_start, &job->command, &job->setup, &job->env,
                                  &job->preload};
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        add_words(job, lists[i], &words);
    json_t *texts = json_array();
    for (size_t i = 0; i < words.count; i++)
        json_array_append_new(texts, json_string_nocheck(words.items[i]));
    strv_free(&words);
    return texts;
}

static void ask_for_places(struct code_watch *watch, const char *key, struct remote_exec *remote)
{
    struct strv *places = mem_array(remote->count, sizeof *places);
    for (size_t i = 0; i < remote->count; i++)
        host_query_start_places(remote, i);
    host_query_gather(remote, LISTING_TIMEOUT, places);
    for (size_t i = 0; i < remote->count; i++)
        json_object_set_new(
            object_at(watch->words, key), remote->setting.hosts->items[i].name,
            describe_job(remote->setting.job, &remote->targets[i].facts, &places[i]));
    remote_op_answers_free(places, remote->count);
}

/* Only planning enters the job's context, so that --setup is not run again after each run. A host
 * that is lost after a run has failed that run, which says so. */
static int check_part(struct code_watch *watch, const char *key, const struct run_spec *part,
                      bool is_planning, struct error *err)
{
    struct remote_exec remote;
    struct remote_exec_setting setting = remote_exec_setting_of(part, is_planning);
    int status = remote_exec_open(&remote, setting, err);
    if (status == 0 && is_planning)
        ask_for_places(watch, key, &remote);
    if (status == 0)
        status = list_and_compare(watch, key, &remote, err);
    else
        status = is_planning ? -1 : 0;
    for (size_t i = 0; i < remote.count && status == 0 && is_planning; i++)
        if (!remote_exec_can_use(&remote, i) && i < part->hosts.count - part->hosts.spare_count)
            status = fail(err, "cannot list the job's code on %s: %s", part->hosts.items[i].name,
                          remote.targets[i].problem);
    remote_exec_close(&remote);
    return status;
}

static int check(struct code_watch *watch, const char *case_key, const struct run_spec *spec,
                 bool is_planning, struct error *err)
{
    int status = 0;
    for (size_t i = 0; i < spec->part_count && status == 0; i++) {
        char *key = str_format("%s/%zu", case_key, i);
        status = check_part(watch, key, &spec->parts[i], is_planning, err);
        free(key);
    }
    return status;
}

int code_watch_check_planned(struct code_watch *watch, const char *case_key,
                             const struct run_spec *spec, struct error *err)
{
    return check(watch, case_key, spec, true, err);
}

int code_watch_check_after_run(struct code_watch *watch, const char *case_key,
                               const struct run_spec *spec, bool is_whole_run, struct error *err)
{
    watch->comparison.moment = is_whole_run ? CODE_AFTER_RUN : CODE_AFTER_STOPPED_RUN;
    int status = check(watch, case_key, spec, false, err);
    watch->has_runs = watch->has_runs || is_whole_run;
    return status ? status : code_watch_save(watch, false, err);
}
