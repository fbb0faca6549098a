#include "store/bad_hosts.h"

#include "base/file.h"
#include "base/json.h"
#include "base/text.h"
#include "job/secrets.h"
#include "output/events.h"
#include "store/run_dir.h"
#include "store/run_record.h"
#include "store/stored_run.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/file.h>

enum { MOST_KEPT = 200, MOST_WARNINGS = 5, LONGEST_EVIDENCE = 400 };

static millis time_of(const json_t *entry)
{
    return stored_run_read_time(json_text_at(entry, "time"));
}

static millis age_of(const json_t *entry)
{
    return max_millis(clock_wall() - time_of(entry), 0);
}

static bool have_same_host(const json_t *a, const json_t *b)
{
    return text_equal(json_text_at(a, "host"), json_text_at(b, "host"));
}

/* Takes over the entry. Returns how many faults the list had of that host. */
static json_int_t put(json_t *list, json_t *entry)
{
    json_int_t count = 0;
    for (size_t i = json_array_size(list); i > 0; i--) {
        const json_t *old = json_array_get(list, i - 1);
        bool is_same = have_same_host(old, entry);
        count = is_same ? json_integer_at(old, "count") : count;
        if (is_same || age_of(old) > BAD_HOSTS_MEMORY)
            json_array_remove(list, i - 1);
    }
    json_array_append_new(list, entry);
    if (json_array_size(list) > MOST_KEPT)
        json_array_remove(list, 0);
    return count;
}

void bad_hosts_note(json_t *list, const struct run_event *event)
{
    char *evidence = str_copy(event->message);
    secrets_mask_prose(&evidence, &event->job->secrets);
    str_replace(&evidence, str_slice(evidence, min_size(strlen(evidence), LONGEST_EVIDENCE)));
    json_t *entry =
        json_pack("{s:o, s:s, s:o, s:o, s:s, s:i}", "host", json_text(event->host), "kind",
                  event->fault, "message", json_text(evidence), "time", run_record_time_now(),
                  "run_id", event->job->run_id, "attempt", event->attempt);
    json_object_set_new(entry, "count", json_integer(put(list, entry) + 1));
    free(evidence);
}

void bad_hosts_list(const json_t *list, struct strv *labels)
{
    for (size_t i = 0; i < json_array_size(list); i++)
        if (age_of(json_array_get(list, i)) <= BAD_HOSTS_MEMORY)
            strv_add(labels, json_text_at(json_array_get(list, i), "host"));
}

char *bad_hosts_describe(const json_t *entry)
{
    struct buffer text = {0};
    json_int_t count = json_integer_at(entry, "count");
    buffer_printf(&text, "%s, ", json_text_at(entry, "host"));
    if (count > 1)
        buffer_printf(&text, "%lld times, last ", (long long)count);
    buffer_printf(&text, "%s ago: ", duration_round(age_of(entry)).text);
    text_add_indented(&text, json_text_at(entry, "message"), "  ");
    return buffer_take(&text);
}

char *bad_hosts_path(void)
{
    char *runs = run_dir_usual_place("");
    if (runs)
        str_replace(&runs, str_format("%.*s-bad-hosts.json", (int)strlen(runs) - 1, runs));
    return runs;
}

/* The file only serves warnings, so one that cannot be read counts as empty. */
static json_t *load(const char *path)
{
    json_t *file = json_load_file(path, 0, NULL);
    json_t *list = json_object_get(file, "bad_hosts");
    list = json_is_array(list) ? json_incref(list) : json_array();
    json_decref(file);
    return list;
}

static bool has_later_fault(const json_t *list, const json_t *entry)
{
    for (size_t i = 0; i < json_array_size(list); i++) {
        const json_t *other = json_array_get(list, i);
        if (have_same_host(other, entry) && time_of(other) > time_of(entry))
            return true;
    }
    return false;
}

static int merge_into_file(const char *path, struct buffer *list)
{
    json_t *all = load(path);
    json_t *own = json_loads(buffer_text(list), 0, NULL);
    for (size_t i = 0; i < json_array_size(own); i++)
        if (!has_later_fault(all, json_array_get(own, i)))
            put(all, json_incref(json_array_get(own, i)));
    struct buffer text = {0};
    json_append(&text, json_pack("{s:i, s:o}", "format", JSON_FORMAT, "bad_hosts", all));
    int result = file_replace(path, text.data, text.length);
    buffer_free(&text);
    json_decref(own);
    return result;
}

/* One failed switch hits many runs at once. The lock has its own file, since the list's file is
 * replaced. A file system without locks still gets the list. */
int bad_hosts_store(const char *path, struct buffer *list)
{
    if (path_make_parent(path, PRIVATE_DIRECTORY) < 0)
        return -1;
    char *lock_path = str_format("%s.lock", path);
    int lock = open(lock_path, O_WRONLY | O_CREAT | O_CLOEXEC, PRIVATE_FILE);
    free(lock_path);
    flock(lock, LOCK_EX);
    int result = merge_into_file(path, list);
    flock(lock, LOCK_UN); /* a child that was forked meanwhile shares the descriptor */
    fd_close(&lock);
    return result;
}

static bool has_label(const struct hosts *hosts, const char *label)
{
    for (size_t i = 0; i < hosts->count; i++)
        if (text_equal(hosts->items[i].label, label))
            return true;
    return false;
}

void bad_hosts_warn(const struct hosts *hosts)
{
    char *path = bad_hosts_path();
    json_t *list = path ? load(path) : NULL;
    for (size_t i = json_array_size(list), count = 0; i > 0 && count < MOST_WARNINGS; i--) {
        const json_t *entry = json_array_get(list, i - 1);
        if (age_of(entry) > BAD_HOSTS_MEMORY || !has_label(hosts, json_text_at(entry, "host")))
            continue;
        char *text = bad_hosts_describe(entry);
        note(LEVEL_WARNING,
             "run %s had trouble with %s\n  unless the host is mended, leave it out "
             "with --exclude",
             json_text_at(entry, "run_id"), text);
        free(text);
        count++;
    }
    json_decref(list);
    free(path);
}
