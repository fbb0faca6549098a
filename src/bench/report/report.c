#include "bench/report/report.h"

#include "base/file.h"
#include "base/status.h"
#include "base/text.h"
#include "bench/logs/measure.h"
#include "bench/report/data.h"
#include "bench/report/gather.h"
#include "bench/report/html.h"
#include "bench/report/plots.h"
#include "bench/report/run_page.h"
#include "bench/report/scaling.h"
#include "bench/report/table.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#define USUAL_TOLERANCE 0.05

static void add_html(const struct report_data *data, struct buffer *out)
{
    if (data->lone_run)
        run_page_add(data->lone_run, data, out);
    else
        html_add_page(data, out);
}

static const struct style {
    const char *name;
    const char *ending;
    void (*add)(const struct report_data *data, struct buffer *out);
    const char *signature; /* a pattern for how every report in this style begins */
} styles[] = {
    {"table", ".txt", table_add_text, "Case  *Runs  *Median*"},
    {"markdown", ".md", table_add_markdown, "| Case |* Runs | Median |*"},
    {"csv", ".csv", data_add_csv, "case,*size,runs,failed,median,*"},
    {"json", ".json", data_add_json, "{\"format\": *, \"cases\": \\[*"},
    {"svg", ".svg", plots_add_svg, "<svg xmlns=*<style>:root{--paper:*"},
    {"html", ".html", add_html, "<!doctype html>*<title>* report</title>?<style>:root{--paper:*"},
};

/* By the path's ending, or if `path` is NULL by the name. */
static const struct style *find_style(const char *name, const char *path)
{
    for (size_t i = 0; i < COUNT_OF(styles); i++)
        if (path ? text_ends_with(path, styles[i].ending) : text_equal(name, styles[i].name))
            return &styles[i];
    return NULL;
}

/* A file is judged by its contents: "report -o *.txt" names a log as the output, and that log is
 * not among the inputs. */
static int check_replaceable(const char *path, struct error *err)
{
    char start[4096];
    bool is_absent = lstat(path, &(struct stat){0}) < 0;
    bool is_replaceable = path_is_file(path) && file_read_start(path, start, sizeof start) == 0 &&
                          (!*start || fnmatch(find_style(NULL, path)->signature, start, 0) == 0);
    return is_absent || is_replaceable
               ? 0
               : fail(err,
                      "%.200s is there already, and is no report of rankrun's; move it, or "
                      "write the report elsewhere",
                      path);
}

int report_check(const struct job *job, const struct report_flags *flags, struct error *err)
{
    for (size_t i = 0; i < flags->outputs.count; i++) {
        const char *path = flags->outputs.items[i];
        if (!find_style(NULL, path))
            return fail(err,
                        "--output '%.200s': its ending says what to write; use .md, .csv, .json, "
                        ".svg, .html or .txt",
                        path);
        if (text_equal(path_last_name(path), SWEEP_FILE) ||
            text_equal(path_last_name(path), CODE_FILE) ||
            text_equal(path_last_name(path), RUN_FILE))
            return fail(
                err, "--output '%.200s': that is the name of rankrun's own record; choose another",
                path);
        if (check_replaceable(path, err) < 0)
            return -1;
    }
    if (job->json && flags->format && !text_equal(flags->format, "json"))
        return fail(err, "--json and --format both say what to print; keep one, and write the "
                         "other with -o FILE");
    if (flags->max_slowdown && !flags->baseline)
        return fail(err, "--max-slowdown has no use without --baseline; add that, or drop it");
    if (flags->baseline && !path_exists(flags->baseline))
        return fail(err, "cannot read the baseline %s: %s; check the path", flags->baseline,
                    strerror(errno));
    return measure_check(&flags->measuring, err);
}

static int compare_with_baseline(const struct report_flags *flags, struct report_data *data,
                                 struct error *err)
{
    struct report_data baseline = {0};
    struct strv paths = {0};
    strv_add(&paths, flags->baseline);
    /* Both are read in one way, which is the new sweep's. */
    struct measuring measuring = stored_merge_measuring(
        &flags->measuring, json_object_get(json_array_get(data->sweeps, 0), "measuring"));
    int result = gather_report_data(&paths, &measuring, &baseline, err);
    if (result == 0) {
        scaling_work_out(&baseline);
        result = scaling_compare(
            data, &baseline,
            flags->max_slowdown ? strtod(flags->max_slowdown, NULL) / 100 : USUAL_TOLERANCE, err);
    }
    strv_free(&paths);
    report_data_free(&baseline);
    return result;
}

/* A report is made to be shared, unless it is a part of a sweep's private record. */
static int write_file(const char *path, const struct buffer *text)
{
    char *directory = path_directory(path);
    bool is_private = stored_exists(*directory ? directory : ".", SWEEP_FILE);
    free(directory);
    if (is_private)
        return file_replace(path, text->data, text->length);
    path_make_parent(path, 0777);
    int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0666);
    bool exists = fd >= 0;
    fd_close(&fd);
    return exists ? file_rewrite(path, text->data, text->length) : -1;
}

static int write_output(const struct report_data *data, const char *path, struct error *err)
{
    if (check_replaceable(path, err) < 0)
        return -1;
    struct buffer text = {0};
    find_style(NULL, path)->add(data, &text);
    int result = write_file(path, &text) < 0
                     ? fail(err, "cannot write %s: %s; choose another place", path, strerror(errno))
                     : 0;
    buffer_free(&text);
    return result;
}

/* A run's page is of use without a figure, as it is while the run goes on. */
static bool wants_html(const struct report_flags *flags)
{
    for (size_t i = 0; i < flags->outputs.count; i++)
        if (text_ends_with(flags->outputs.items[i], ".html"))
            return true;
    return text_equal(flags->format, "html");
}

static int judge(const struct report_flags *flags, const struct report_data *data, size_t *failed,
                 struct error *err)
{
    size_t sound = 0;
    *failed = 0;
    for (size_t i = 0; i < data->count; i++) {
        sound += data->cases[i].summary.count;
        *failed += data->cases[i].run_count - data->cases[i].summary.count;
    }
    if (sound == 0 && !(data->lone_run && wants_html(flags))) {
        error_set(err, "no run has a figure");
        return STATUS_OWN_FAILURE;
    }
    if (!flags->max_slowdown || data->slowdowns.count == 0)
        return 0;
    error_set(err, "%s%s", data->slowdowns.items[0],
              data->slowdowns.count > 1 ? ", and there is more" : "");
    return 1;
}

int report_make(const struct job *job, const struct report_flags *flags, const struct strv *paths,
                struct buffer *result, size_t *failed, struct error *err)
{
    struct report_data data = {0};
    bool is_only_page = false; /* the table would say only that the run has no final figure */
    int status = gather_report_data(paths, &flags->measuring, &data, err);
    if (paths->count == 1 && !flags->baseline && !data.sweeps &&
        stored_exists(*paths->items, RUN_FILE))
        data.lone_run = *paths->items;
    if (status == 0) {
        scaling_work_out(&data);
        status = flags->baseline ? compare_with_baseline(flags, &data, err) : 0;
        const char *usual = job->json ? "json" : "table";
        is_only_page = data.lone_run && wants_html(flags) && !flags->format && !job->json &&
                       !(data.count && data.cases->summary.count);
        if (!is_only_page)
            find_style(flags->format ? flags->format : usual, NULL)->add(&data, result);
    }
    for (size_t i = 0; i < flags->outputs.count && status == 0; i++) {
        status = write_output(&data, flags->outputs.items[i], err);
        if (status == 0 && is_only_page && !job->quiet)
            buffer_printf(result, "Wrote %s\n", flags->outputs.items[i]);
    }
    if (status == 0)
        status = judge(flags, &data, failed, err);
    report_data_free(&data);
    return status;
}
