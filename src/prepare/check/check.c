#include "prepare/check/check.h"

#include "base/buffer.h"
#include "base/env.h"
#include "base/json.h"
#include "base/signals.h"
#include "base/status.h"
#include "base/text.h"
#include "control/host_health.h"
#include "plan/container_runtimes.h"
#include "plan/findings.h"
#include "plan/host_limits.h"
#include "prepare/check/deep.h"
#include "prepare/check/dry_launch.h"
#include "prepare/check/host_query.h"
#include "prepare/check/judge.h"
#include "prepare/check/network.h"
#include "prepare/remote_ops.h"

#include <stdlib.h>

enum { WIDEST_SUBJECT = 24 };

static const char *severity_of(const struct finding *finding)
{
    return finding->check.is_error ? "error" : "warning";
}

static void add_facts(const struct strv *facts, struct buffer *text)
{
    size_t width = 0;
    for (size_t i = 0; i < facts->count; i++)
        width = max_size(width, min_size(strcspn(facts->items[i], "\t"), WIDEST_SUBJECT));
    for (size_t i = 0; i < facts->count; i++) {
        int length = (int)strcspn(facts->items[i], "\t");
        buffer_printf(text, "%-*.*s  %s\n", (int)width, length, facts->items[i],
                      facts->items[i] + length + 1);
    }
}

static void add_findings(const struct findings *findings, bool errors, struct buffer *text)
{
    for (const struct finding *finding = findings->items;
         finding < findings->items + findings->count; finding++) {
        if (finding->check.is_error != errors)
            continue;
        buffer_printf(text, "\n%s: ", severity_of(finding));
        text_add_indented(text, finding->message, "  ");
        buffer_printf(text, "\n  remedy: %s\n", finding->check.remedy);
    }
}

static void check_report_add_text(const struct findings *findings, struct buffer *result)
{
    struct buffer text = {0};
    size_t errors = findings_count_errors(findings);
    size_t warnings = findings->count - errors;
    add_facts(&findings->facts, &text);
    add_findings(findings, false, &text);
    add_findings(findings, true, &text);
    buffer_printf(&text, "\n%zu host%s: %zu error%s, %zu warning%s\n", findings->hosts->count,
                  text_plural(findings->hosts->count), errors, text_plural(errors), warnings,
                  text_plural(warnings));
    text_add_printable(result, text.data, text.length);
    buffer_free(&text);
}

static void check_report_add_json(const struct findings *findings, struct buffer *result)
{
    json_t *list = json_array();
    json_t *facts = json_array();
    for (const struct finding *finding = findings->items;
         finding < findings->items + findings->count; finding++)
        json_array_append_new(
            list, json_pack("{s:s, s:s, s:o, s:o, s:s}", "check", finding->check.check, "severity",
                            severity_of(finding), "hosts", json_texts(&finding->hosts), "message",
                            json_text(finding->message), "remedy", finding->check.remedy));
    for (size_t i = 0; i < findings->facts.count; i++) {
        const char *fact = findings->facts.items[i];
        char *subject = str_slice(fact, strcspn(fact, "\t"));
        json_array_append_new(facts, json_pack("{s:o, s:o}", "subject", json_text(subject), "value",
                                               json_text(fact + strlen(subject) + 1)));
        free(subject);
    }
    json_append(result, json_pack("{s:i, s:o, s:o}", "format", JSON_FORMAT, "findings", list,
                                  "facts", facts));
    buffer_add_text(result, "\n");
}

#define USUAL_CONTROLLER_PORT "8090"

static struct strv *ask_hosts(struct remote_exec *remote, const struct run_spec *spec,
                              const struct strv *paths, size_t named_count)
{
    millis timeout = spec->job->start_timeout;
    struct strv words = {0};
    remote_op_add_home(spec, &words);
    strv_add_all(&words, paths);
    struct strv *answers = remote_op_ask_all(remote, "contents", &words, timeout);
    for (size_t i = 0; i < remote->count; i++) {
        strv_free(&words);
        env_list(&answers[i], "place", &words);
        while (words.count > named_count)
            strv_remove(&words, words.count - 1);
        host_query_start_inside(remote, i, &words);
    }
    host_query_gather(remote, timeout, answers);
    for (size_t i = 0; i < remote->count; i++)
        host_query_start_outside(remote, i, spec->choice.launcher != NULL);
    host_query_gather(remote, timeout, answers);
    strv_free(&words);
    return answers;
}

static void examine_hosts(struct remote_exec *remote, const struct run_spec *spec,
                          const struct check_flags *flags, struct findings *findings)
{
    const struct job *job = spec->job;
    struct strv paths = {0};
    strv_add_all(&paths, &flags->paths);
    if (job->container && !image_is_named(job->container))
        strv_add(&paths, job->container);
    struct strv *answers = ask_hosts(remote, spec, &paths, flags->paths.count);
    struct host_facts *facts = mem_array(remote->count, sizeof *facts);
    for (size_t i = 0; i < remote->count; i++) {
        facts[i] = remote->targets[i].facts;
        if (!remote_exec_can_use(remote, i))
            strv_free(&answers[i]);
        if (job->container && env_get(&answers[i], "shm"))
            facts[i].host_limits.shm_free = (uint32_t)(env_number(&answers[i], "shm") * 1024 / 1e6);
    }
    host_limits_judge(facts, true, findings);
    judge_hosts(&(struct host_answers){job, facts, answers, &paths}, findings);
    free(facts);
    remote_op_answers_free(answers, remote->count);
    strv_free(&paths);
}

static void judge_health(const struct remote_exec *remote, struct findings *findings)
{
    const struct hosts *hosts = remote->setting.hosts;
    char **faults = findings_make_texts(findings);
    char **warnings = findings_make_texts(findings);
    for (size_t i = 0; i < remote->count; i++) {
        const struct exec_target *target = &remote->targets[i];
        struct health_question question = {remote->setting.job, &hosts->items[i], &target->facts,
                                           hosts->count - hosts->spare_count, 0};
        faults[i] =
            target->is_unhealthy ? str_copy(target->problem) : host_health_judge(NULL, question);
        warnings[i] = target->warnings.count ? strv_join(&target->warnings, "\n") : NULL;
    }
    findings_add_each(findings,
                      (struct check_id){"health", true,
                                        "tell the host's administrator, and leave the host out "
                                        "with --exclude"},
                      faults);
    findings_add_each(
        findings, (struct check_id){"health", false, "see that the check can run there"}, warnings);
    free(faults);
    free(warnings);
}

/* A host's problem includes its own remedy. The finding adds that the host got no other check. */
static void note_unusable_hosts(const struct remote_exec *remote, struct findings *findings)
{
    char **texts = findings_make_texts(findings);
    for (int refused = 0; refused <= 1; refused++) {
        for (size_t i = 0; i < remote->count; i++)
            if (remote->targets[i].problem && !remote->targets[i].is_unhealthy &&
                (remote->targets[i].refusal_status != 0) == refused)
                texts[i] = str_copy(remote->targets[i].problem);
        findings_add_each(findings,
                          (struct check_id){refused ? "context" : "host", true,
                                            "put that right and check again, as nothing else was "
                                            "checked there; or leave it out with --exclude"},
                          texts);
    }
    free(texts);
}

static void try_launch(struct remote_exec *remote, const struct run_spec *spec,
                       struct findings *findings, struct deep_check **deep)
{
    struct strv command = {0};
    dry_launch_perform(spec, findings, &command, deep);
    const char *controller = job_find_argument(&command, "--vipu-server-host");
    const char *port = job_find_argument(&command, "--vipu-server-port");
    const char *partition = job_find_argument(&command, "--vipu-partition");
    if (controller && partition) {
        strv_printf(&findings->facts, "IPUs\tpartition %s of the controller at %s", partition,
                    controller);
        network_check_controller(remote, controller, port ? port : USUAL_CONTROLLER_PORT, findings);
    }
    strv_free(&command);
}

static void examine(struct remote_exec *remote, const struct run_spec *spec,
                    const struct check_flags *flags, struct findings *findings)
{
    struct deep_check *deep = NULL;
    for (size_t i = 0; i < spec->warnings.count; i++)
        findings_add(findings,
                     (struct check_id){"options", false, "change the options, or pay it no heed"},
                     str_copy(spec->warnings.items[i]));
    if (spec->job->sync.count)
        strv_add(
            &findings->facts,
            "sync\tnot done by check, which sees the hosts as they are; run 'rankrun sync' first");
    examine_hosts(remote, spec, flags, findings);
    network_check(remote, findings);
    judge_health(remote, findings);
    note_unusable_hosts(remote, findings);
    /* A dry launch would only find the same problems again, more slowly. */
    if (findings_count_errors(findings) == 0 && !remote->stop_signal)
        try_launch(remote, spec, findings, flags->deep ? &deep : NULL);
    remote_exec_dismiss(remote);
    if (deep && !remote->stop_signal)
        remote->stop_signal = deep_perform(deep, findings);
    else if (flags->deep)
        strv_add(&findings->facts,
                 "deep\tnot done, as the job could not start; mend the errors first");
    deep_check_destroy(deep);
}

int check_hosts(struct run_spec *spec, const struct check_flags *flags, struct buffer *result,
                struct error *err)
{
    /* A kept connection would show the limits and groups of an older login. */
    const struct job *job = spec->job;
    spec->ssh.persist = 0;
    struct remote_exec remote;
    struct remote_exec_setting setting = remote_exec_setting_of(spec, true);
    remote_exec_add_health_gate(&setting, spec);
    setting.config.wants_devices = setting.config.wants_interfaces = true;
    struct findings findings = {.hosts = &spec->hosts};
    int status = remote_exec_open(&remote, setting, err);
    if (status == 0) {
        examine(&remote, spec, flags, &findings);
        status = remote.stop_signal ? STATUS_SIGNAL_BASE + remote.stop_signal
                                    : findings_count_errors(&findings) > 0;
    }
    if (remote.stop_signal)
        error_set(err, "check was stopped by %s", signal_name(remote.stop_signal).text);
    else if (status >= 0)
        (job->json ? check_report_add_json : check_report_add_text)(&findings, result);
    remote_exec_close(&remote);
    findings_free(&findings);
    return status;
}
