#include "prepare/check/check.h"

#include "base/env.h"
#include "base/signals.h"
#include "base/status.h"
#include "base/text.h"
#include "plan/vitals.h"
#include "prepare/check/inquiry.h"
#include "prepare/check/judge.h"
#include "prepare/check/network.h"
#include "prepare/check/rehearsal.h"
#include "prepare/check/report.h"
#include "prepare/chores.h"

#include <stdlib.h>

#define USUAL_CONTROLLER_PORT "8090"

static struct strv *ask_hosts(struct crew *crew, const struct mission *mission,
                              const struct strv *paths)
{
    millis timeout = mission->job->start_timeout;
    struct strv words = {0};
    chore_add_home(mission, &words);
    strv_add_all(&words, paths);
    struct strv *answers = chore_ask_all(crew, "contents", &words, timeout);
    for (size_t i = 0; i < crew->count; i++) {
        strv_free(&words);
        env_list(&answers[i], "place", &words);
        while (words.count > mission->job->paths.count)
            strv_remove(&words, words.count - 1);
        inquiry_start_inside(crew, i, &words);
    }
    inquiry_gather(crew, timeout, answers);
    for (size_t i = 0; i < crew->count; i++)
        inquiry_start_outside(crew, i, mission->choice.launcher != NULL);
    inquiry_gather(crew, timeout, answers);
    strv_free(&words);
    return answers;
}

static void examine_hosts(struct crew *crew, const struct mission *mission,
                          struct findings *findings)
{
    const struct job *job = mission->job;
    struct strv paths = {0};
    strv_add_all(&paths, &job->paths);
    if (job->container)
        strv_add(&paths, job->container);
    struct strv *answers = ask_hosts(crew, mission, &paths);
    struct host_facts *facts = mem_array(crew->count, sizeof *facts);
    for (size_t i = 0; i < crew->count; i++) {
        facts[i] = crew->hands[i].facts;
        if (!crew_can_use(crew, i))
            strv_free(&answers[i]);
        if (job->container && env_get(&answers[i], "shm"))
            facts[i].vitals.shm_free = (uint32_t)(env_number(&answers[i], "shm") * 1024 / 1e6);
    }
    vitals_judge(facts, true, findings);
    judge_hosts(&(struct testimony){job, facts, answers, &paths}, findings);
    free(facts);
    chore_answers_free(answers, crew->count);
    strv_free(&paths);
}

/* Such a problem comes with its own remedy, but it has kept the host from the other checks. */
static void note_unusable_hosts(const struct crew *crew, struct findings *findings)
{
    char **texts = findings_make_texts(findings);
    for (int refused = 0; refused <= 1; refused++) {
        for (size_t i = 0; i < crew->count; i++)
            if (crew->hands[i].problem && (crew->hands[i].refusal_status != 0) == refused)
                texts[i] = str_copy(crew->hands[i].problem);
        findings_add_each(findings,
                          (struct concern){refused ? "context" : "host", true,
                                           "put that right and check again, as nothing else was "
                                           "checked there; or leave it out with --exclude"},
                          texts);
    }
    free(texts);
}

static void try_launch(struct crew *crew, const struct mission *mission, struct findings *findings)
{
    struct strv command = {0};
    rehearsal_hold(mission, crew->setting.ignore_hangup, findings, &command);
    const char *controller = job_find_argument(&command, "--vipu-server-host");
    const char *port = job_find_argument(&command, "--vipu-server-port");
    const char *partition = job_find_argument(&command, "--vipu-partition");
    if (controller && partition) {
        strv_printf(&findings->facts, "IPUs\tpartition %s of the controller at %s", partition,
                    controller);
        network_check_controller(crew, controller, port ? port : USUAL_CONTROLLER_PORT, findings);
    }
    strv_free(&command);
}

static void examine(struct crew *crew, const struct mission *mission, struct findings *findings)
{
    for (size_t i = 0; i < mission->warnings.count; i++)
        findings_add(findings,
                     (struct concern){"options", false, "change the options, or pay it no heed"},
                     str_copy(mission->warnings.items[i]));
    if (mission->job->sync.count)
        strv_add(
            &findings->facts,
            "sync\tnot done by check, which sees the hosts as they are; run 'rankrun sync' first");
    examine_hosts(crew, mission, findings);
    network_check(crew, findings);
    note_unusable_hosts(crew, findings);
    /* It would only find the same again, more slowly. */
    if (findings_count_errors(findings) == 0 && !crew->stop_signal)
        try_launch(crew, mission, findings);
}

int check_hosts(const struct mission *mission, bool ignore_hangup, struct buffer *result,
                struct error *err)
{
    /* A kept connection would show the limits and groups of an older login. */
    struct job job = *mission->job;
    struct mission fresh = *mission;
    job.ssh_persist = 0;
    fresh.job = &job;
    struct crew crew;
    struct crew_setting setting = crew_setting_of(&fresh, true, ignore_hangup);
    setting.briefing.wants_devices = setting.briefing.wants_interfaces = true;
    struct findings findings = {.hosts = &mission->hosts};
    int status = crew_open(&crew, setting, err);
    if (status == 0) {
        examine(&crew, &fresh, &findings);
        crew_dismiss(&crew);
        status = crew.stop_signal ? STATUS_SIGNAL_BASE + crew.stop_signal
                                  : findings_count_errors(&findings) > 0;
    }
    if (crew.stop_signal)
        error_set(err, "check was stopped by %s", signal_name(crew.stop_signal).text);
    else if (status >= 0)
        (job.json ? check_report_add_json : check_report_add_text)(&findings, result);
    crew_close(&crew);
    findings_free(&findings);
    return status;
}
