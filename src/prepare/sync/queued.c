#include "prepare/sync/queued.h"

#include "base/env.h"
#include "base/hostname.h"
#include "base/status.h"
#include "base/text.h"
#include "control/batch_job.h"
#include "control/caller.h"
#include "control/first_node.h"
#include "job/host_select.h"
#include "job/hostlist.h"
#include "output/notes.h"
#include "prepare/sync/claim.h"
#include "prepare/sync/copies.h"
#include "prepare/sync/sync.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

/* Many sites let no ssh through to a node, and their users are not to wait long for that. */
#define PROBE_TIMEOUT (15 * SECOND)
#define REMEDY                                                                                     \
    "name the nodes with --hosts, so that they are synced by ssh at the submission; or submit "    \
    "from a shared directory; or use 'rankrun run'"

/* What tells a directory from a copy of it, also across a network file system. */
struct identity {
    int64_t inode;
    int64_t birth; /* 0 where the file system does not say */
    int64_t change;
};

static struct identity identify(const char *directory)
{
    struct statx info = {0};
    statx(AT_FDCWD, directory, AT_STATX_FORCE_SYNC, STATX_INO | STATX_BTIME | STATX_CTIME, &info);
    return (struct identity){(int64_t)info.stx_ino,
                             info.stx_mask & STATX_BTIME ? info.stx_btime.tv_sec : 0,
                             info.stx_ctime.tv_sec};
}

/* On machines that were made from one image, only the ctime differs. note_sources has renewed the
 * submitter's ctime with a claim. */
static bool is_submitters(const char *directory)
{
    struct strv sources = {0};
    env_list(batch_job_facts(), "source", &sources);
    struct identity here = identify(directory);
    bool is = false;
    for (size_t i = 0; i < sources.count && !is; i++) {
        char *rest = sources.items[i];
        struct identity there = {0};
        there.inode = strtoll(rest, &rest, 10);
        there.birth = strtoll(rest, &rest, 10);
        there.change = strtoll(rest, &rest, 10);
        is = *rest && text_equal(rest + 1, directory) && here.inode == there.inode &&
             (!here.birth || !there.birth || here.birth == there.birth) &&
             here.change >= there.change;
    }
    strv_free(&sources);
    return is;
}

static bool were_all_synced(const struct hosts *hosts)
{
    struct strv synced = {0};
    env_list(batch_job_facts(), "synced", &synced);
    bool were = true;
    for (size_t i = 0; i < hosts->count; i++)
        were = were && strv_contains(&synced, hosts->items[i].name);
    strv_free(&synced);
    return were;
}

int queued_sync_select(const struct run_spec *spec, struct folder *folders, size_t *count,
                       struct error *err)
{
    size_t kept = 0;
    for (size_t i = 0; i < *count; i++) {
        struct folder folder = folders[i];
        if (is_submitters(folder.path)) {
            folders[i] = folders[kept];
            folders[kept++] = folder;
        } else if (!were_all_synced(&spec->hosts)) {
            return fail(err,
                        "--sync cannot take %s from the submitter, because %s has a directory of "
                        "its own there; " REMEDY,
                        folder.path, hostname_own());
        }
    }
    *count = kept;
    return 0;
}

struct reach {
    int stop_signal;
    bool has_reached_all;
    const char *unshared; /* a folder that some host does not share with this machine */
};

static struct reach try_hosts(const struct run_spec *spec, const struct folder *folders,
                              size_t count)
{
    struct reach reach = {0};
    struct remote_exec remote;
    if (spec->hosts.count == 0)
        return reach;
    struct remote_exec_setting setting = remote_exec_setting_of(spec, false);
    setting.start_timeout = min_millis(setting.start_timeout, PROBE_TIMEOUT);
    reach.has_reached_all = remote_exec_open(&remote, setting, &(struct error){0}) == 0;
    for (size_t i = 0; i < count && reach.has_reached_all; i++) {
        struct copies copies;
        copies_open(&copies, &remote, spec, &folders[i]);
        for (size_t host = 0; host < remote.count; host++) {
            reach.has_reached_all = reach.has_reached_all && remote_exec_can_use(&remote, host);
            if (!text_equal(copies.items[host].sharer, CLAIMANT_HERE))
                reach.unshared = folders[i].path;
        }
        copies_close(&copies);
    }
    reach.stop_signal = remote.stop_signal;
    remote_exec_close(&remote);
    return reach;
}

static int follow_reach(const struct run_spec *spec, struct reach reach, bool are_named,
                        struct error *err)
{
    if (reach.stop_signal)
        return STATUS_SIGNAL_BASE + reach.stop_signal;
    if (!reach.has_reached_all && !spec->job->quiet)
        note_print(LEVEL_NEWS,
                   "the job's nodes could not be reached by ssh, so --sync waits for the job's "
                   "start; the job is refused then unless its first node shares the "
                   "directories with this machine");
    if (!reach.has_reached_all || !reach.unshared)
        return 0;
    if (!are_named)
        return fail(err,
                    "--sync cannot take %s to a job in the queue, because %s does not share that "
                    "directory with this machine; " REMEDY,
                    reach.unshared, spec->hosts.items[0].label);
    for (size_t i = 0; i < spec->hosts.count; i++)
        strv_printf(batch_job_facts(), "synced=%s", spec->hosts.items[i].name);
    return sync_beforehand(spec);
}

static void note_sources(const struct folder *folders, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        struct claim claim = claim_make(folders[i].path, "submit", CLAIMANT_HERE);
        claim_release(claim.link);
        free(claim.link);
        free(claim.owner);
        struct identity identity = identify(folders[i].path);
        strv_printf(batch_job_facts(), "source=%" PRId64 " %" PRId64 " %" PRId64 " %s",
                    identity.inode, identity.birth, identity.change, folders[i].path);
    }
}

int queued_sync_prepare(const struct job *job, struct error *err)
{
    if (job->sync.count == 0)
        return 0;
    bool are_named = job_names_hosts(job);
    struct run_spec spec = {.job = job, .choice.engine = &engine_ssh, .ssh = ssh_settings_of(job)};
    strv_free(&spec.ssh.arguments); /* they are for srun */
    strv_add_array(&spec.engine_env, environ);
    const struct sync_flags no_flags = {0};
    struct folder *folders = NULL;
    size_t count = 0;
    int status = folders_read(job, &no_flags, &folders, &count, err) < 0
                     ? -1
                     : caller_configure(job, &spec.engine_env, &spec.config, &spec.warnings, err);
    if (status == 0)
        status = caller_engine_env(job, &spec.config, "sbatch", &spec.engine_env, err);
    /* Where Slurm has yet to choose the nodes, one stands for all. */
    char *node = status == 0 ? first_node_guess(job, &spec.engine_env) : NULL;
    if (node && !are_named)
        status =
            hostlist_parse(&spec.hosts, node, NULL, err) < 0 ? -1 : hosts_finish(&spec.hosts, err);
    else if (node)
        status = host_select_gather(job, &spec.allocation, hostname_own(), &spec.hosts,
                                    &spec.warnings, err);
    if (status == 0)
        status = follow_reach(&spec, try_hosts(&spec, folders, count), are_named, err);
    if (status == 0)
        note_sources(folders, count);
    free(node);
    folders_free(folders, count);
    run_spec_free(&spec);
    return status;
}
