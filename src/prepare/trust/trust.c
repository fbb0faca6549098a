#include "prepare/trust/trust.h"

#include "base/buffer.h"
#include "base/env.h"
#include "base/hostname.h"
#include "base/json.h"
#include "base/text.h"
#include "job/grouping.h"
#include "job/hosts.h"
#include "prepare/remote_ops.h"
#include "prepare/tally.h"
#include "prepare/trust/keyfile_edit.h"
#include "prepare/trust/keys.h"
#include "prepare/trust/logins.h"
#include "prepare/trust/mesh.h"
#include "prepare/trust/ssh_files.h"

#include <stdlib.h>

/* On one machine. */
struct trust_changes {
    bool made_key;
    int added;
    int removed;
    char *kept_key; /* the path of a key that trust has made and --undo has left; or NULL */
    char *kept_for; /* the hosts for whose sake --undo has left lines; or NULL */
};

struct trust_report {
    struct trust_changes own;
    struct trust_changes *changes; /* per host */
    size_t logins;
};

static char *describe_edits(const struct trust_changes *changes)
{
    if (changes->removed)
        return str_format("removed %d line%s", changes->removed,
                          text_plural((size_t)changes->removed));
    if (!changes->added)
        return str_copy(changes->made_key ? "made a key" : "nothing to change");
    return str_format("%sadded %d line%s", changes->made_key ? "made a key, and " : "",
                      changes->added, text_plural((size_t)changes->added));
}

static char *describe(const struct trust_changes *changes)
{
    char *text = describe_edits(changes);
    if (changes->kept_for)
        str_replace(&text,
                    str_format("%s; logins still work, as the home may also be that of %.200s",
                               text, changes->kept_for));
    if (changes->kept_key)
        str_replace(&text, str_format("%s; kept the key %s, which you may use elsewhere", text,
                                      changes->kept_key));
    return text;
}

static void trust_report_free(struct trust_report *report, size_t host_count)
{
    for (size_t i = 0; i < host_count; i++) {
        free(report->changes[i].kept_key);
        free(report->changes[i].kept_for);
    }
    free(report->changes);
    free(report->own.kept_key);
}

static void trust_report_add_text(const struct trust_report *report, const struct hosts *hosts,
                                  const char *const *problems, bool is_proven,
                                  struct buffer *result)
{
    char **texts = mem_array(hosts->count, sizeof *texts);
    for (size_t i = 0; i < hosts->count; i++)
        texts[i] = problems[i] ? NULL : describe(&report->changes[i]);
    char *own = describe(&report->own);
    buffer_printf(result, "In ~/.ssh:\n  this machine: %s", own);
    host_groups_add_lines(result, hosts, (const char *const *)texts);
    buffer_add_text(result, "\n");
    if (is_proven)
        buffer_printf(
            result, "Every host reaches every other, by name and by address (%zu login%s tried).\n",
            report->logins, text_plural(report->logins));
    for (size_t i = 0; i < hosts->count; i++)
        free(texts[i]);
    free(texts);
    free(own);
}

static void trust_report_add_json(const struct trust_report *report, const struct hosts *hosts,
                                  const char *const *problems, struct buffer *result)
{
    json_t *entries = json_array();
    for (size_t i = 0; i < hosts->count; i++) {
        const struct trust_changes *changes = &report->changes[i];
        json_array_append_new(
            entries, json_pack("{s:o, s:b, s:i, s:i, s:o, s:o, s:o}", "host",
                               json_text(hosts->items[i].label), "made_key", changes->made_key,
                               "added", changes->added, "removed", changes->removed, "kept_key",
                               json_text(changes->kept_key), "kept_for",
                               json_text(changes->kept_for), "error", json_text(problems[i])));
    }
    tally_add_json(result, entries);
}

enum { LOGINS_AT_ONCE = 8 };

/* A member is a host that this machine can log in to. The remote exec has only members. */
struct member {
    struct ssh_access *access;
    struct trust_changes *changes;
};

struct trusting {
    const struct trust_flags *flags;
    const struct run_spec *spec;
    struct logins logins;
    struct trust_report report;
    struct hosts reachable; /* borrows its hosts */
    struct member *members;
    struct remote_exec remote;
};

static void note_own_failure(struct remote_exec *remote, size_t host, const struct error *err)
{
    remote_exec_note_problem(remote, host, str_format("on this machine, %s", err->text));
}

static void add_own_key(struct trusting *trusting, size_t host, struct strv *words)
{
    struct strv files = {0};
    struct error err;
    ssh_access_list_identities(trusting->members[host].access, &files);
    char *key = keys_provide(&files, true, &trusting->report.own.made_key, &err);
    if (key)
        strv_printf(words, "authorize=%s %s", hostname_own(), key);
    else
        note_own_failure(&trusting->remote, host, &err);
    free(key);
    strv_free(&files);
}

static void add_peer(struct trusting *trusting, const struct peer *peers, size_t host,
                     struct strv *words)
{
    struct strv entries = {0};
    struct error err;
    mesh_add_host_keys(peers, trusting->remote.count, host, &entries);
    char *known_hosts = ssh_access_known_hosts(trusting->members[host].access);
    int added = keys_record_hosts(known_hosts, &entries, &err);
    if (added < 0 || (keyfile_edit_has_lines(known_hosts) &&
                      keyfile_edit_add_comment(known_hosts, KEYFILE_EDIT_CALLER_OF,
                                               peers[host].label, &err) < 0))
        note_own_failure(&trusting->remote, host, &err);
    trusting->report.own.added += added < 0 ? 0 : added;
    strv_printf(words, "authorize=%s %s", peers[host].label,
                env_text(peers[host].description, "key"));
    for (size_t i = 0; i < entries.count; i++)
        strv_printf(words, "know=%s", entries.items[i]);
    free(known_hosts);
    strv_free(&entries);
}

static void install(struct trusting *trusting, const struct peer *peers)
{
    struct remote_exec *remote = &trusting->remote;
    struct strv common = {0};
    for (size_t i = 0; i < remote->count; i++)
        if (remote_exec_can_use(remote, i))
            add_peer(trusting, peers, i, &common);
    for (size_t i = 0; i < remote->count; i++) {
        struct strv words = {0};
        strv_printf(&words, "label=%s", peers[i].label);
        strv_add_all(&words, &common);
        if (trusting->members[i].access->needs_password && remote_exec_can_use(remote, i))
            add_own_key(trusting, i, &words);
        remote_op_start(remote, i, "install", &words, NULL);
        strv_free(&words);
    }
    struct strv *answers = remote_op_await_answers(remote, NEVER);
    for (size_t i = 0; i < remote->count; i++)
        trusting->members[i].changes->added = (int)env_number(&answers[i], "added");
    remote_op_answers_free(answers, remote->count);
    strv_free(&common);
}

static void prove_from_here(struct trusting *trusting)
{
    struct remote_exec *remote = &trusting->remote;
    char **problems = ssh_access_prove(&trusting->spec->ssh, &trusting->reachable, LOGINS_AT_ONCE);
    for (size_t i = 0; i < remote->count; i++) {
        if (problems[i])
            remote_exec_note_problem(
                remote, i, str_format("this machine cannot log in to it: %s", problems[i]));
        free(problems[i]);
    }
    trusting->report.logins += remote->count;
    free(problems);
}

/* Each host starts with its neighbour, so that no server gets all logins at once. */
static void prove_between_hosts(struct trusting *trusting, const struct peer *peers)
{
    struct remote_exec *remote = &trusting->remote;
    for (size_t host = 0; host < remote->count; host++) {
        struct strv words = {0};
        for (size_t step = 1; step < remote->count; step++)
            if (remote_exec_can_use(remote, (host + step) % remote->count))
                mesh_add_logins(&peers[(host + step) % remote->count], &words);
        remote_op_start(remote, host, "prove", &words, NULL);
        trusting->report.logins += words.count / 3;
        strv_free(&words);
    }
    remote_op_answers_free(remote_op_await_answers(remote, NEVER), remote->count);
}

static struct peer *list_peers(const struct trusting *trusting, const struct strv *descriptions)
{
    const struct remote_exec *remote = &trusting->remote;
    struct peer *peers = mem_array(remote->count, sizeof *peers);
    for (size_t i = 0; i < remote->count; i++) {
        const struct host *host = &trusting->reachable.items[i];
        peers[i] = (struct peer){host->label, host->name, &trusting->members[i].access->settings,
                                 &descriptions[i], &remote->targets[i].facts.interfaces};
    }
    return peers;
}

static void establish(struct trusting *trusting)
{
    struct remote_exec *remote = &trusting->remote;
    struct strv *descriptions = remote_op_ask_all(remote, "describe", &(struct strv){0}, NEVER);
    struct peer *peers = list_peers(trusting, descriptions);
    for (size_t i = 0; i < remote->count; i++)
        trusting->members[i].changes->made_key = env_number(&descriptions[i], "made") > 0;
    install(trusting, peers);
    if (!remote->stop_signal)
        prove_from_here(trusting);
    prove_between_hosts(trusting, peers);
    free(peers);
    remote_op_answers_free(descriptions, remote->count);
}

static void undo_here(struct trusting *trusting, size_t host, const struct strv *names)
{
    const struct ssh_access *access = trusting->members[host].access;
    struct trust_changes *own = &trusting->report.own;
    struct strv files = {0};
    struct error err;
    ssh_access_list_identities(access, &files);
    char *known_hosts = ssh_access_known_hosts(access);
    int removed = keyfile_edit_remove(known_hosts, names, &err);
    if (removed < 0)
        note_own_failure(&trusting->remote, host, &err);
    else
        own->removed += removed;
    if (!own->kept_key)
        own->kept_key = str_copy_or_null(keys_find_made(&files));
    free(known_hosts);
    strv_free(&files);
}

/* A host may have been trusted under another of its names, or by an address. Every host is told of
 * all, so that those which share a home edit it alike. */
static void undo(struct trusting *trusting)
{
    struct remote_exec *remote = &trusting->remote;
    struct strv *no_descriptions = mem_array(remote->count, sizeof *no_descriptions);
    struct strv *names = mem_array(remote->count, sizeof *names);
    struct peer *peers = list_peers(trusting, no_descriptions);
    struct strv all = {0};
    for (size_t i = 0; i < remote->count; i++) {
        strv_add(&names[i], peers[i].label);
        mesh_add_names(peers, remote->count, i, env_text(peers[i].settings, "port"), &names[i]);
        if (remote_exec_can_use(remote, i))
            strv_add_all(&all, &names[i]);
    }
    struct strv *answers = remote_op_ask_all(remote, "undo", &all, NEVER);
    for (size_t i = 0; i < remote->count; i++) {
        struct trust_changes *changes = trusting->members[i].changes;
        changes->removed = (int)env_number(&answers[i], "removed");
        changes->kept_key = str_copy_or_null(env_get(&answers[i], "key"));
        changes->kept_for = str_copy_or_null(env_get(&answers[i], "kept_for"));
        if (answers[i].count)
            undo_here(trusting, i, &names[i]);
        strv_free(&names[i]);
    }
    remote_op_answers_free(answers, remote->count);
    strv_free(&all);
    free(peers);
    free(names);
    free(no_descriptions);
}

static void list_members(struct trusting *trusting)
{
    const struct hosts *hosts = &trusting->spec->hosts;
    trusting->report.changes = mem_array(hosts->count, sizeof *trusting->report.changes);
    trusting->members = mem_array(hosts->count, sizeof *trusting->members);
    trusting->reachable.items = mem_array(hosts->count, sizeof *hosts->items);
    for (size_t i = 0; i < hosts->count; i++) {
        if (trusting->logins.accesses[i].problem)
            continue;
        trusting->members[trusting->reachable.count] =
            (struct member){&trusting->logins.accesses[i], &trusting->report.changes[i]};
        trusting->reachable.items[trusting->reachable.count++] = hosts->items[i];
    }
}

/* Each host's problem is copied to its ssh_access, which outlives the remote exec. */
static int edit_accounts(struct trusting *trusting, struct error *err)
{
    struct remote_exec *remote = &trusting->remote;
    struct ssh_settings ssh = ssh_access_settings(
        &trusting->spec->ssh, trusting->logins.password_fd < 0
                                  ? (char *const[]){NULL}
                                  : (char *const[]){SSH_ACCESS_PASSWORD_OPTIONS, NULL});
    struct remote_exec_setting setting = remote_exec_setting_of(trusting->spec, false);
    setting.ssh = &ssh;
    setting.hosts = &trusting->reachable;
    setting.engine = &engine_ssh;
    setting.engine_env = &trusting->logins.env;
    setting.config.wants_interfaces = true;
    int result = remote_exec_open(remote, setting, err);
    if (result == 0)
        (trusting->flags->undo ? undo : establish)(trusting);
    for (size_t i = 0; i < remote->count; i++)
        if (remote->targets[i].problem)
            trusting->members[i].access->problem = str_copy(remote->targets[i].problem);
    remote_exec_close(remote);
    ssh_settings_free(&ssh);
    return result;
}

static int conclude(const struct trusting *trusting, struct buffer *result, struct error *err)
{
    const struct run_spec *spec = trusting->spec;
    const char **problems = mem_array(spec->hosts.count, sizeof *problems);
    for (size_t i = 0; i < spec->hosts.count; i++)
        problems[i] = trusting->logins.accesses[i].problem;
    int status = tally_conclude(&spec->hosts, problems, trusting->remote.stop_signal, "trust", err);
    if (spec->job->json)
        trust_report_add_json(&trusting->report, &spec->hosts, problems, result);
    else
        trust_report_add_text(&trusting->report, &spec->hosts, problems,
                              status == 0 && !trusting->flags->undo, result);
    free(problems);
    return status;
}

static int trust(const struct run_spec *spec, const struct trust_flags *flags,
                 struct buffer *result, struct error *err)
{
    struct trusting trusting = {.flags = flags, .spec = spec};
    logins_prepare(&trusting.logins, &spec->ssh, flags->yes, &spec->hosts);
    trusting.report.own.added = trusting.logins.keys_recorded;
    list_members(&trusting);
    int status = trusting.reachable.count ? edit_accounts(&trusting, err) : 0;
    if (status == 0)
        status = conclude(&trusting, result, err);
    logins_free(&trusting.logins, spec->hosts.count);
    free(trusting.reachable.items);
    free(trusting.members);
    trust_report_free(&trusting.report, spec->hosts.count);
    return status;
}

int trust_hosts(struct run_spec *spec, const struct trust_flags *flags, struct buffer *result,
                struct error *err)
{
    struct strv options = {0};
    ssh_access_keep_host_keys(&spec->ssh, &spec->hosts, &options);
    strv_add_all(&options, &spec->ssh.options);
    strv_free(&spec->ssh.options);
    spec->ssh.options = options;
    return trust(spec, flags, result, err);
}
