#include "prepare/trust/entry.h"

#include "base/capture.h"
#include "base/env.h"
#include "base/file.h"
#include "base/text.h"
#include "job/grouping.h"
#include "job/ranges.h"
#include "prepare/trust/door_files.h"
#include "prepare/trust/keys.h"
#include "prepare/trust/ledger.h"
#include "prepare/trust/prompt.h"
#include "record/notes.h"

#include <stdlib.h>
#include <unistd.h>

static bool is_new(const struct door *door)
{
    return door->new_keys.length && !door->problem;
}

/* As in "SHA256:... (ED25519)". */
static char *take_fingerprint(struct door *door, const struct strv *env)
{
    struct strv argv = {0};
    struct strv words = {0};
    struct buffer said = {0};
    struct error err = {"ssh-keygen cannot read it"};
    strv_add_each(&argv, "ssh-keygen", "-l", "-f", "-");
    capture_run((struct capture){&argv, env, buffer_text(&door->new_keys), MINUTE}, &said, &err);
    strv_add_words(&words, buffer_text(&said));
    char *text = words.count >= 4 ? str_format("%s %s", words.items[1], words.items[3]) : NULL;
    if (!text)
        door->problem = str_format("its host key cannot be shown: %s", err.text);
    buffer_free(&said);
    strv_free(&words);
    strv_free(&argv);
    return text;
}

/* Returns whether there are any. */
static bool show_fingerprints(struct entry *entry, const struct hosts *hosts)
{
    char **texts = mem_array(hosts->count, sizeof *texts);
    bool any = false;
    for (size_t i = 0; i < hosts->count; i++) {
        texts[i] =
            is_new(&entry->doors[i]) ? take_fingerprint(&entry->doors[i], &entry->env) : NULL;
        any = any || texts[i];
    }
    struct buffer lines = {0};
    buffer_add_text(&lines, "these host keys are new:");
    host_groups_add_lines(&lines, hosts, (const char *const *)texts);
    if (any)
        note_print(TONE_NEWS, buffer_text(&lines));
    buffer_free(&lines);
    for (size_t i = 0; i < hosts->count; i++)
        free(texts[i]);
    free(texts);
    return any;
}

static void record_key(struct entry *entry, struct door *door, const char *label)
{
    struct strv lines = {0};
    struct error err;
    char *file = door_known_hosts(door);
    const char *line = buffer_text(&door->new_keys);
    strv_printf(&lines, "%.*s " LEDGER_MARK ":%s", (int)strcspn(line, "\n"), line, label);
    if (ledger_add(file, &lines, &err) < 0)
        door->problem = str_format("on this machine, %s", err.text);
    else
        entry->keys_recorded++;
    free(file);
    strv_free(&lines);
}

static void settle_host_keys(struct entry *entry, const struct job *job, const struct hosts *hosts)
{
    bool accepts = !show_fingerprints(entry, hosts) || job->yes || prompt_confirm("Trust them?");
    for (size_t i = 0; i < hosts->count; i++) {
        struct door *door = &entry->doors[i];
        if (is_new(door) && accepts)
            record_key(entry, door, hosts->items[i].label);
        else if (is_new(door))
            door->problem = str_copy("its host key was not accepted; check the fingerprint, and "
                                     "answer yes or give --yes");
    }
}

static void settle_password(struct entry *entry, const struct job *job, const struct hosts *hosts)
{
    struct strv labels = {0};
    for (size_t i = 0; i < hosts->count; i++)
        if (entry->doors[i].needs_password && !entry->doors[i].problem)
            strv_add(&labels, hosts->items[i].label);
    char *prompt = ranges_fold(&labels);
    str_replace(&prompt, str_format("Password on %.200s: ", prompt));
    entry->password_fd = labels.count ? prompt_obtain_password(prompt, &entry->env) : -1;
    if (entry->password_fd >= 0)
        doors_try_password(job, hosts, entry->doors, &entry->env);
    for (size_t i = 0; entry->password_fd < 0 && i < hosts->count; i++)
        if (entry->doors[i].needs_password && !entry->doors[i].problem)
            entry->doors[i].problem = str_copy(
                "it needs a password, and none was given; type it on a terminal, or pipe it in");
    free(prompt);
    strv_free(&labels);
}

void entry_gain(struct entry *entry, const struct job *job, const struct hosts *hosts)
{
    *entry = (struct entry){.doors = doors_knock(job, hosts)};
    strv_add_array(&entry->env, environ);
    settle_host_keys(entry, job, hosts);
    settle_password(entry, job, hosts);
}

void entry_free(struct entry *entry, size_t host_count)
{
    doors_free(entry->doors, host_count);
    strv_free(&entry->env);
    fd_close(&entry->password_fd);
}
