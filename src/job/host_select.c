#include "job/host_select.h"

#include "base/text.h"
#include "job/exclusion.h"
#include "job/hostfile.h"
#include "job/hostlist.h"
#include "job/ranges.h"

#include <stdlib.h>

static int parse_lists(struct hosts *hosts, const struct strv *lists, const char *flag,
                       struct error *err)
{
    for (size_t i = 0; i < lists->count; i++)
        if (hostlist_parse(hosts, lists->items[i], NULL, err) < 0)
            return fail_within(err, "%s: %s", flag, err->text);
    return 0;
}

int host_select_read_excluded(const struct job *job, struct hosts *hosts, struct error *err)
{
    return parse_lists(hosts, &job->excluded, "--exclude", err);
}

static int refuse_misspelt(const struct job *job, const struct strv *misspelt, struct error *err)
{
    char *names = ranges_fold(misspelt);
    bool may_mean_files = job->verb == VERB_SYNC || job->sync.count;
    error_set(err,
              "--exclude names %.200s, which the job does not have and which does not resolve; "
              "spell a host as --hosts or the hostfile does%s",
              names, may_mean_files ? ", and to leave out files write --exclude-path" : "");
    free(names);
    return -1;
}

static int exclude(const struct job *job, struct hosts *hosts, struct strv *warnings,
                   struct error *err)
{
    struct hosts unwanted = {0};
    struct strv unknown = {0};
    struct strv misspelt = {0};
    int result = host_select_read_excluded(job, &unwanted, err);
    if (result == 0)
        exclusion_apply(hosts, &unwanted, &unknown, &misspelt);
    /* A scheduler's name for a node need not resolve. */
    if (misspelt.count && job_names_hosts(job))
        result = refuse_misspelt(job, &misspelt, err);
    /* One list of broken hosts often serves many jobs, so an unknown host is no error. */
    if (unknown.count) {
        char *names = ranges_fold(&unknown);
        strv_add_owned(
            warnings,
            str_format(HOST_SELECT_UNKNOWN_EXCLUSION "%.200s, which the job does not have", names));
        free(names);
    }
    strv_free(&misspelt);
    strv_free(&unknown);
    hosts_free(&unwanted);
    if (result == 0 && hosts->count == 0)
        return fail(err, "--exclude leaves no host; exclude fewer, or name more");
    return result;
}

static void add_host(struct hosts *hosts, const char *name, uint32_t slots, enum slots_kind kind)
{
    hosts->items = mem_grow(hosts->items, hosts->count, sizeof *hosts->items);
    hosts->items[hosts->count++] =
        (struct host){.name = str_copy(name), .slots = slots, .slots_kind = kind};
}

static void note_places(struct hosts *hosts, const struct allocation *allocation)
{
    struct host_index index = host_index_make(&allocation->hosts);
    for (struct host *host = hosts->items; host < hosts->items + hosts->count; host++) {
        const struct host *allocated = host_index_find(&index, host->name);
        if (allocated && !host->user && !host->port) {
            host->place = allocated->place;
            host->cpus = allocated->cpus;
        }
    }
    host_index_free(&index);
}

int host_select_gather(const struct job *job, const struct allocation *allocation,
                       const char *this_host, struct hosts *hosts, struct strv *warnings,
                       struct error *err)
{
    if (parse_lists(hosts, &job->host_lists, "--hosts", err) < 0)
        return -1;
    for (size_t i = 0; i < job->hostfiles.count; i++)
        if (hostfile_read(hosts, job->hostfiles.items[i], err) < 0)
            return -1;
    for (size_t i = 0; i < hosts->ignored_keys.count; i++)
        strv_add_owned(warnings,
                       str_format("the host setting %s is Hydra's, and has no effect here",
                                  hosts->ignored_keys.items[i]));
    for (size_t i = 0; !job_names_hosts(job) && i < allocation->hosts.count; i++) {
        const struct host *allocated = &allocation->hosts.items[i];
        add_host(hosts, allocated->name, allocated->slots, allocated->slots_kind);
    }
    if (hosts->count == 0)
        add_host(hosts, this_host, 0, SLOTS_STATED);
    if (hosts_finish(hosts, err) < 0)
        return -1;
    note_places(hosts, allocation);
    return exclude(job, hosts, warnings, err);
}
