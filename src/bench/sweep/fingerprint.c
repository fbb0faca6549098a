#include "bench/sweep/fingerprint.h"

#include "base/digest.h"
#include "base/env.h"
#include "base/file.h"
#include "base/text.h"
#include "job/recipe/view.h"
#include "job/variables.h"

#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

enum { DIGESTED_BYTES = 1 << 20 };

static bool could_change_speed(const struct option *option)
{
    static const char *const groups[] = {"Output", "Supervision", "Files", "For *", NULL};
    static const char *const names[] = {"time",       "account", "exclude",     "ssh-*",
                                        "agent-path", "link-*",  "master-port", NULL};
    return !env_name_matches(option->group, groups) && !env_name_matches(option->name, names);
}

/* A token that was renewed is no change. */
static void add_text(json_t *parts, const char *name, const char *text)
{
    struct buffer both = {0};
    const char *before = json_string_value(json_object_get(parts, name));
    buffer_printf(&both, "%s%s", before ? before : "", text);
    text_mask_secrets(&both);
    json_object_set_new(parts, name,
                        json_sprintf("%016" PRIx64, digest_bytes(both.data, both.length)));
    buffer_free(&both);
}

static void add_program(json_t *parts, const struct job *job, const char *word)
{
    char *path = path_join(job->chdir ? job->chdir : ".", word);
    char *digest = path_is_file(path) ? digest_file(path, DIGESTED_BYTES) : NULL;
    if (digest)
        add_text(parts, "the program's file", digest);
    free(digest);
    free(path);
}

static void add_job(json_t *parts, const struct job *job)
{
    for (const struct job_source *source = job->sources; source < job->sources + job->source_count;
         source++) {
        const struct option *option = recipe_find_option(source->name);
        if (!option || could_change_speed(option))
            add_text(parts, source->name, source->value);
    }
    struct strv words = {0};
    arguments_add_masked(&words, &job->command);
    for (size_t i = 0; i < words.count; i++) {
        add_text(parts, "command", words.items[i]);
        if (i == 0 || text_ends_with(words.items[i], ".py") ||
            text_ends_with(words.items[i], ".sh"))
            add_program(parts, job, words.items[i]);
    }
    strv_free(&words);
    /* What the sources leave unsaid, so as to keep it secret. */
    for (size_t i = 0; i < job->env.count; i++)
        add_text(parts, "env", job->env.items[i]);
    for (size_t i = 0; i < job->setup.count; i++)
        add_text(parts, "setup", job->setup.items[i]);
}

json_t *fingerprint_job(const struct job *job)
{
    json_t *parts = json_object();
    add_job(parts, job);
    for (size_t i = 0; i < job->role_count; i++)
        add_job(parts, &job->roles[i]);
    return parts;
}

static void list_unmatched(json_t *object, const json_t *other, struct strv *names)
{
    for (void *at = json_object_iter(object); at; at = json_object_iter_next(object, at)) {
        const char *name = json_object_iter_key(at);
        if (!json_equal(json_object_iter_value(at), json_object_get(other, name)) &&
            !strv_contains(names, name))
            strv_add(names, name);
    }
}

char *fingerprint_difference(json_t *a, json_t *b)
{
    struct strv names = {0};
    list_unmatched(a, b, &names);
    list_unmatched(b, a, &names);
    char *list = names.count ? strv_join(&names, ", ") : NULL;
    strv_free(&names);
    return list;
}

char *fingerprint_command(const struct job *sweep)
{
    static const char *const choosers[] = {"vary", "case", NULL};
    const struct recipe *recipe = sweep->view->recipe;
    char *here = get_current_dir_name();
    char *operands = text_command_line(&sweep->command);
    struct buffer text = {0};
    buffer_printf(&text, "%s\n%s\n%s\n", here ? here : "", sweep->file ? sweep->file : "",
                  operands);
    for (const struct setting *own = recipe->settings; own < recipe->settings + recipe->count;
         own++)
        if (own->layer == LAYER_FLAGS &&
            (!own->option || could_change_speed(own->option) ||
             env_name_matches(own->option->name, choosers) || text_equal(own->name, "site")))
            buffer_printf(&text, "%s=%s\n", own->name, own->text);
    text_mask_secrets(&text);
    char *digest = str_format("%08" PRIx32, (uint32_t)digest_bytes(text.data, text.length));
    buffer_free(&text);
    free(operands);
    free(here);
    return digest;
}
