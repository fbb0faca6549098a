#include "bench/report/data.h"

#include "base/env.h"
#include "base/json.h"
#include "base/text.h"
#include "bench/report/markup.h"

#include <math.h>
#include <stdlib.h>

enum { DIGITS = 12 };

static json_t *count_or_null(uint32_t count)
{
    return count ? json_integer(count) : json_null();
}

static json_t *describe_interval(struct interval interval)
{
    return isnan(interval.low)
               ? json_null()
               : json_pack("[o, o]", json_figure(interval.low), json_figure(interval.high));
}

static json_t *describe_mlperf(const struct mlperf *mlperf)
{
    bool is_whole = mlperf->start > 0 && mlperf->stop > 0;
    return json_pack("{s:I, s:o, s:o}", "records", (json_int_t)mlperf->records, "milliseconds",
                     json_figure(is_whole ? mlperf->stop - mlperf->start : NAN), "status",
                     json_text(*mlperf->status ? mlperf->status : NULL));
}

static json_t *describe_run(const struct measured_run *run)
{
    const struct metric *metric = &run->metric;
    const struct summary *samples = &metric->samples;
    json_t *object = json_pack(
        "{s:o, s:o, s:o, s:o, s:I, s:I, s:o}", "path", json_text(run->path), "figure",
        json_figure(metric->value), "problem", json_text(metric->problem), "reader",
        json_text(metric->reader), "steps", (json_int_t)metric->step_count, "skipped",
        (json_int_t)metric->skipped, "lagging_rank",
        metric->straggler.rank == NO_RANK ? json_null() : json_integer(metric->straggler.rank));
    if (samples->count)
        json_object_set_new(object, "samples",
                            json_pack("{s:I, s:o, s:o, s:o}", "count", (json_int_t)samples->count,
                                      "min", json_figure(samples->least), "median",
                                      json_figure(samples->median), "max",
                                      json_figure(samples->most)));
    if (metric->mlperf.records)
        json_object_set_new(object, "mlperf", describe_mlperf(&metric->mlperf));
    return object;
}

static json_t *describe_case(const struct report_data_case *own)
{
    const struct summary *summary = &own->summary;
    json_t *figures = json_array();
    json_t *details = json_array();
    for (const struct measured_run *run = own->runs; run < own->runs + own->run_count; run++) {
        if (!run->metric.problem)
            json_array_append_new(figures, json_figure(run->metric.value));
        json_array_append_new(details, describe_run(run));
    }
    const struct {
        const char *key;
        json_t *value;
    } fields[] = {
        {"name", json_text(own->name)},
        {"params", stored_describe_params(&own->params)},
        {"size", count_or_null(report_data_size(own->extent))},
        {"nodes", count_or_null(own->extent.nodes)},
        {"runs", figures},
        {"failed", json_integer((json_int_t)(own->run_count - summary->count))},
        {"pending", json_integer((json_int_t)own->pending)},
        {"resumed", json_boolean(own->is_resumed)},
        {"median", json_figure(summary->median)},
        {"unit", json_text(own->typical ? own->typical->unit : NULL)},
        {"lower_is_better", json_boolean(own->typical && own->typical->lower_is_better)},
        {"mean", json_figure(summary->mean)},
        {"spread", json_figure(summary->spread)},
        {"base", json_text(own->base ? own->base->name : NULL)},
        {"speedup", json_figure(own->speedup.ratio)},
        {"speedup_interval", describe_interval(own->speedup.interval)},
        {"efficiency", json_figure(own->efficiency)},
        {"flags", json_texts(&own->flags)},
        {"method", json_text(own->typical ? own->typical->method : NULL)},
        {"details", details},
    };
    json_t *object = json_object();
    for (size_t i = 0; i < COUNT_OF(fields); i++)
        json_object_set_new(object, fields[i].key, fields[i].value);
    if (!isnan(own->change.ratio))
        json_object_set_new(
            object, "baseline",
            json_pack("{s:o, s:o, s:o, s:b}", "median", json_figure(own->baseline_median), "ratio",
                      json_figure(own->change.ratio), "interval",
                      describe_interval(own->change.interval), "slower", own->is_slower));
    return object;
}

void data_add_json(const struct report_data *data, struct buffer *out)
{
    json_t *cases = json_array();
    json_t *sweeps = json_array();
    for (size_t i = 0; i < data->count; i++)
        json_array_append_new(cases, describe_case(&data->cases[i]));
    for (size_t i = 0; i < json_array_size(data->sweeps); i++)
        json_array_append(sweeps, json_object_get(json_array_get(data->sweeps, i), "path"));
    json_t *report =
        json_pack("{s:i, s:o, s:o, s:o*}", "format", JSON_FORMAT, "cases", cases, "sweeps", sweeps,
                  "slowdowns", data->has_baseline ? json_texts(&data->slowdowns) : NULL);
    char *text = json_dumps(report, JSON_REAL_PRECISION(DIGITS));
    buffer_printf(out, "%s\n", text);
    free(text);
    json_decref(report);
}

static void add_field(struct buffer *out, const char *text)
{
    const char *digits = text + (*text == '-');
    buffer_add_text(out, ",");
    if (!digits[strspn(digits, "0123456789.")] && !text_equal(text, "-"))
        buffer_add_text(out, text);
    else
        markup_add_csv(out, text);
}

static void add_csv_row(const struct report_data_case *own, const struct strv *names,
                        bool has_baseline, struct buffer *out)
{
    const struct summary *summary = &own->summary;
    uint32_t size = report_data_size(own->extent);
    const double numbers[] = {size ? (double)size : NAN,
                              (double)summary->count,
                              (double)(own->run_count - summary->count),
                              summary->median,
                              summary->mean,
                              summary->least,
                              summary->most,
                              summary->spread,
                              own->speedup.ratio,
                              own->speedup.interval.low,
                              own->speedup.interval.high,
                              own->efficiency,
                              own->baseline_median,
                              own->change.ratio};
    markup_add_csv(out, own->name);
    for (size_t i = 0; i < names->count; i++)
        add_field(out, env_text(&own->params, names->items[i]));
    for (size_t i = 0; i < COUNT_OF(numbers) - (has_baseline ? 0 : 2); i++)
        buffer_printf(out, isnan(numbers[i]) ? "," : ",%.10g", numbers[i]);
    char *notes = strv_join(&own->flags, "; ");
    add_field(out, own->typical ? own->typical->unit : "");
    add_field(out, notes);
    buffer_add_text(out, "\r\n");
    free(notes);
}

void data_add_csv(const struct report_data *data, struct buffer *out)
{
    struct strv names = {0};
    for (size_t i = 0; i < data->count; i++)
        env_put_all(&names, &data->cases[i].params);
    buffer_add_text(out, "case");
    for (size_t i = 0; i < names.count; i++) {
        char *heading =
            str_format("params.%.*s", (int)env_name_length(names.items[i]), names.items[i]);
        add_field(out, heading);
        free(heading);
    }
    buffer_printf(out,
                  ",size,runs,failed,median,mean,min,max,spread,speedup,speedup_low,speedup_high,"
                  "efficiency%s,unit,notes\r\n",
                  data->has_baseline ? ",baseline_median,baseline_ratio" : "");
    for (size_t i = 0; i < data->count; i++)
        add_csv_row(&data->cases[i], &names, data->has_baseline, out);
    strv_free(&names);
}
