/* rankrun torchrun, accelerate, deepspeed, horovodrun and mpirun */
#include "cli/foreign.h"

#include "base/env.h"
#include "base/text.h"
#include "cli/arguments.h"
#include "cli/foreign/translation.h"
#include "cli/help.h"
#include "job/launchers/inner.h"
#include "job/launchers/installation.h"
#include "job/launchers/own_options.h"
#include "job/secrets.h"
#include "output/notes.h"

#include <stdlib.h>
#include <unistd.h>

/* `flags` may be NULL. */
static void add_honoured_flags(struct buffer *page, const struct launcher_flag *flags)
{
    for (const struct launcher_flag *flag = flags; flag && flag->names; flag++) {
        const char *value = flag->takes_pair ? " NAME VALUE" : " VALUE";
        if (!flag->refusal)
            buffer_printf(page, "  %s%s\n", flag->names, flag->fixed ? "" : value);
    }
}

static int print_help(const struct foreign_line *line)
{
    const struct dialect *dialect = line->dialect;
    const struct command *command = line->path ? command_find(line->path) : NULL;
    struct buffer page = {0};
    help_add_introduction(&page, command ? command : command_find(dialect->name));
    buffer_add_text(&page, "\nFlags:\n");
    add_honoured_flags(&page, dialect->flags->list);
    add_honoured_flags(&page, dialect->flags->extra);
    buffer_add_text(&page, "\nRefused:\n");
    for (const struct launcher_flag *flag = dialect->flags->list; flag->names; flag++)
        if (flag->refusal)
            buffer_printf(&page, "  %s\n      %s\n", flag->names, flag->refusal);
    return command_print(&page);
}

/* Overwrites the secrets in `words`. The arguments are to be freed in any case. */
static int read_arguments(char **words, const char *verb_name, struct arguments *arguments,
                          struct error *err)
{
    unsigned verb = VERB_RUN;
    choice_find(VERB_WORDS, verb_name, &verb);
    job_init(&arguments->job, verb, "");
    command_flags_init(&arguments->flags);
    return arguments_parse(words, arguments, err);
}

static int read_copy(char *const *words, const char *verb_name, struct arguments *arguments,
                     struct error *err)
{
    struct strv copy = {0};
    strv_add_array(&copy, words);
    int result = read_arguments(copy.items, verb_name, arguments, err);
    strv_free(&copy);
    return result;
}

static void free_arguments(struct arguments *arguments)
{
    job_free(&arguments->job);
    command_flags_free(&arguments->flags);
    job_config_free(&arguments->config);
}

/* --explain must not print a line that rankrun would refuse. */
static int check_words(const struct strv *words, const char *verb, struct error *err)
{
    struct arguments arguments = {0};
    int result =
        read_copy(words->items, verb, &arguments, err) < 0 ? -1 : job_finish(&arguments.job, err);
    free_arguments(&arguments);
    return result;
}

/* A secret variable may come from a file such as .deepspeed_env, and must not be printed. Returns
 * whether any variable was secret. */
static bool leave_out_secrets(struct strv *words)
{
    bool has_secret = false;
    for (char **word = words->items; word && word[0] && word[1]; word++) {
        bool is_export = text_equal(*word, "--setup") && text_starts_with(word[1], "export ");
        const char *entry = word[1] + (is_export ? strlen("export ") : 0);
        if (!(is_export || text_equal(*word, "-e")) || !secrets_found_in_entry(entry))
            continue;
        str_replace(&word[1], str_slice(entry, env_name_length(entry)));
        str_replace(&word[0], str_copy("-e"));
        has_secret = true;
    }
    return has_secret;
}

/* The user will run the printed line, so a plain word, as in --sort-key length, is not masked.
 * Returns whether any operand was secret. */
static bool mask_operands(struct translation *translation)
{
    struct strv secrets = {0};
    bool has_secret = false;
    secrets_collect_arguments(&secrets, &translation->operands);
    for (char **word = translation->program.items; *word; word++) {
        size_t length = strlen(*word);
        secrets_mask_values(word, &secrets);
        has_secret = has_secret || strlen(*word) != length;
    }
    strv_free(&secrets);
    return has_secret;
}

static int explain(struct translation *translation, const char *verb)
{
    struct buffer page = {0};
    struct buffer defaults = {0};
    struct strv settings = {0};
    bool has_secret = leave_out_secrets(&translation->words);
    own_options_read(&translation->words, 0, &settings);
    strv_add_all(&settings, &translation->own);
    buffer_printf(&page, "rankrun %s", verb);
    if (retype_options(&page, &settings) || has_secret)
        note_print(LEVEL_NEWS,
                   "secret values are left out; export each variable that -e only names");
    if (translation->names_run_directory)
        note_print(LEVEL_NEWS, "a --run-dir serves one run, so change it for each");
    if (mask_operands(translation))
        note_print(LEVEL_NEWS, "secret arguments are left out; fill in each " MASKED_VALUE);
    buffer_add_text(&defaults,
                    "the line below has rankrun's defaults; for the other launcher's, add:");
    retype_options(&defaults, &translation->defaults);
    if (translation->defaults.count)
        note_print(LEVEL_NEWS, buffer_text(&defaults));
    if (text_equal(translation->program.items[0], "--") && *translation->program.items[1] != '-')
        strv_remove(&translation->program, 0);
    char *line = text_command_line(&translation->program);
    buffer_printf(&page, " %s\n", line);
    free(line);
    strv_free(&settings);
    buffer_free(&defaults);
    return command_print(&page);
}

struct request {
    struct invocation invocation; /* of run, plan or submit */
    int (*command)(const struct invocation *invocation);
    struct foreign_line line;
    struct strv own_words;
    bool chooses_hosts;
    bool is_explained; /* --explain stands before the launcher's name */
};

/* The Python that the launcher would use; NULL if rankrun would choose the same one. The caller
 * frees the name. */
static char *name_python(const struct foreign_line *line, const struct translation *translation)
{
    /* These options bring files that this machine does not show. */
    bool is_elsewhere =
        env_get(&translation->own, "--container") || env_get(&translation->own, "--setup");
    char *python = line->path ? installation_name_python(line->path, is_elsewhere)
                              : str_copy_or_null(line->python);
    char *named = text_equal(python, "python") && !is_elsewhere
                      ? env_find_program(translation->env, python)
                      : NULL;
    char *usual = env_find_program(translation->env, "python3");
    if (text_equal(python, "python3") || (named && usual && text_starts_with(usual, named)))
        str_replace(&python, NULL);
    free(named);
    free(usual);
    return python;
}

/* Of two options of one name the later counts, so rankrun's own come last. */
static int obey(const struct request *request, struct translation *translation)
{
    const struct dialect *dialect = request->line.dialect;
    struct invocation invocation = request->invocation;
    if (dialect_read(dialect, request->line.words, translation) < 0)
        return command_refuse(translation->err);
    if (translation_get(translation, "help"))
        return print_help(&request->line);
    if (dialect->translate(translation) < 0 || translation->has_bad_value)
        return command_refuse(translation->err);
    if (dialect == &dialect_mpirun)
        installation_add_mpi_path(request->line.path, &translation->words);
    struct strv words = {0};
    strv_add_all(&words, &translation->defaults);
    strv_add_all(&words, &translation->words);
    strv_add_all(&words, &request->own_words);
    strv_add_all(&words, &translation->program);
    /* submit blanks out its words so that ps shows no secret. It gets only a copy of these. */
    for (char **word = invocation.words; invocation.is_queued && *word; word++)
        memset(*word, '*', strlen(*word));
    invocation.words = words.items;
    int status = 0;
    if (!request->is_explained && !translation_get(translation, "explain"))
        status = request->command(&invocation);
    else if (check_words(&words, invocation.verb, translation->err) < 0)
        status = command_refuse(translation->err);
    else
        status = explain(translation, invocation.verb);
    strv_free(&words);
    return status;
}

static int translate_and_obey(const struct request *request)
{
    struct strv env = {0};
    struct error err = {0};
    strv_add_array(&env, environ);
    struct translation translation = {
        .env = &env, .chooses_hosts = request->chooses_hosts, .err = &err};
    own_options_read(&request->own_words, 0, &translation.own);
    char *python = name_python(&request->line, &translation);
    translation.python = python;
    int status = obey(request, &translation);
    translation_free(&translation);
    free(python);
    strv_free(&env);
    return status;
}

int command_foreign(const struct invocation *invocation)
{
    struct request request = {.invocation = {.verb = "run"},
                              .command = command_named_run,
                              .line = {.dialect = dialect_find(invocation->verb),
                                       .path = invocation->verb,
                                       .words = invocation->words}};
    const char *subcommand = request.line.dialect->subcommand;
    const char *first = *invocation->words;
    if (subcommand && text_equal(first, subcommand)) {
        request.line.words++;
    } else if (subcommand && !text_ends_with(invocation->verb, subcommand) &&
               !text_equal(first, "--help") && !text_equal(first, "-h")) {
        struct error err;
        error_set(&err, "rankrun takes only '%s %s'; run its other commands without rankrun",
                  invocation->verb, subcommand);
        return command_refuse(&err);
    }
    return translate_and_obey(&request);
}

/* With a job file or with rankrun's own number of ranks, the launcher is each rank's program, and
 * is not translated. Nor is a launcher that inner_launcher_check accepts after rankrun's options.
 * Also sets request->chooses_hosts. */
static bool is_for_translation(struct request *request)
{
    struct arguments arguments = {0};
    const struct job *job = &arguments.job;
    struct error err;
    bool is_meant =
        read_copy(request->invocation.words, request->invocation.verb, &arguments, &err) == 0 &&
        !job->file && !job->ranks && !job->ranks_per_node && !job->ranks_per_socket &&
        !arguments.flags.help &&
        (request->own_words.count == 0 || inner_launcher_check(job, NULL, false, &err) < 0);
    request->chooses_hosts =
        request->invocation.is_queued || job_names_hosts(job) || job->nodes || job->site ||
        job->time ||
        (job->engine != ENGINE_AUTO && job->engine != ENGINE_LOCAL && !job_is_joined(job));
    /* Only a finished job has its options for Slurm in one place. */
    if (is_meant && job_finish(&arguments.job, &err) == 0 && job_describes_allocation(job))
        request->chooses_hosts = true;
    free_arguments(&arguments);
    return is_meant;
}

/* The command will read only a copy of the words, so ps would go on showing the secrets. */
static void blank_out_own_secrets(const struct invocation *invocation)
{
    struct arguments arguments = {0};
    read_arguments(invocation->words, invocation->verb, &arguments, &(struct error){0});
    free_arguments(&arguments);
}

/* Of the words before a launcher's name, --explain alone is no option of a job. The result points
 * to the same texts, and the caller frees only the array. */
static char **leave_out_explain(char *const *typed, bool *is_explained)
{
    struct strv words = {0};
    struct strv settings = {0};
    strv_add_array(&words, typed);
    char **kept = mem_array(words.count + 1, sizeof *kept);
    size_t count = 0;
    size_t next_option = 0;
    for (size_t at = 0; at < words.count; at++) {
        bool is_explain = at == next_option && text_equal(typed[at], "--explain");
        if (at == next_option)
            next_option = is_explain ? at + 1 : own_option_read(&words, at, &settings);
        if (!is_explain)
            kept[count++] = typed[at];
        *is_explained = *is_explained || is_explain;
    }
    strv_free(&settings);
    strv_free(&words);
    return kept;
}

int foreign_run_command(const struct invocation *invocation,
                        int (*command)(const struct invocation *invocation))
{
    struct strv words = {0};
    struct strv settings = {0};
    struct request request = {.invocation = *invocation, .command = command};
    request.invocation.words = leave_out_explain(invocation->words, &request.is_explained);
    strv_add_array(&words, request.invocation.words);
    size_t count = own_options_read(&words, 0, &settings);
    char **rest = request.invocation.words + count;
    request.line = dialect_find_line(rest + text_equal(*rest, "--"));
    request.own_words = (struct strv){words.items, count};
    bool is_translated = request.line.dialect && is_for_translation(&request);
    if (is_translated)
        blank_out_own_secrets(&request.invocation);
    int status = is_translated ? translate_and_obey(&request) : command(invocation);
    free((void *)request.invocation.words);
    strv_free(&settings);
    strv_free(&words);
    return status;
}
