#include "bench/report/html.h"

#include "bench/report/chart.h"
#include "bench/report/markup.h"
#include "bench/report/plots.h"
#include "bench/report/table.h"
#include "bench/report/wording.h"

#include <stdlib.h>

static const char head[] =
    "<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n"
    "<meta name=\"viewport\" content=\"width=device-width,initial-scale=1\">\n"
    "<meta name=\"color-scheme\" content=\"light dark\">\n"
    "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src "
    "'unsafe-inline'\">\n";

static const char style[] =
    "body{font:15px/1.5 "
    "system-ui,sans-serif;color:var(--ink);background:var(--paper);max-width:1000px;margin:2rem "
    "auto;padding:0 1rem}"
    "h1{font-size:1.6rem}h2{font-size:1.15rem;margin-top:2.2rem}"
    ".scroll{overflow-x:auto}table{border-collapse:collapse;width:100%;font-size:14px;font-variant-"
    "numeric:"
    "tabular-nums}"
    "th,td{padding:.35rem .6rem;border-bottom:1px solid var(--rule);text-align:left}"
    "th{color:var(--faint);font-weight:600}.number{text-align:right;white-space:nowrap}.flag{color:"
    "var(--flag)}"
    ".charts{display:flex;flex-wrap:wrap;gap:.5rem "
    "1rem;align-items:flex-start}.chart{max-width:100%;height:auto}"
    "#cases td:first-child{overflow-wrap:anywhere;min-width:9rem}"
    "ul{padding-left:1.2rem}li,dd{overflow-wrap:anywhere}dt,.hint{color:var(--faint)}"
    "dl{display:grid;grid-template-columns:fit-content(30%) 1fr;gap:.3rem 1.2rem}dd{margin:0}\n";

void html_add_element(struct buffer *out, const char *tag, const char *text)
{
    buffer_printf(out, "<%s>", tag);
    markup_add_xml(out, text);
    buffer_printf(out, "</%s>\n", tag);
}

static void add_sentences(const struct report_data *data,
                          void (*compose)(const struct report_data *data, struct strv *sentences),
                          const char *class, struct buffer *out)
{
    struct strv sentences = {0};
    compose(data, &sentences);
    if (sentences.count)
        buffer_printf(out, "<ul class=\"%s\">\n", class);
    for (size_t i = 0; i < sentences.count; i++)
        html_add_element(out, "li", sentences.items[i]);
    buffer_add_text(out, sentences.count ? "</ul>\n" : "");
    strv_free(&sentences);
}

static void add_pairs(json_t *object, struct buffer *text)
{
    for (void *at = json_object_iter(object); at; at = json_object_iter_next(object, at))
        buffer_printf(text, "%s%s: %s", text->length ? "; " : "", json_object_iter_key(at),
                      json_text_at(object, json_object_iter_key(at)));
}

/* Hosts that are alike share a line. */
static void add_hosts(const json_t *hosts, struct buffer *out)
{
    json_t *kinds = json_object();
    for (size_t i = 0; i < json_array_size(hosts); i++) {
        const json_t *host = json_array_get(hosts, i);
        struct buffer text = {0};
        add_pairs(json_object_get(host, "hardware"), &text);
        add_pairs(json_object_get(host, "software"), &text);
        const char *others = json_text_at(kinds, buffer_text(&text));
        json_object_set_new(
            kinds, buffer_text(&text),
            json_sprintf("%s%s%s", others, *others ? ", " : "", json_text_at(host, "name")));
        buffer_free(&text);
    }
    for (void *at = json_object_iter(kinds); at; at = json_object_iter_next(kinds, at)) {
        html_add_element(out, "dt", json_text_at(kinds, json_object_iter_key(at)));
        html_add_element(out, "dd", json_object_iter_key(at));
    }
    json_decref(kinds);
}

static void add_sweep(const json_t *sweep, struct buffer *out)
{
    static const char *const keys[][2] = {
        {"Command", "command"}, {"Started", "started"}, {"rankrun", "version"}};
    buffer_add_text(out, "<h2>What it ran on</h2>\n<dl>\n");
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        html_add_element(out, "dt", keys[i][0]);
        html_add_element(out, "dd", json_text_at(sweep, keys[i][1]));
    }
    add_hosts(json_object_get(sweep, "hosts"), out);
    buffer_add_text(out, "</dl>\n");
}

void html_begin_page(const char *title, struct buffer *out)
{
    buffer_printf(out, "%s<title>%s</title>\n<style>%s%s</style>\n<body>\n", head, title,
                  chart_style, style);
}

void html_end_page(struct buffer *out)
{
    buffer_add_text(out, "</body>\n</html>\n");
}

void html_add_table(const struct report_data *data, struct buffer *out)
{
    buffer_add_text(out, "<div class=\"scroll\">\n");
    table_add_html(data, out);
    buffer_add_text(out, "</div>\n");
    add_sentences(data, wording_add_methods, "hint", out);
    add_sentences(data, wording_add_problems, "flag", out);
}

void html_add_page(const struct report_data *data, struct buffer *out)
{
    html_begin_page("Scaling report", out);
    html_add_element(out, "h1", "Scaling report");
    html_add_table(data, out);
    buffer_add_text(out, "<h2>Scaling</h2>\n<div class=\"charts\" id=\"scaling\">\n");
    plots_add_scaling(data, out, &(unsigned){0});
    buffer_add_text(
        out,
        "</div>\n<p class=\"hint\">Points are medians. Whiskers span the runs, or for efficiency "
        "its 95% interval. Spread is the runs' standard deviation over their mean.</p>\n"
        "<h2>Each run</h2>\n<div class=\"charts\" id=\"curves\">\n");
    bool has_curves = false;
    for (size_t i = 0; i < data->count; i++)
        has_curves = plots_add_curves(&data->cases[i], out) || has_curves;
    buffer_printf(out, "%s</div>\n",
                  has_curves ? "" : "<p class=\"hint\">These runs print only their totals.</p>");
    for (size_t i = 0; i < json_array_size(data->sweeps); i++)
        add_sweep(json_array_get(data->sweeps, i), out);
    html_end_page(out);
}
