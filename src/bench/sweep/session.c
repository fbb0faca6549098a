#include "bench/sweep/session.h"

#include "base/env.h"
#include "base/text.h"
#include "bench/aliases.h"
#include "bench/sweep/fingerprint.h"
#include "bench/sweep/widest.h"
#include "job/config/role_config.h"
#include "job/secrets.h"
#include "output/events.h"
#include "output/notes.h"
#include "output/plan_json.h"
#include "store/run_dir.h"

#include <stdarg.h>
#include <stdlib.h>

#define STEADY_RUN_ID "sweep"

static bool is_flag(const struct job_config *config, const char *name, const char *text)
{
    for (const struct setting *own = config->settings; own < config->settings + config->count;
         own++)
        if (own->layer == LAYER_FLAGS && text_equal(own->name, name) &&
            (!text || text_equal(own->text, text)))
            return true;
    return false;
}

/* Flags win over the job file, so the file cannot vary a name that a flag sets. */
static void list_varied(const struct job *sweep, const struct command_flags *flags,
                        struct strv *varied)
{
    const struct job_config *config = sweep->view->config;
    for (size_t i = 0; i < flags->bench.varied.count; i++) {
        const char *text = flags->bench.varied.items[i];
        char *name = str_slice(text, env_name_length(text));
        const struct option *option = job_config_resolve_option(config, name);
        bool is_pinned = (!option || option->kind != OPTION_LIST) &&
                         is_flag(config, option ? option->name : name, NULL);
        if (!is_pinned || is_flag(config, "bench.vary", text))
            strv_add(varied, text);
        free(name);
    }
}

/* A parameter is a secret too if the job hands it to a variable or a flag that is one. */
static void collect_secrets(const struct job *job, struct strv *secrets)
{
    for (size_t i = 0; i < job->secrets.count; i++)
        if (!strv_contains(secrets, job->secrets.items[i]))
            strv_add(secrets, job->secrets.items[i]);
    for (size_t i = 0; i < job->role_count; i++)
        collect_secrets(&job->roles[i], secrets);
}

static int compose_cases(struct sweep_session *session, struct error *err)
{
    struct strv varied = {0};
    list_varied(session->sweep, session->flags, &varied);
    int result = cases_list(session->sweep->view->config, &varied, &session->flags->bench.cases,
                            &session->cases, err);
    strv_free(&varied);
    session->variants = mem_array(session->cases.count, sizeof *session->variants);
    while (result == 0 && session->variant_count < session->cases.count) {
        const struct strv *assignments = &session->cases.items[session->variant_count];
        struct variant *variant = &session->variants[session->variant_count++];
        result = variant_compose(variant, session->sweep, assignments, STEADY_RUN_ID, err);
        aliases_collect(assignments, &session->secrets);
        collect_secrets(&variant->job, &session->secrets);
        char *name = cases_name_masked(assignments);
        if (result < 0 && assignments->count)
            error_extend(err, "case %.200s: %s", name, err->text);
        free(name);
    }
    return result;
}

/* The fingerprint is made with the aliases, so that it can be made again without the secrets. An
 * option may refuse an alias for its value, and then only the code is compared. */
json_t *sweep_session_fingerprint(const struct sweep_session *session, const json_t *entry)
{
    struct strv assignments = {0};
    struct variant variant;
    stored_read_params(entry, &assignments);
    json_t *fingerprint = NULL;
    if (variant_compose(&variant, session->sweep, &assignments, STEADY_RUN_ID,
                        &(struct error){0}) == 0)
        fingerprint = fingerprint_job(&variant.job);
    for (size_t i = 0; i < assignments.count && !fingerprint; i++)
        fingerprint = aliases_is_alias(assignments.items[i]) ? json_object() : NULL;
    variant_free(&variant);
    strv_free(&assignments);
    return fingerprint;
}

char *sweep_session_code_key(struct sweep_session *session, size_t case_index)
{
    const char *directory = json_text_at(
        sweep_file_case(&session->sweep_file, &session->cases.items[case_index]), "directory");
    return str_slice(directory, strcspn(directory, "-"));
}

int sweep_session_check_unchanged(const struct sweep_session *session, json_t *entry,
                                  struct error *err)
{
    json_t *fingerprint = sweep_session_fingerprint(session, entry);
    char *change = fingerprint
                       ? fingerprint_difference(json_object_get(entry, "fingerprint"), fingerprint)
                       : str_copy("its parameters");
    if (change)
        str_replace(&change, str_format("it differs in %s", change));
    int result = change ? sweep_file_refuse_change(&session->sweep_file, change, err) : 0;
    free(change);
    json_decref(fingerprint);
    return result;
}

int sweep_session_open(struct sweep_session *session, const struct job *sweep,
                       const struct command_flags *flags, const struct strv *words,
                       struct error *err)
{
    *session = (struct sweep_session){.sweep = sweep, .flags = flags, .deadline = NEVER};
    if (compose_cases(session, err) < 0 ||
        widest_job(session->variants, session->variant_count, &session->widest, err) < 0 ||
        sweep_file_open(&session->sweep_file, sweep, flags, words, &session->secrets, err) < 0)
        return -1;
    /* Also a case that is not asked for this time shows whether the job is the same. */
    const json_t *entries = json_object_get(session->sweep_file.record, "cases");
    for (size_t i = 0; i < json_array_size(entries); i++)
        if (sweep_session_check_unchanged(session, json_array_get(entries, i), err) < 0)
            return -1;
    for (size_t i = 0; i < session->cases.count; i++)
        if (sweep_file_check_room(&session->sweep_file,
                                  sweep_file_case(&session->sweep_file, &session->cases.items[i]),
                                  err) < 0)
            return -1;
    return 0;
}

void sweep_session_close(struct sweep_session *session)
{
    if (session->reservation.job)
        run_spec_free(&session->reservation);
    code_watch_close(&session->code);
    sweep_file_close(&session->sweep_file);
    strv_free(&session->secrets);
    for (size_t i = 0; i < session->variant_count; i++)
        variant_free(&session->variants[i]);
    free(session->variants);
    cases_free(&session->cases);
}

int sweep_session_reserve(struct sweep_session *session, struct error *err)
{
    session->widest.is_submitted = session->sweep->is_submitted;
    int status = run_spec_reserve(&session->reservation, &session->widest, err);
    if (session->reservation.time_limit != NEVER)
        session->deadline = clock_now() + session->reservation.time_limit;
    return status;
}

int sweep_session_prepare(const struct sweep_session *session, struct job *job,
                          struct run_spec *spec, struct error *err)
{
    str_replace(&job->partition, NULL);
    str_replace(&job->account, NULL);
    strv_free(&job->slurm_args);
    job->json = false;
    return run_spec_prepare(spec, job, session->reservation.salloc, err);
}

static void on_event(void *context, const struct run_event *event)
{
    struct run_result *result = context;
    if (event->kind == EVENT_PLANNED)
        plan_json_append(&result->plan, event->plans, event->plan_count, NULL);
    if (event->kind == EVENT_ENDED) {
        result->has_succeeded = event->report->outcome.status == OUTCOME_SUCCEEDED;
        result->stop_status = event->stop_status;
    }
}

int sweep_session_launch(const struct sweep_session *session, const struct run_spec *spec,
                         enum run_goal goal, struct run_result *result, struct error *err)
{
    struct subscriber subscriber = {.receive = on_event, .context = result};
    struct run_request request = {
        .goal = goal,
        .is_part_of_command = true,
        .time_limit = session->deadline == NEVER ? NEVER : session->deadline - clock_now()};
    events_subscribe(&subscriber);
    int status = run_perform(spec, request, err);
    events_unsubscribe(&subscriber);
    return status;
}

void sweep_session_say(const struct sweep_session *session, const char *format, ...)
{
    struct buffer text = {0};
    va_list arguments;
    va_start(arguments, format);
    buffer_vprintf(&text, format, arguments);
    va_end(arguments);
    char *masked = buffer_take(&text);
    secrets_mask_values(&masked, &session->secrets);
    if (!session->sweep->quiet)
        note_print(LEVEL_NEWS, masked);
    free(masked);
}
