#include "bench/sweep/repeat.h"

#include "base/env.h"
#include "base/file.h"
#include "base/json.h"
#include "base/status.h"
#include "base/text.h"
#include "bench/report/runs.h"
#include "bench/report/wording.h"
#include "job/config/role_config.h"
#include "job/secrets.h"
#include "store/run_record.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

bool repeat_is_done(const char *directory)
{
    struct stored_run *record = stored_run_load(directory, false, &(struct error){0});
    bool is_done = record && (record->status == STORED_SUCCEEDED ||
                              (record->status == STORED_FAILED && record->attempts > 0));
    stored_run_destroy(record);
    return is_done;
}

/* What an interrupted run has left is kept, under a name that reports do not read. */
static int set_aside(const char *directory, struct error *err)
{
    char *place = NULL;
    for (unsigned number = 1; !place || path_exists(place); number++)
        str_replace(&place, str_format("%s.unfinished-%u", directory, number));
    int result = rename(directory, place) < 0 && errno != ENOENT
                     ? fail(err, "cannot move %s aside: %s; check its permissions", directory,
                            strerror(errno))
                     : 0;
    free(place);
    return result;
}

static int record_refusal(const struct sweep_session *session, const char *directory,
                          struct error *err)
{
    struct exit_report report = {.outcome = {OUTCOME_FAILED, STATUS_OWN_FAILURE,
                                             .cause = CAUSE_START, .rank = NOBODY, .agent = NOBODY},
                                 .message = str_copy(err->text)};
    secrets_mask_prose(&report.message, &session->secrets);
    char *run_id = run_id_create();
    struct run_record record = {.run_id = run_id, .directory = directory, .report = &report};
    clock_gettime(CLOCK_REALTIME, &record.started);
    record.ended = record.started;
    char *text = run_record_json(&record);
    int result = stored_save_text(directory, RUN_FILE, text, err);
    free(text);
    free(run_id);
    exit_report_free(&report);
    return result;
}

static int compose(const struct sweep_session *session, struct turn turn, const char *directory,
                   struct variant *variant, struct error *err)
{
    const struct job *sweep = session->sweep;
    struct strv assignments = {0};
    strv_add_all(&assignments, &session->cases.items[turn.case_index]);
    if (job_config_find_parameter(sweep->view->config, "repeat") &&
        !env_get(&assignments, "repeat"))
        strv_printf(&assignments, "repeat=%zu", turn.repeat);
    char *run_id = run_id_create();
    int result = variant_compose(variant, sweep, &assignments, run_id, err);
    struct job *job = &variant->job;
    str_replace(&job->run_dir, str_copy(directory));
    /* The case's warnings were given when the case was planned. */
    job->quiet = !job->verbose;
    if (!sweep->show_ranks && !sweep->verbose)
        str_replace(&job->show_ranks, str_copy("none"));
    free(run_id);
    strv_free(&assignments);
    return result;
}

/* Returns as code_watch_check_after_run does. Slurm's last seconds are left to the ranks. */
static int check_code(struct sweep_session *session, struct turn turn, const struct run_spec *spec,
                      const struct run_result *result, struct error *err)
{
    if (result->stop_status && result->stop_status != STATUS_SIGNAL_BASE + SIGINT)
        return 0;
    char *key = sweep_session_code_key(session, turn.case_index);
    int status = code_watch_check_after_run(&session->code, key, spec,
                                            !result->stop_status || result->has_succeeded, err);
    free(key);
    return status;
}

int repeat_run(struct sweep_session *session, struct turn turn, const char *directory,
               struct error *err)
{
    if (set_aside(directory, err) < 0 || code_watch_save(&session->code, true, err) < 0)
        return -1;
    struct variant variant;
    struct run_result result = {0};
    int code_status = 0;
    int status = compose(session, turn, directory, &variant, err);
    if (status == 0) {
        struct run_spec spec;
        status = sweep_session_prepare(session, &variant.job, &spec, err);
        if (status == 0) {
            status = sweep_session_launch(session, &spec, GOAL_RUN, &result, err);
            code_status = status < 0 ? 0 : check_code(session, turn, &spec, &result, err);
        }
        run_spec_free(&spec);
    }
    variant_free(&variant);
    if (status < 0 && err->kind == ERROR_STOPPED)
        return error_exit_status(err);
    if (status < 0)
        return record_refusal(session, directory, err);
    /* What stopped the sweep may have reached the ranks first, and is no failure of theirs. A run
     * during which the code changed may have run either version. */
    bool is_void = (result.stop_status && !result.has_succeeded) || code_status < 0;
    if (is_void && set_aside(directory, err) < 0)
        return -1;
    return result.stop_status ? result.stop_status : code_status;
}

char *repeat_describe(const struct sweep_session *session, const char *directory)
{
    struct report_data data = {0};
    struct error err;
    struct report_data_case *own = report_data_add_case(&data, NULL, NULL, NULL);
    struct measuring measuring =
        stored_merge_measuring(&session->flags->report.measuring,
                               json_object_get(session->sweep_file.record, "measuring"));
    struct stored_run *record = stored_run_load(directory, true, &err);
    const struct metric *metric =
        record && runs_measure(directory, record, &measuring, own, &err) == 0 ? &own->runs->metric
                                                                              : NULL;
    char *text = metric && !metric->problem
                     ? str_format("%s%s%s", wording_metric(metric->value).text,
                                  *metric->unit ? " " : "", metric->unit)
                     : str_format("no figure: %s", metric ? metric->problem : err.text);
    stored_run_destroy(record);
    report_data_free(&data);
    return text;
}
