#include "cli/foreign/translation.h"

#include "base/env.h"
#include "base/text.h"
#include "job/allocation.h"
#include "job/launchers/own_options.h"
#include "job/launchers/wrappers.h"
#include "store/run_dir.h"

#include <stdlib.h>

const char *translation_get(const struct translation *translation, const char *key)
{
    const char *value = env_text(&translation->settings, key);
    return *value ? value : NULL;
}

int translation_get_number(const struct translation *translation, const char *key, uint32_t least,
                           uint32_t *number)
{
    const char *value = env_get(&translation->settings, key);
    if (!value || text_to_number(value, least, INT32_MAX, number))
        return 0;
    return fail(translation->err, "--%s '%.80s': expected a whole number from %u", key, value,
                least);
}

void translation_add(struct translation *translation, const char *option, const char *value)
{
    if (value && *value == '-')
        strv_printf(&translation->words, "%s=%s", option, value);
    else if (value)
        strv_add_each(&translation->words, option, value);
}

static bool has_own(const struct translation *translation, const char *const *names)
{
    for (size_t i = 0; i < translation->own.count; i++)
        if (env_name_matches(translation->own.items[i], names))
            return true;
    return false;
}

void translation_add_default(struct translation *translation, const char *option, const char *value)
{
    static const char *const settled_by[][6] = {
        {"--accelerator", "--devices", "--devices-per-rank", "--isolate-devices", "--site"},
        {"--bind", "--cpus-per-rank", "--site"},
        {"OMP_NUM_THREADS", "--threads", "--cpus-per-rank", "--setup", "--site"}};
    for (size_t i = 0; i < COUNT_OF(settled_by); i++)
        if ((text_equal(option, settled_by[i][0]) ||
             (value && text_starts_with(value, settled_by[i][0]))) &&
            has_own(translation, settled_by[i]))
            return;
    strv_printf(&translation->defaults, "%s%s%s", option, value ? "=" : "", value ? value : "");
}

bool translation_chooses_nodes(const struct translation *translation)
{
    return has_own(translation, (const char *const[]){"-N", "-H", "--hostfile", NULL});
}

bool translation_names_hosts(const struct translation *translation)
{
    return has_own(translation, (const char *const[]){"-H", "--hostfile", NULL});
}

bool translation_is_allocated(const struct translation *translation)
{
    return allocation_scheduler(translation->env) != SCHEDULER_NONE;
}

void translation_add_nodes(struct translation *translation, uint32_t fewest, uint32_t most)
{
    if (env_get(&translation->own, "-N") || (most == 1 && translation_chooses_nodes(translation)))
        return;
    if (fewest)
        strv_printf(&translation->words, "--nodes=%u:%u", fewest, most);
    else
        strv_printf(&translation->words, "--nodes=%u", most);
}

static int try_option(const char *word, const char *value, struct error *err)
{
    const struct option *option = own_option_find(word, &(size_t){0});
    if (!option)
        return fail(err, "rankrun has no option %s", word);
    struct job job;
    job_init(&job, VERB_RUN, "");
    int result = option->is_of_command ? 0 : option_apply(option, &job, value, err);
    job_free(&job);
    return result;
}

void translation_derive(struct translation *translation, const char *key, const char *option,
                        const char *value)
{
    struct error problem;
    if (value && try_option(option, value, &problem) < 0) {
        error_set(translation->err, "--%s '%.80s': %s", key, value, problem.text);
        translation->has_bad_value = true;
    }
    translation_add(translation, option, value);
}

void translation_pass(struct translation *translation, const char *key, const char *option)
{
    translation_derive(translation, key, option, translation_get(translation, key));
}

int translation_pass_words(struct translation *translation, const char *key)
{
    const char *line = env_text(&translation->settings, key);
    struct strv words = {0};
    if (strpbrk(line, "'\"\\$`"))
        return fail(translation->err,
                    "--%s holds quotes or expansions, and no shell will read it; "
                    "write plain words, or use rankrun's --engine-arg",
                    key);
    strv_add_words(&words, line);
    for (size_t i = 0; i < words.count; i++)
        strv_printf(&translation->words, "--engine-arg=%s", words.items[i]);
    strv_free(&words);
    return 0;
}

void translation_pass_log_directory(struct translation *translation, const char *key)
{
    const char *directory = translation_get(translation, key);
    if (!directory)
        return;
    translation->names_run_directory = true;
    char *name = run_id_create();
    strv_printf(&translation->words, "--run-dir=%s/%s", directory, name);
    free(name);
}

int translation_add_program(struct translation *translation, bool is_module, bool is_python)
{
    const struct strv *operands = &translation->operands;
    if (operands->count == 0)
        return fail(translation->err, "no program to run; name one after the options");
    if (is_module && !is_python)
        return fail(translation->err, "a module needs Python; drop one of the two options");
    struct strv *program = &translation->program;
    bool looks_python = text_ends_with(operands->items[0], ".py");
    if (is_python && (translation->python || !(is_module || looks_python)))
        strv_add_each(program, "--", translation->python ? translation->python : "python3", "-u");
    if (is_module || program->count == 0)
        strv_add(program, is_module ? "-m" : "--");
    if (!is_python && looks_python) /* its own #! line is to count */
        strv_add_each(program, "sh", "-c", "exec \"$0\" \"$@\"");
    strv_add_all(program, operands);
    return 0;
}

int translation_add_ranked_program(struct translation *translation, const char *flag,
                                   bool is_module, bool is_python)
{
    const struct strv *operands = &translation->operands;
    /* The option cannot find the script behind an unknown interpreter, or behind the shell that
     * obeys a script's own #! line. */
    bool needs_shell = operands->count &&
                       (is_python ? translation->python && !wrappers_is_python(translation->python)
                                  : !is_module && text_ends_with(operands->items[0], ".py"));
    if (!needs_shell) {
        strv_add_owned(&translation->words, job_spell_local_rank_option(flag));
        return translation_add_program(translation, is_module, is_python);
    }
    struct buffer line = {0};
    buffer_add_text(&line, "exec ");
    if (is_python) {
        text_add_quoted(&line, translation->python);
        buffer_add_text(&line, is_module ? " -u -m " : " -u ");
    }
    buffer_printf(&line, "\"$0\" %s=$LOCAL_RANK \"$@\"", flag);
    strv_add_each(&translation->program, "--", "sh", "-c");
    strv_add_owned(&translation->program, buffer_take(&line));
    strv_add_all(&translation->program, operands);
    return 0;
}

void translation_free(struct translation *translation)
{
    strv_free(&translation->settings);
    strv_free(&translation->operands);
    strv_free(&translation->words);
    strv_free(&translation->own);
    strv_free(&translation->defaults);
    strv_free(&translation->program);
}
