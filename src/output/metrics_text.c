#include "output/metrics_text.h"

#include "base/text.h"

#include <math.h>
#include <stdio.h>

char *metrics_text_of_time(struct time_shares shares, uint32_t attempts)
{
    millis total = max_millis(shares.starting + shares.running + shares.lost, 1);
    uint32_t restarts = attempts - (attempts > 0);
    struct buffer text = {0};
    buffer_printf(&text, "productive for %.1f%% of %s",
                  100.0 * (double)shares.running / (double)total, duration_round(total).text);
    if (restarts)
        buffer_printf(&text, "; %u restart%s cost %s", restarts, text_plural(restarts),
                      duration_round(shares.lost).text);
    if (shares.queued >= MINUTE)
        buffer_printf(&text, "; %s in the queue besides", duration_round(shares.queued).text);
    return buffer_take(&text);
}

struct figure_text metrics_text_of_figure(double value)
{
    struct figure_text out;
    double size = value < 0 ? -value : value;
    if (size >= 999950 && size < 1e9)
        snprintf(out.text, sizeof out.text, "%.4gM", value / 1e6);
    else if (size >= 9999.5 && size < 1e9)
        snprintf(out.text, sizeof out.text, "%.4gk", value / 1e3);
    else
        snprintf(out.text, sizeof out.text, size < 0.01 || size >= 1e9 ? "%.2g" : "%.4g", value);
    return out;
}

char *metrics_text_of_progress(const json_t *metrics)
{
    struct strv parts = {0};
    double loss = json_figure_value(json_object_get(metrics, "loss"));
    double rate = json_figure_value(json_object_get(metrics, "rate"));
    double seconds_left = json_figure_value(json_object_get(metrics, "time_left_s"));
    long long step = json_integer_at(metrics, "step");
    if (json_integer_at(metrics, "total_steps"))
        strv_printf(&parts, "step %lld of %lld", step,
                    (long long)json_integer_at(metrics, "total_steps"));
    else if (json_is_integer(json_object_get(metrics, "step")))
        strv_printf(&parts, "step %lld", step);
    if (json_is_true(json_object_get(metrics, "is_nan")))
        strv_add(&parts, "loss NaN");
    else if (!isnan(loss))
        strv_printf(&parts, "loss %s", metrics_text_of_figure(loss).text);
    if (rate > 0)
        strv_printf(&parts, "%s %s", metrics_text_of_figure(rate).text,
                    json_text_at(metrics, "unit"));
    if (seconds_left > 0 && seconds_left < (double)LONGEST_DURATION)
        strv_printf(&parts, "%s left", duration_round((millis)(seconds_left * SECOND)).text);
    char *text = strv_join(&parts, ", ");
    strv_free(&parts);
    return text;
}

char *metrics_text_of_memory(const json_t *peak)
{
    const char *role = json_text_at(peak, "role");
    if (!json_is_object(peak))
        return str_copy("");
    return str_format("%s, in rank %lld%s%s on %s",
                      text_size((uint64_t)json_integer_at(peak, "mb") * 1000000).text,
                      (long long)json_integer_at(peak, "rank"), *role ? " of " : "", role,
                      json_text_at(peak, "host"));
}
