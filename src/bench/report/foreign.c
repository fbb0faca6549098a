#include "bench/report/foreign.h"

#include "base/file.h"
#include "base/text.h"
#include "bench/logs/measure.h"
#include "bench/report/naming.h"

#include <stdlib.h>
#include <unistd.h>

#define FEWEST_SAMPLES_SHARE 0.75

struct log {
    char *path;
    char *whole_path;
    struct naming naming;
    struct metric metric;
    const char *kind; /* what tells it from other cases in the directory */
    size_t owner;     /* its case, or SIZE_MAX */
};

static int read_log(struct log *log, const struct log_folder *folder, const char *name,
                    const struct measuring *measuring, struct error *err)
{
    char *here = get_current_dir_name();
    log->path =
        text_equal(folder->directory, ".") ? str_copy(name) : path_join(folder->directory, name);
    log->whole_path = path_join(here ? here : "/", log->path);
    str_replace(&log->whole_path, path_tidy(log->whole_path));
    free(here);
    const struct naming *naming = &log->naming;
    /* Of the directories that the user did not name, only the log's own may tell its size. */
    const char *own = log->whole_path + strlen(log->whole_path);
    for (int slashes = 0; own > log->whole_path && slashes < 2;)
        slashes += *--own == '/';
    char *told = str_format("%s%s", folder->directory, own);
    log->naming = naming_read(told);
    free(told);
    log->kind = folder->are_chosen || naming->is_telling || naming->is_numbered ? naming->stem : "";
    log->owner = SIZE_MAX;
    uint32_t size = naming->extent.devices ? naming->extent.devices : naming->extent.ranks;
    struct run_info run = {naming->extent.ranks ? naming->extent.ranks : size, size,
                           measuring->batch ? strtod(measuring->batch, NULL) : naming->batch};
    int result = measure_log(log->path, measuring, run, &log->metric, err);
    if (!size && log->metric.stated_size)
        log->naming.extent.devices = log->metric.stated_size;
    return result;
}

static bool are_repeats(const struct log *a, const struct log *b)
{
    bool read_alike = !b->metric.reader || (text_equal(a->metric.reader, b->metric.reader) &&
                                            text_equal(a->metric.unit, b->metric.unit));
    return text_equal(a->kind, b->kind) && read_alike &&
           (!b->metric.reader ||
            report_data_size(a->naming.extent) == report_data_size(b->naming.extent));
}

static size_t open_case(struct report_data *data, const struct log *log)
{
    char *identity = str_format("%.*s%s", (int)(path_last_name(log->whole_path) - log->whole_path),
                                log->whole_path, log->kind);
    char *family = naming_without_size(identity);
    struct report_data_case *own = report_data_add_case(
        data, str_copy(*log->kind ? log->kind : path_last_name(log->path)), family, NULL);
    own->extent = log->naming.extent;
    if (own->extent.nodes)
        strv_printf(&own->params, "nodes=%u", own->extent.nodes);
    if (own->extent.devices)
        strv_printf(&own->params, "devices=%u", own->extent.devices);
    if (log->naming.batch)
        strv_printf(&own->params, "batch=%u", log->naming.batch);
    if (log->naming.dtype)
        strv_printf(&own->params, "dtype=%s", log->naming.dtype);
    free(identity);
    return data->count - 1;
}

/* Gives each log a case. Logs without a figure come last, so that they join the case of their
 * repeats. */
static void deal_out(struct report_data *data, struct log *logs, size_t count, bool are_chosen)
{
    for (int has_reader = 1; has_reader >= 0; has_reader--) {
        for (struct log *log = logs; log < logs + count; log++) {
            if ((log->metric.reader != NULL) != has_reader ||
                !(has_reader || are_chosen || naming_promises_log(path_last_name(log->path)) ||
                  text_ends_with(log->path, ".gz")))
                continue;
            const struct log *peer = logs;
            while (peer < logs + count && !(peer->owner != SIZE_MAX && are_repeats(peer, log)))
                peer++;
            log->owner = peer < logs + count ? peer->owner : open_case(data, log);
        }
    }
}

/* A log may just stop, with no word of why. Only its repeats show that. */
static void reject_short_runs(struct report_data_case *own)
{
    size_t most = 0;
    for (size_t i = 0; i < own->run_count; i++)
        if (!own->runs[i].metric.problem)
            most = max_size(most, own->runs[i].metric.step_count);
    for (size_t i = 0; i < own->run_count; i++) {
        struct metric *metric = &own->runs[i].metric;
        /* A bar is redrawn by the clock, so a faster run has fewer. */
        if (!metric->is_own_total && !text_equal(metric->reader, "tqdm") &&
            (double)metric->step_count < FEWEST_SAMPLES_SHARE * (double)most)
            metric_reject(metric, str_format("it was cut short: it has %zu samples, and a repeat "
                                             "has %zu; --keep-partial counts it anyway",
                                             metric->step_count, most));
    }
}

static void name_case(struct report_data_case *own, const struct log_folder *folder, bool is_alone)
{
    const char *title = folder->title;
    if (*title)
        str_replace(&own->name, is_alone ? str_copy(title) : str_format("%s/%s", title, own->name));
    else if (own->run_count > 1 && text_equal(own->name, path_last_name(own->runs->path)))
        str_replace(&own->name, str_copy(path_last_name(folder->directory)));
    own->family_name = naming_without_size(own->name);
}

int foreign_add_logs(struct report_data *data, struct log_folder folder,
                     const struct measuring *measuring, struct error *err)
{
    struct log *logs = mem_array(folder.names->count, sizeof *logs);
    size_t first = data->count;
    size_t count = 0;
    int result = 0;
    for (; count < folder.names->count && result == 0; count++)
        result = read_log(&logs[count], &folder, folder.names->items[count], measuring, err);
    deal_out(data, logs, count, folder.are_chosen);
    for (struct log *log = logs; log < logs + count; log++) {
        if (log->owner == SIZE_MAX)
            metric_free(&log->metric);
        else
            report_data_add_run(&data->cases[log->owner], log->path, log->metric);
        free(log->path);
        free(log->whole_path);
        free(log->naming.stem);
    }
    for (size_t i = first; i < data->count; i++) {
        if (!measuring->keep_partial)
            reject_short_runs(&data->cases[i]);
        name_case(&data->cases[i], &folder, data->count - first == 1);
    }
    free(logs);
    return result;
}
