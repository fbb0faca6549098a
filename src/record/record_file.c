#include "record/record_file.h"

#include "base/file.h"
#include "record/run_dir.h"
#include "record/sink.h"

#include <stdlib.h>

struct record_file {
    struct target target;
    struct sink *sink;
    struct console *console;
    bool error_reported;
};

static void on_sink_changed(void *context)
{
    struct record_file *file = context;
    if (!file->target.error || file->error_reported)
        return;
    file->error_reported = true;
    console_say(file->console, TONE_WARNING, "cannot write %s: %s", file->target.path,
                strerror(file->target.error));
}

struct record_file *record_file_create(struct loop *loop, const char *directory,
                                       struct console *console)
{
    if (!directory)
        return NULL;
    struct record_file *file = mem_array(1, sizeof *file);
    file->target.path = path_join(directory, RUN_FILE);
    file->sink = sink_create(loop, on_sink_changed, file);
    file->console = console;
    return file;
}

void record_file_destroy(struct record_file *file)
{
    if (!file || !sink_destroy(file->sink))
        return;
    free(file->target.path);
    free(file);
}

void record_file_save(struct record_file *file, const struct run_record *record)
{
    if (!file)
        return;
    char *text = run_record_json(record);
    size_t length = strlen(text);
    sink_replace(file->sink, &file->target, &(struct buffer){text, length, length});
}

bool record_file_is_saved(struct record_file *file)
{
    if (!file)
        return true;
    bool saved = sink_is_empty(file->sink);
    on_sink_changed(file); /* the run may end before the loop hears of an error */
    return saved;
}
