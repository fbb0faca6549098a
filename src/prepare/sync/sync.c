#include "prepare/sync/sync.h"

#include "base/env.h"
#include "base/file.h"
#include "base/random.h"
#include "base/status.h"
#include "base/text.h"
#include "job/grouping.h"
#include "job/roster.h"
#include "prepare/sync/claim.h"
#include "prepare/sync/folder.h"
#include "prepare/sync/manifest.h"
#include "prepare/sync/summary.h"
#include "prepare/sync/venv.h"
#include "prepare/tally.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

enum { TOKEN_DIGITS = 16 };

struct syncing {
    const struct mission *mission;
    struct crew crew;
    struct sync_summary summary;
};

static void release_claims(struct crew *crew, const struct strv *claims)
{
    for (size_t i = 0; i < crew->count; i++) {
        struct strv link = {0};
        env_list(&claims[i], "link", &link);
        if (link.count)
            chore_start(crew, i, "release", &link, NULL);
        strv_free(&link);
    }
    chore_answers_free(chore_await_answers(crew, crew->setting.job->start_timeout), crew->count);
}

/* Returns each host's answer. One that sees this machine's own directory has that as its owner. */
static struct strv *find_sharers(struct syncing *syncing, const struct folder *folder)
{
    struct crew *crew = &syncing->crew;
    struct strv words = {0};
    chore_add_home(syncing->mission, &words);
    strv_add(&words, folder->path);
    strv_add_owned(&words, random_hex(TOKEN_DIGITS));
    struct claim own = path_exists(folder->path)
                           ? claim_make(folder->path, words.items[2], CLAIMANT_HERE)
                           : (struct claim){0};
    char *identity = claim_identify(folder->path);
    strv_add(&words, identity);
    struct strv *claims = chore_ask_all(crew, "claim", &words, crew->setting.job->start_timeout);
    claim_release(own.link);
    release_claims(crew, claims);
    for (size_t i = 0; i < crew->count && !own.link && *identity; i++)
        if (!env_get(&claims[i], "link") && text_equal(env_get(&claims[i], "identity"), identity))
            env_set(&claims[i], "owner", CLAIMANT_HERE);
    free(identity);
    free(own.link);
    free(own.owner);
    strv_free(&words);
    return claims;
}

static void prepare_pull(const struct job *job, const struct folder *folder, const char *label,
                         struct transfer *transfer)
{
    transfer->local = folder_of_host(folder, label);
    if (job->dry_run && !path_exists(transfer->local))
        str_replace(&transfer->local, str_copy(RSYNC_MISSING_DIRECTORY));
    if (job->dry_run || path_make_directories(transfer->local, 0777) == 0)
        return;
    transfer->problem = str_format("cannot make %s on this machine: %s; give --into another",
                                   transfer->local, strerror(errno));
    str_replace(&transfer->local, NULL);
}

static void warn(const struct crew *crew, const struct strv *answers)
{
    const char **texts = mem_array(crew->count, sizeof *texts);
    for (size_t i = 0; i < crew->count; i++)
        texts[i] = env_get(&answers[i], "warning");
    struct buffer lines = {0};
    buffer_add_text(&lines, "a Python environment will not work:");
    size_t title_length = lines.length;
    host_groups_add_lines(&lines, crew->setting.hosts, texts);
    if (lines.length > title_length && !crew->setting.job->quiet)
        note_print(TONE_WARNING, buffer_text(&lines));
    buffer_free(&lines);
    free(texts);
}

static void settle_venvs(struct syncing *syncing, const struct folder *folder,
                         const struct transfer *transfers)
{
    struct crew *crew = &syncing->crew;
    struct strv venvs = {0};
    venv_list(folder->path, &venvs);
    for (size_t host = 0; venvs.count && host < crew->count; host++) {
        struct strv words = {0};
        chore_add_home(syncing->mission, &words);
        char *real_home = realpath(words.items[0], NULL);
        strv_add_owned(&words, real_home ? real_home : str_copy(""));
        for (size_t i = 0; i < venvs.count; i++)
            strv_printf(&words, "%s%s", transfers[host].has_succeeded ? transfers[host].remote : "",
                        venvs.items[i]);
        if (transfers[host].has_succeeded)
            chore_start(crew, host, "venv", &words, NULL);
        strv_free(&words);
    }
    struct strv *answers = chore_await_answers(crew, crew->setting.job->start_timeout);
    warn(crew, answers);
    chore_answers_free(answers, crew->count);
    strv_free(&venvs);
}

/* A host that relies on another's copy has failed if that has. */
static void inherit_failures(const struct crew *crew, struct transfer *transfers,
                             const char **sharers)
{
    for (size_t owner = 0; owner < crew->count; owner++) {
        const char *label = crew->setting.hosts->items[owner].label;
        bool has_failed = !sharers[owner] && !transfers[owner].has_succeeded;
        for (size_t i = 0; has_failed && i < crew->count; i++) {
            if (!text_equal(sharers[i], label))
                continue;
            sharers[i] = NULL;
            if (!crew->stop_signal)
                transfers[i].problem =
                    str_format("it is shared with %s, which did not finish", label);
        }
    }
}

static void sync_folder(struct syncing *syncing, const struct folder *folder)
{
    struct crew *crew = &syncing->crew;
    const struct job *job = crew->setting.job;
    struct strv *claims = find_sharers(syncing, folder);
    struct transfer *transfers = mem_array(crew->count, sizeof *transfers);
    const char **sharers = mem_array(crew->count, sizeof *sharers);
    for (size_t i = 0; i < crew->count; i++) {
        sharers[i] = env_get(&claims[i], "owner");
        transfers[i].remote = env_get(&claims[i], "path");
        transfers[i].is_coarse = env_get(&claims[i], "coarse") != NULL;
        if (sharers[i] || !transfers[i].remote)
            continue;
        if (job->pull)
            prepare_pull(job, folder, crew->setting.hosts->items[i].label, &transfers[i]);
        else
            transfers[i].local = str_copy(folder->path);
    }
    if (!job->pull && !job->deletes)
        manifest_compare(crew, folder->path, &folder->filters, transfers);
    transfers_run(crew, transfers, &folder->filters, folder->path);
    if (!job->pull && !job->dry_run)
        settle_venvs(syncing, folder, transfers);
    inherit_failures(crew, transfers, sharers);
    summary_add(&syncing->summary, crew, folder->path, transfers, sharers);
    free(sharers);
    transfers_free(transfers, crew->count);
    chore_answers_free(claims, crew->count);
}

static int conclude(struct syncing *syncing, bool as_json, struct buffer *result, struct error *err)
{
    struct crew *crew = &syncing->crew;
    struct sync_summary *summary = &syncing->summary;
    for (size_t i = 0; i < crew->count; i++)
        crew_note_problem(crew, i, summary->problems[i]);
    if (as_json)
        tally_add_json(result, json_incref(summary->entries));
    else
        buffer_add(result, summary->text.data, summary->text.length);
    const char **problems = crew_problems(crew);
    int status = tally_conclude(crew->setting.hosts, problems, crew->stop_signal, "sync", err);
    free(problems);
    json_decref(summary->entries);
    buffer_free(&summary->text);
    free(summary->problems);
    return status;
}

static int check_rsync(const struct mission *mission, struct error *err)
{
    char *rsync = path_search(getenv("PATH"), (const char *const[]){"rsync", NULL});
    bool is_missing = !rsync && mission->choice.engine != &engine_local;
    free(rsync);
    return is_missing
               ? fail(err, "rsync is not on PATH on this machine, and sync needs it; install it")
               : 0;
}

/* rsync's own --exclude is about files, and ours about hosts. */
static int check_exclusions(const struct mission *mission, struct error *err)
{
    for (size_t i = 0; mission->job->deletes && i < mission->warnings.count; i++)
        if (text_starts_with(mission->warnings.items[i], ROSTER_UNKNOWN_EXCLUSION))
            return fail(err, "%s; to spare files from --delete, write --exclude-path",
                        mission->warnings.items[i]);
    return 0;
}

int sync_hosts(const struct mission *mission, bool ignore_hangup, struct buffer *result,
               struct error *err)
{
    struct syncing syncing = {.mission = mission};
    struct folder *folders = NULL;
    size_t count = 0;
    int status =
        folders_read(mission->job, &folders, &count, err) < 0 || check_rsync(mission, err) < 0 ||
                check_exclusions(mission, err) < 0
            ? -1
            : crew_open(&syncing.crew, crew_setting_of(mission, false, ignore_hangup), err);
    if (status == 0) {
        syncing.summary = (struct sync_summary){
            .entries = json_array(), .problems = mem_array(mission->hosts.count, sizeof(char *))};
        for (size_t i = 0; i < count; i++)
            sync_folder(&syncing, &folders[i]);
        status = conclude(&syncing, mission->job->json && text_equal(mission->job->verb, "sync"),
                          result, err);
    }
    crew_close(&syncing.crew);
    folders_free(folders, count);
    return status;
}

int sync_beforehand(const struct mission *mission, bool ignore_hangup)
{
    const struct job *job = mission->job;
    if (job->sync.count == 0)
        return 0;
    struct buffer result = {0};
    struct error err;
    int status = sync_hosts(mission, ignore_hangup, &result, &err);
    if (status == 0 && (job->verbose || (isatty(STDERR_FILENO) && !job->quiet))) {
        char *text = str_format("synced %.*s", (int)result.length - 1, result.data);
        note_print(TONE_NEWS, text);
        free(text);
    }
    buffer_free(&result);
    if (status) {
        error_set(&err, "nothing was started: %s", err.text);
        note_print(TONE_ERROR, err.text);
    }
    return status < 0 ? STATUS_OWN_FAILURE : status;
}
