#include "mpi/vipu.h"

#include "base/capture.h"
#include "base/env.h"
#include "base/file.h"
#include "base/text.h"
#include "job/bounds.h"
#include "job/values.h"

#include <stdlib.h>
#include <strings.h>

#define VIPU_TIMEOUT (30 * SECOND)

enum column { PARTITION, STATE, SIZE, ALLOCATION, COLUMN_COUNT };

struct row {
    char *cells[COLUMN_COUNT]; /* NULL for a column that this release does not print */
};

struct table {
    struct row *rows;
    size_t count;
};

static int read_endpoint(const char *text, struct ipu_place *place, struct error *err)
{
    const char *colon = strchrnul(text, ':');
    place->host = str_slice(text, (size_t)(colon - text));
    if (value_check_address(place->host, err) < 0 ||
        (*colon && !text_to_number(colon + 1, 1, MAX_PORT, &place->port)))
        return fail(
            err,
            "'%.100s' is not HOST or HOST:PORT; name the V-IPU controller with --ipu-controller",
            text);
    return 0;
}

int vipu_read_controller(const char *text, struct ipu_place *place, struct error *err)
{
    struct strv words = {0};
    strv_add_words(&words, text);
    size_t at = 1;
    while (at < words.count && strcasecmp(words.items[at - 1], "host:") != 0)
        at++;
    int result = at < words.count ? read_endpoint(words.items[at], place, err)
                                  : fail(err,
                                         "vipu --server-version names no host; name the V-IPU "
                                         "controller with --ipu-controller. It said:\n%.300s",
                                         text);
    strv_free(&words);
    return result;
}

static void split_cells(const char *line, struct strv *cells)
{
    strv_add_split(cells, line, '|');
    for (size_t i = 0; i < cells->count; i++)
        str_replace(&cells->items[i], text_trimmed(cells->items[i]));
}

/* The columns and their order differ between releases. */
static void add_row(struct table *table, const struct strv *header, const struct strv *cells)
{
    static const char *const titles[COLUMN_COUNT] = {"Partition", "State", "Size", "Allocation"};
    table->rows = mem_grow(table->rows, table->count, sizeof *table->rows);
    struct row *row = &table->rows[table->count++];
    for (size_t i = 0; i < header->count; i++)
        for (size_t column = 0; column < COLUMN_COUNT; column++)
            if (strcasecmp(header->items[i], titles[column]) == 0)
                str_replace(&row->cells[column], str_copy(cells->items[i]));
}

static int read_table(const char *text, struct table *table, struct error *err)
{
    struct strv lines = {0};
    struct strv header = {0};
    strv_add_split(&lines, text, '\n');
    for (size_t i = 0; i < lines.count; i++) {
        struct strv cells = {0};
        if (strchr(lines.items[i], '|') && lines.items[i][strspn(lines.items[i], "-+| \r")])
            split_cells(lines.items[i], header.count ? &cells : &header);
        if (cells.count && cells.count == header.count)
            add_row(table, &header, &cells);
        strv_free(&cells);
    }
    strv_free(&header);
    strv_free(&lines);
    if (table->count && (!table->rows[0].cells[PARTITION] || !table->rows[0].cells[STATE]))
        return fail(err,
                    "vipu's list of partitions has no columns called Partition and State; name one "
                    "with --ipu-partition and --ipu-allocation. It said:\n%.300s",
                    text);
    return 0;
}

static bool fits(const struct row *row, const struct ipu_place *place)
{
    if (place->partition)
        return text_equal(row->cells[PARTITION], place->partition);
    return strcasecmp(row->cells[STATE], "ACTIVE") == 0 &&
           (!place->allocation || !row->cells[ALLOCATION] ||
            text_equal(row->cells[ALLOCATION], place->allocation));
}

static int refuse(const struct table *table, const struct ipu_place *place, size_t matches,
                  struct error *err)
{
    struct buffer list = {0};
    for (size_t i = 0; i < table->count; i++)
        buffer_printf(&list, "%s%s (%s)", i ? ", " : "", table->rows[i].cells[PARTITION],
                      table->rows[i].cells[STATE]);
    const char *known = list.length ? buffer_text(&list) : "none";
    if (place->partition)
        error_set(err,
                  "the V-IPU controller has no partition %s, only %.1000s; choose one of those, or "
                  "add --ipu-allocation to have it made",
                  place->partition, known);
    else
        error_set(err,
                  "the V-IPU controller has %zu active partitions, of %.1000s; choose one with "
                  "--ipu-partition, and add --ipu-allocation to have it made",
                  matches, known);
    buffer_free(&list);
    return -1;
}

static int choose(const struct table *table, struct ipu_place *place, struct error *err)
{
    const struct row *found = NULL;
    size_t matches = 0;
    for (size_t i = 0; i < table->count; i++) {
        if (fits(&table->rows[i], place)) {
            found = &table->rows[i];
            matches++;
        }
    }
    if (!found && place->partition && place->allocation)
        return 0;
    if (matches != 1)
        return refuse(table, place, matches, err);
    str_replace(&place->partition, str_copy(found->cells[PARTITION]));
    if (!place->allocation && found->cells[ALLOCATION] && *found->cells[ALLOCATION])
        place->allocation = str_copy(found->cells[ALLOCATION]);
    if (found->cells[SIZE])
        text_to_number(found->cells[SIZE], 1, UINT32_MAX, &place->size);
    return 0;
}

int vipu_read_partitions(const char *text, struct ipu_place *place, struct error *err)
{
    struct table table = {0};
    int result = read_table(text, &table, err) < 0 ? -1 : choose(&table, place, err);
    for (size_t i = 0; i < table.count * COLUMN_COUNT; i++)
        free(table.rows[i / COLUMN_COUNT].cells[i % COLUMN_COUNT]);
    free(table.rows);
    return result;
}

static char *find_vipu(const struct strv *env)
{
    return path_search(env_get(env, "PATH"), (const char *const[]){"vipu", "vipu-admin", NULL});
}

typedef int vipu_reader(const char *text, struct ipu_place *place, struct error *err);

static int ask(const struct strv *env, struct capture_cache *answers, const char *question,
               vipu_reader *reader, struct ipu_place *place, struct error *err)
{
    char *program = find_vipu(env);
    if (!program)
        return fail(err, "neither vipu nor vipu-admin is on PATH; bring one in with --setup, or "
                         "give --ipu-controller and --ipu-partition");
    struct strv argv = {0};
    struct buffer said = {0};
    strv_add_owned(&argv, program);
    strv_add_words(&argv, question);
    if (place->host)
        strv_add_each(&argv, "--api-host", place->host);
    if (place->port) {
        strv_add(&argv, "--api-port");
        strv_printf(&argv, "%u", place->port);
    }
    int result =
        capture_ask(answers, (struct capture){&argv, env, NULL, VIPU_TIMEOUT}, &said, err) < 0
            ? fail_within(err,
                          "cannot ask the V-IPU controller; check it, or name another with "
                          "--ipu-controller: %s",
                          err->text)
            : reader(buffer_text(&said), place, err);
    buffer_free(&said);
    strv_free(&argv);
    return result;
}

static const char *stated(const char *option, const struct strv *env, const char *variable)
{
    const char *value = option ? option : env_get(env, variable);
    return value && *value ? value : NULL;
}

int vipu_find(const struct job *job, const struct strv *env, struct capture_cache *answers,
              bool may_ask, struct ipu_place *place, struct error *err)
{
    const char *controller = stated(job->ipu_controller, env, "IPUOF_VIPU_API_HOST");
    const char *partition = stated(job->ipu_partition, env, "IPUOF_VIPU_API_PARTITION_ID");
    const char *port = job->ipu_controller ? NULL : env_get(env, "IPUOF_VIPU_API_PORT");
    *place = (struct ipu_place){.partition = str_copy_or_null(partition),
                                .allocation = str_copy_or_null(job->ipu_allocation)};
    if (controller && port)
        text_to_number(port, 1, MAX_PORT, &place->port);
    if (controller && read_endpoint(controller, place, err) < 0)
        return -1;
    char *program = find_vipu(env);
    bool needs_no_answer = controller && partition && (!program || job->ipu_allocation);
    free(program);
    if (!may_ask || needs_no_answer)
        return 0;
    if (!controller && ask(env, answers, "--server-version", vipu_read_controller, place, err) < 0)
        return -1;
    return ask(env, answers, "list partitions", vipu_read_partitions, place, err);
}

void ipu_place_free(struct ipu_place *place)
{
    free(place->host);
    free(place->partition);
    free(place->allocation);
}
