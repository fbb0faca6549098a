#include "prepare/sync/summary.h"

#include "base/text.h"
#include "job/grouping.h"
#include "record/json.h"

#include <inttypes.h>
#include <stdlib.h>

static char *describe(const struct job *job, const struct transfer *transfer, const char *sharer)
{
    const struct rsync_figures *figures = &transfer->figures;
    if (sharer)
        return str_format("shared with %s, so not copied", sharer);
    if (!transfer->has_succeeded)
        return str_copy("not finished");
    if (!figures->has_changed)
        return str_copy("up to date");
    struct buffer text = {0};
    buffer_printf(&text, "%s %" PRIu64 " file%s (%s)", job->dry_run ? "would copy" : "copied",
                  figures->files, text_plural(figures->files), text_size(figures->bytes).text);
    if (figures->deleted)
        buffer_printf(&text, ", %s %" PRIu64, job->dry_run ? "and delete" : "deleted",
                      figures->deleted);
    if (job->pull && !job->dry_run)
        buffer_printf(&text, " into %s", transfer->local);
    for (size_t i = 0; i < figures->changes.count; i++)
        buffer_printf(&text, "\n%s", figures->changes.items[i]);
    return buffer_take(&text);
}

static json_t *describe_in_json(const char *label, const char *path,
                                const struct transfer *transfer, const char *sharer,
                                const char *problem)
{
    const struct rsync_figures *figures = &transfer->figures;
    return json_pack("{s:o, s:o, s:b, s:o, s:I, s:I, s:I, s:o, s:o}", "host", json_text(label),
                     "directory", json_text(path), "done",
                     !problem && (sharer || transfer->has_succeeded), "shared_with",
                     json_text(sharer), "files", (json_int_t)figures->files, "bytes",
                     (json_int_t)figures->bytes, "deleted", (json_int_t)figures->deleted, "changes",
                     json_texts(&figures->changes), "error", json_text(problem));
}

static void note_problem(char **problems, const char *path, const char *problem)
{
    str_replace(problems, str_format("%s%s%s: %s", *problems ? *problems : "",
                                     *problems ? "\n" : "", path, problem));
}

void summary_add(struct sync_summary *summary, const struct crew *crew, const char *path,
                 const struct transfer *transfers, const char *const *sharers)
{
    const struct hosts *hosts = crew->setting.hosts;
    char **texts = mem_array(hosts->count, sizeof *texts);
    for (size_t i = 0; i < hosts->count; i++) {
        const char *problem = transfers[i].problem ? transfers[i].problem : crew->hands[i].problem;
        texts[i] = describe(crew->setting.job, &transfers[i], sharers[i]);
        json_array_append_new(
            summary->entries,
            describe_in_json(hosts->items[i].label, path, &transfers[i], sharers[i], problem));
        if (transfers[i].problem)
            note_problem(&summary->problems[i], path, problem);
    }
    struct buffer lines = {0};
    buffer_add_text(&lines, path);
    host_groups_add_lines(&lines, hosts, (const char *const *)texts);
    buffer_add_text(&lines, "\n");
    text_add_printable(&summary->text, lines.data, lines.length);
    buffer_free(&lines);
    for (size_t i = 0; i < hosts->count; i++)
        free(texts[i]);
    free(texts);
}
