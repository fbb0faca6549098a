#include "output/plan_text.h"

#include "base/text.h"
#include "job/grouping.h"
#include "job/ranges.h"
#include "job/variables.h"

#include <stdlib.h>

enum column { LOCAL_RANKS, CPUS, NUMA, THREADS, DEVICES, CARD, COLUMN_COUNT };

/* Frees the numbers. */
static char *ranges_of(struct numbers *numbers)
{
    struct buffer text = {0};
    text_add_ranges(&text, numbers->items, numbers->count);
    numbers_free(numbers);
    return buffer_take(&text);
}

static char *ids_of(struct job_devices devices)
{
    return devices.count ? devices_join(devices) : str_copy("-");
}

static void add_row(struct strv *cells, const struct plan *plan, uint32_t rank)
{
    const struct rank_plan *place = &plan->ranks[rank];
    struct numbers cpus = {0};
    struct numbers numa_nodes = {0};
    placement_list_cpus(plan_hardware_of(plan, rank), place, &cpus, &numa_nodes);
    strv_add_owned(cells, str_format("%u", place->local_rank));
    strv_add_owned(cells, ranges_of(&cpus));
    strv_add_owned(cells, ranges_of(&numa_nodes));
    strv_add_owned(cells, str_format("%u", place->threads));
    strv_add_owned(cells, ids_of(plan_devices_of(plan, rank)));
    strv_add(cells, place->card ? place->card : "-");
}

/* Folds the last row into the one before if only their ranks differ. */
static void fold_last_row(struct strv *cells)
{
    char **last = cells->items + cells->count - COLUMN_COUNT;
    char **before = last - COLUMN_COUNT;
    for (size_t column = CPUS; column < COLUMN_COUNT; column++)
        if (!text_equal(before[column], last[column]))
            return;
    str_replace(before, str_format("%.*s-%s", (int)strcspn(*before, "-"), *before, *last));
    for (size_t column = 0; column < COLUMN_COUNT; column++)
        strv_remove(cells, cells->count - 1);
}

static void add_table(struct buffer *out, const struct plan *plan, const struct host_plan *share)
{
    struct strv cells = {0};
    strv_add_split(&cells, "local rank,cpus,numa,threads,devices,nic", ',');
    for (uint32_t local = 0; local < share->rank_count; local++) {
        add_row(&cells, plan, share->first_rank + local);
        fold_last_row(&cells);
    }
    size_t widths[COLUMN_COUNT] = {0};
    for (size_t i = 0; i < cells.count; i++)
        widths[i % COLUMN_COUNT] = max_size(widths[i % COLUMN_COUNT], strlen(cells.items[i]));
    for (size_t i = 0; i < cells.count; i++) {
        size_t column = i % COLUMN_COUNT;
        buffer_add_text(out, column == LOCAL_RANKS ? "\n  " : "  ");
        buffer_add_text(out, cells.items[i]);
        for (size_t width = strlen(cells.items[i]); column != CARD && width < widths[column];
             width++)
            buffer_add_text(out, " ");
    }
    strv_free(&cells);
}

static void add_binding_source(struct buffer *out, const struct job *job,
                               const struct host_plan *share)
{
    static const char *const words[] = {
        [BINDING_NONE] = "not bound",
        [BINDING_NEAR] = "its device's NUMA node, where that is known and allowed",
        [BINDING_ROLE] = "all the cores of its role",
        [BINDING_OWN] = "cores of its own",
        [BINDING_SHARED] = "one core, shared with others",
    };
    buffer_printf(out, "\n  cpus:     %s, from ", words[share->binding]);
    if (job->cpus_per_rank)
        buffer_add_text(out, "--cpus-per-rank");
    else
        buffer_printf(out, "--bind %s", choice_word(BIND_WORDS, job->bind).text);
}

static void add_sources(struct buffer *out, const struct plan *plan, size_t host)
{
    const struct job *job = plan->input.job;
    const struct host_plan *share = &plan->hosts[host];
    const struct host_facts *facts = &plan->input.facts[host];
    const char *interface = plan->input.network->interfaces.items[host];
    buffer_printf(out, "\n  ranks:    %s", share->count_source);
    add_binding_source(out, job, share);
    if (facts->hardware.is_shared && share->binding == BINDING_NONE)
        buffer_add_text(out, "; the job shares these cores, and is not told which are its own");
    buffer_printf(out, "\n  threads:  %s", share->threads_source);
    if (share->devices.count) {
        char *ids = ids_of(share->devices);
        buffer_printf(out, "\n  devices:  %s %s, %s%s; a rank sees %s",
                      device_kind_name(share->devices.kind), ids,
                      share->devices.chosen_by ? "from " : "all that were found",
                      share->devices.chosen_by ? share->devices.chosen_by : "",
                      devices_are_isolated(job, &share->devices) ? "only its own" : "them all");
        free(ids);
    } else if (job_uses_ipus(job)) {
        buffer_add_text(out, "\n  devices:  IPUs, which poprun assigns");
    } else if (share->devices.chosen_by) {
        buffer_printf(out, "\n  devices:  none, from %s", share->devices.chosen_by);
    } else if (job_leaves_devices(job)) {
        buffer_printf(out, "\n  devices:  none, from --accelerator %s",
                      choice_word(ACCELERATOR_WORDS, job->accelerator).text);
    } else {
        buffer_add_text(out, "\n  devices:  none found");
    }
    if (*interface)
        buffer_printf(out, "\n  network:  %s, %s", interface,
                      job->iface ? "from --iface" : "found by rankrun");
    if (facts->wrapper_length && facts->wrapper_length < facts->argv_start.count)
        buffer_printf(out, "\n  program:  %s in %s, inside the container",
                      facts->argv_start.items[facts->wrapper_length], facts->directory);
    else if (*facts->program)
        buffer_printf(out, "\n  program:  %s in %s", facts->program, facts->directory);
    for (size_t i = 0; i < job->preload.count; i++)
        buffer_printf(out, "%s%s", i ? "," : "\n  preload:  ", job->preload.items[i]);
}

/* The text has no host name and no global rank, so that equal hosts can be grouped. */
static char *describe_host(const struct plan *plan, size_t host)
{
    const struct host_plan *share = &plan->hosts[host];
    const struct hardware *hardware = &plan->input.facts[host].hardware;
    uint32_t sockets = hardware_count_sockets(hardware);
    struct buffer out = {0};
    buffer_printf(&out, "%u rank%s on %zu core%s of %u socket%s", share->rank_count,
                  text_plural(share->rank_count), hardware->core_count,
                  text_plural(hardware->core_count), sockets, text_plural(sockets));
    add_table(&out, plan, share);
    buffer_add_text(&out, "\n");
    add_sources(&out, plan, host);
    return buffer_take(&out);
}

static void add_hosts(struct buffer *out, const struct plan *plan)
{
    const struct hosts *hosts = plan->input.hosts;
    char **texts = mem_array(hosts->count, sizeof *texts);
    for (size_t host = 0; host < plan->hosts_used; host++)
        texts[host] = describe_host(plan, host);
    for (size_t host = hosts->count - hosts->spare_count; host < hosts->count; host++)
        texts[host] = str_copy("held back as a spare");
    struct host_group *groups = NULL;
    size_t count = host_groups_make(hosts, (const char *const *)texts, &groups);
    for (size_t i = 0; i < count; i++) {
        char *names = ranges_fold(&groups[i].labels);
        buffer_printf(out, "\n\n%s: %s%s", names, groups[i].labels.count > 1 ? "each " : "",
                      groups[i].text);
        free(names);
    }
    host_groups_free(groups, count);
    for (size_t host = 0; host < hosts->count; host++)
        free(texts[host]);
    free(texts);
}

static void add_master(struct buffer *out, const struct plan *plan)
{
    const struct job *job = plan->input.job;
    const struct network *network = plan->input.network;
    const char *found = plan->input.is_preview ? "a stand-in" : "found by rankrun";
    buffer_printf(out, "\nmaster:   %s (%s), port %u (%s)", network->master_addr,
                  job->master_addr ? "from --master-addr" : found, network->master_port,
                  job->master_port ? "from --master-port" : "each run picks a free one");
}

static void add_command(struct buffer *out, const char *title, const struct strv *words)
{
    char *line = text_command_line(words);
    if (words->count)
        buffer_printf(out, "\n%-10s%s", title, line);
    free(line);
}

static void add_first_ranks_words(struct buffer *out, const struct plan *plan)
{
    struct strv masked = {0};
    plan_add_masked_argv(plan, 0, &masked);
    add_command(out, "rank 0:", &masked);
    strv_free(&masked);
}

static void add_settings(struct buffer *out, const struct job *job)
{
    char **places = mem_array(job->source_count, sizeof *places);
    size_t width = 0;
    for (size_t i = 0; i < job->source_count; i++) {
        const struct job_source *source = &job->sources[i];
        places[i] = source->file ? str_format("%s:%u", source->file, source->line)
                                 : str_copy("command line");
        width = max_size(width, strlen(places[i]));
    }
    buffer_add_text(out, job->source_count ? "\n\nsettings:" : "");
    for (size_t i = 0; i < job->source_count; i++) {
        char *value = text_trimmed(job->sources[i].value);
        buffer_printf(out, "\n  %-*s  %s: ", (int)width, places[i], job->sources[i].name);
        text_add_indented(out, value, "      ");
        free(value);
        free(places[i]);
    }
    free(places);
}

static void add_plan(struct buffer *out, const struct plan_heading *heading)
{
    const struct plan *plan = heading->plan;
    const struct job *job = plan->input.job;
    if (job->role)
        buffer_printf(out, "role %s: ", job->role);
    buffer_printf(out, "%u rank%s on %zu host%s", plan->world_size, text_plural(plan->world_size),
                  plan->hosts_used, text_plural(plan->hosts_used));
    buffer_add_text(out, plan->input.is_preview ? ", as described by --topology" : "");
    buffer_printf(out, "\nengine:   %s, %s", heading->engine, heading->reason);
    if (heading->request)
        buffer_printf(out, "\nrequest:  %s", heading->request);
    add_command(out, "command:", &heading->command);
    add_command(out, "agents:", &heading->agents_command);
    add_master(out, plan);
    if (job->view)
        add_first_ranks_words(out, plan);
    add_hosts(out, plan);
    add_settings(out, job);
}

void plan_text_append(struct buffer *out, const struct plan_heading *headings, size_t count)
{
    struct buffer text = {0};
    for (size_t i = 0; i < count; i++) {
        buffer_add_text(&text, i ? "\n\n" : "");
        add_plan(&text, &headings[i]);
    }
    text_add_printable(out, text.data, text.length);
    buffer_free(&text);
}
