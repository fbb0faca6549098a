#include "prepare/sync/copies.h"

#include "base/env.h"
#include "base/file.h"
#include "base/random.h"
#include "base/text.h"
#include "prepare/sync/claim.h"

#include <stdlib.h>

enum { TOKEN_DIGITS = 16 };

static void release_claims(struct remote_exec *remote, const struct strv *claims)
{
    for (size_t i = 0; i < remote->count; i++) {
        struct strv link = {0};
        env_list(&claims[i], "link", &link);
        if (link.count)
            remote_op_start(remote, i, "release", &link, NULL);
        strv_free(&link);
    }
    remote_op_answers_free(remote_op_await_answers(remote, remote->setting.job->start_timeout),
                           remote->count);
}

/* Any host may win the claim, but the first sharer in the host list gets the copy. So the same host
 * has the record of every sync. */
static void prefer_first_hosts(const struct remote_exec *remote, struct strv *claims)
{
    for (size_t winner = 0; winner < remote->count; winner++) {
        const char *label = remote->setting.hosts->items[winner].label;
        const char *first = NULL;
        for (size_t i = 0; env_get(&claims[winner], "link") && i < remote->count; i++) {
            if (i != winner && !text_equal(env_get(&claims[i], "owner"), label))
                continue;
            if (first)
                env_set(&claims[i], "owner", first);
            else
                env_unset(&claims[i], "owner");
            first = first ? first : remote->setting.hosts->items[i].label;
        }
    }
}

/* Returns each host's answer. A host that shares this machine's directory has CLAIMANT_HERE as its
 * `owner`. */
static struct strv *find_sharers(struct remote_exec *remote, const struct run_spec *spec,
                                 const struct folder *folder)
{
    struct strv words = {0};
    remote_op_add_home(spec, &words);
    strv_add(&words, folder->path);
    strv_add_owned(&words, random_hex(TOKEN_DIGITS));
    struct claim own = path_exists(folder->path)
                           ? claim_make(folder->path, words.items[2], CLAIMANT_HERE)
                           : (struct claim){0};
    char *identity = claim_identify(folder->path);
    strv_add(&words, identity);
    struct strv *claims =
        remote_op_ask_all(remote, "claim", &words, remote->setting.job->start_timeout);
    claim_release(own.link);
    release_claims(remote, claims);
    for (size_t i = 0; i < remote->count && !own.link && *identity; i++)
        if (!env_get(&claims[i], "link") && text_equal(env_get(&claims[i], "identity"), identity))
            env_set(&claims[i], "owner", CLAIMANT_HERE);
    prefer_first_hosts(remote, claims);
    free(identity);
    free(own.link);
    free(own.owner);
    strv_free(&words);
    return claims;
}

void copies_open(struct copies *copies, struct remote_exec *remote, const struct run_spec *spec,
                 const struct folder *folder)
{
    bool pulls = folder->flags->pull;
    *copies = (struct copies){remote,
                              folder,
                              find_sharers(remote, spec, folder),
                              mem_array(remote->count, sizeof *copies->sources),
                              mem_array(remote->count, sizeof *copies->items),
                              mem_array(remote->count, sizeof *copies->transfers)};
    for (size_t i = 0; i < remote->count; i++) {
        const char *label = remote->setting.hosts->items[i].label;
        struct copy *copy = &copies->items[i];
        struct transfer *transfer = &copies->transfers[i];
        copy->sharer = env_get(&copies->claims[i], "owner");
        transfer->remote = env_get(&copies->claims[i], "path");
        if (copy->sharer || !transfer->remote)
            continue;
        transfer->local = pulls ? folder_of_host(folder, label) : str_copy(folder->path);
        copy->destination = pulls ? transfer->local : transfer->remote;
        copy->source = &copies->sources[pulls ? i : 0];
        copy->source->directory = pulls ? transfer->remote : folder->path;
        str_replace(&copy->source->place,
                    str_format("%s:%s", pulls ? label : "", copy->source->directory));
    }
}

void copies_close(struct copies *copies)
{
    for (size_t i = 0; i < copies->remote->count; i++) {
        free(copies->sources[i].place);
        free(copies->sources[i].problem);
        step_answer_free(&copies->sources[i].listing);
        free(copies->sources[i].is_wanted);
        free(copies->sources[i].inspected);
        step_answer_free(&copies->items[i].comparison);
        free(copies->items[i].decisions);
        free(copies->items[i].kept);
    }
    free(copies->sources);
    free(copies->items);
    transfers_free(copies->transfers, copies->remote->count);
    remote_op_answers_free(copies->claims, copies->remote->count);
}

bool copies_can_go_on(const struct copies *copies, size_t host)
{
    return copies->items[host].decisions && !copies->transfers[host].problem &&
           remote_exec_can_use(copies->remote, host);
}

struct step_call *copies_new_calls(const struct copies *copies)
{
    return mem_array(copies->remote->count, sizeof(struct step_call));
}

void copies_begin_step(struct copies *copies, size_t host, const char *name, struct step_call *call)
{
    strv_add_each(&call->words, name, copies->items[host].destination);
    call->problem = &copies->transfers[host].problem;
}

void copies_run_steps(struct copies *copies, struct step_call *calls)
{
    exchange_run(copies->remote, copies->folder->flags->pull, calls);
}

static void run_source_steps(struct copies *copies, struct step_call *calls)
{
    for (size_t i = 0; i < copies->remote->count; i++)
        calls[i].problem = &copies->sources[i].problem;
    exchange_run(copies->remote, !copies->folder->flags->pull, calls);
    for (size_t i = 0; i < copies->remote->count; i++)
        if (copies->items[i].source && !copies->transfers[i].problem)
            copies->transfers[i].problem = str_copy_or_null(copies->items[i].source->problem);
}

void copies_list_sources(struct copies *copies)
{
    size_t count = copies->remote->count;
    struct step_call *calls = copies_new_calls(copies);
    for (size_t i = 0; i < count; i++) {
        if (!copies->sources[i].directory)
            continue;
        strv_add_each(&calls[i].words, "list", copies->sources[i].directory);
        strv_add_all(&calls[i].words, &copies->folder->filters);
    }
    run_source_steps(copies, calls);
    for (size_t i = 0; i < count; i++) {
        struct source *source = &copies->sources[i];
        source->listing = step_take_answer(&calls[i]);
        source->is_wanted = mem_array(source->listing.manifest.count, sizeof *source->is_wanted);
        source->inspected = mem_array(source->listing.manifest.count, sizeof *source->inspected);
    }
    step_calls_free(calls, count);
}

static void take_inspected(struct source *source, const struct manifest *answered)
{
    for (size_t i = 0, next = 0; i < source->listing.manifest.count; i++) {
        if (!source->is_wanted[i])
            continue;
        source->inspected[i] = next < answered->count ? answered->items[next++] : (struct entry){0};
        source->inspected[i].name = source->listing.manifest.items[i].name;
        source->is_wanted[i] = false;
    }
}

void copies_inspect_sources(struct copies *copies, const char *digest)
{
    size_t count = copies->remote->count;
    struct step_call *calls = copies_new_calls(copies);
    for (size_t host = 0; host < count; host++) {
        const struct source *source = &copies->sources[host];
        for (size_t i = 0; i < source->listing.manifest.count; i++)
            if (source->is_wanted[i])
                entry_pack(&source->listing.manifest.items[i], &calls[host].own_entries);
        if (calls[host].own_entries.length)
            strv_add_each(&calls[host].words, "inspect", source->directory, digest);
    }
    run_source_steps(copies, calls);
    for (size_t host = 0; host < count; host++)
        take_inspected(&copies->sources[host], &calls[host].answer.manifest);
    step_calls_free(calls, count);
}
