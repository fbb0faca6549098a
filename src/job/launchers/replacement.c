#include "job/launchers/replacement.h"

#include "base/address.h"
#include "base/env.h"
#include "base/file.h"
#include "base/text.h"
#include "job/launchers/installation.h"
#include "job/launchers/line.h"
#include "job/launchers/retype.h"
#include "job/launchers/shell_words.h"
#include "job/secrets.h"

#include <ctype.h>
#include <stdlib.h>
#include <unistd.h>

struct rewriting {
    struct replacement *replacement;
    const struct job *job;
    bool has_hosts;
};

static bool expands(const struct launcher_line *line, const char *key)
{
    return strchr(env_text(&line->settings, key), '$') != NULL;
}

/* Launchers that run once on each host and know of each other do make one world. Whether their
 * flags are right shows only when they run. */
static bool is_deliberate(const struct launcher_line *line, const struct job *job)
{
    const char *address = env_text(&line->settings, KEY_ADDRESS);
    unsigned long nodes = launcher_line_nodes(line);
    if (!line->kind->flags)
        return text_equal(env_get(&line->settings, "--engine"), "local") ||
               text_equal(env_get(&line->settings, "--engine"), "join");
    if (!line->kind->joins_peers || expands(line, KEY_NODE_RANK))
        return line->kind->joins_peers;
    return text_equal(env_get(&line->settings, KEY_BACKEND), "c10d") && *address &&
           !text_starts_with(address, "localhost") && !text_starts_with(address, "127.") &&
           (expands(line, KEY_NODES) ||
            (nodes > 1 && (job->ranks_per_node == 1 || job->ranks == nodes)));
}

static bool is_size(const char *entry)
{
    return text_lists_word(KEY_RANKS " " KEY_RANKS_PER_NODE, entry, env_name_length(entry));
}

/* --devices can replace an --include only if that names this machine alone. */
static void add_included(struct replacement *replacement, const char *value)
{
    const char *devices = strchr(value, ':');
    if (text_starts_with(value, "localhost:") && !devices[strspn(devices, ":,0123456789")])
        strv_printf(&replacement->options, "--devices=%s", devices + 1);
    else
        strv_add(&replacement->left_out, "--include");
}

static void add_setting(const struct rewriting *rewriting, const char *entry)
{
    struct replacement *replacement = rewriting->replacement;
    size_t length = env_name_length(entry);
    const char *value = entry + length + (entry[length] == '=');
    bool names_hosts = text_lists_word("-H --hostfile", entry, length);
    if (text_starts_with(entry, KEY_UNKNOWN "="))
        strv_add(&replacement->left_out, value);
    else if (text_starts_with(entry, KEY_INCLUDE "="))
        add_included(replacement, value);
    else if (text_starts_with(entry, KEY_MCA "="))
        strv_printf(&replacement->options, "-e=OMPI_MCA_%s", value);
    else if (text_starts_with(entry, KEY_PMI "=") && !text_equal(value, "none"))
        strv_add(&replacement->options, "--mpi");
    else if (isupper((unsigned char)*entry))
        strv_printf(&replacement->options, "-e=%s", entry);
    else if (*entry == '-' && strchr(value, '$')) /* a rank's shell would have expanded it */
        strv_add_owned(&replacement->left_out, secrets_mask_entry(value));
    else if (*entry == '-' && !(is_size(entry) && !isdigit((unsigned char)*value)) &&
             !(text_starts_with(entry, "-e=") && !strchr(value, '=')) && /* it is inherited */
             !(names_hosts && job_names_hosts(rewriting->job)))
        strv_add(&replacement->options, entry);
}

/* The user starts this line on each host, so the replacement runs on each host too. */
static void add_joining(const struct launcher_line *line, struct strv *options)
{
    char *endpoint = str_copy(env_text(&line->settings, KEY_ADDRESS));
    const char *port = env_get(&line->settings, KEY_PORT);
    unsigned long ranks = strtoul(env_text(options, KEY_RANKS), NULL, 10);
    strv_add(options, "--engine=join");
    strv_printf(options, "--link-addr=%s", address_split_endpoint(endpoint, &port));
    if (port)
        strv_printf(options, "--link-port=%s", port);
    if (env_get(&line->settings, KEY_NODE_RANK))
        strv_printf(options, "--node-rank=%s", env_get(&line->settings, KEY_NODE_RANK));
    if (ranks)
        strv_printf(options, KEY_RANKS_PER_NODE "=%lu", ranks / launcher_line_nodes(line));
    env_unset(options, KEY_RANKS);
    free(endpoint);
}

static void add_nodes(const struct rewriting *rewriting, const struct launcher_line *line)
{
    const struct job *job = rewriting->job;
    struct strv *options = &rewriting->replacement->options;
    bool is_smaller_step = !line->kind->joins_peers && env_get(&line->settings, KEY_NODES);
    if ((launcher_line_nodes(line) == 1 && !is_smaller_step) || expands(line, KEY_NODES) ||
        job->nodes || job_names_hosts(job) || env_get(options, "-N"))
        return;
    strv_printf(options, "-N=%lu", launcher_line_nodes(line));
    if (!rewriting->has_hosts && !env_get(options, "--hostfile") && job->verb == VERB_RUN &&
        env_get(&line->settings, KEY_ADDRESS) && !expands(line, KEY_ADDRESS))
        add_joining(line, options);
}

static void add_options(const struct rewriting *rewriting, const struct launcher_line *line)
{
    struct strv *options = &rewriting->replacement->options;
    if (line->kind->runs_python) { /* as in "srun -n 2 torchrun", which counts launchers */
        env_unset(options, KEY_RANKS);
        env_unset(options, KEY_RANKS_PER_NODE);
    }
    for (size_t i = 0; i < line->settings.count; i++)
        add_setting(rewriting, line->settings.items[i]);
    add_nodes(rewriting, line);
    if (line->kind->option)
        strv_add(options, line->kind->option);
    if (text_equal(line->kind->option, "--mpi"))
        installation_add_mpi_path(line->target.name, options);
}

static bool passes_local_rank(const struct launcher_line *line)
{
    return line->kind->local_rank_flag && !strv_contains(&line->settings, KEY_NO_LOCAL_RANK);
}

static bool has_accelerate_config(void)
{
    struct strv env = {0};
    strv_add_array(&env, environ);
    char *path = installation_name_accelerate_config(&env);
    bool has = path_is_file(path);
    free(path);
    strv_free(&env);
    return has;
}

static bool is_accelerate(const struct launcher_line *line)
{
    return text_equal(line->kind->option, "--framework=accelerate");
}

/* Accelerate's other flags and its file set up DeepSpeed, FSDP and the like inside the program.
 * Fabric's launcher always tells the program how many devices to use. */
static bool must_stay(const struct launcher_line *line)
{
    return line->kind->peer_flags &&
           (!is_accelerate(line) || env_get(&line->settings, KEY_UNKNOWN) ||
            has_accelerate_config());
}

/* The Python that the launcher would have used. */
static char *name_python(const struct strv *words, struct command_target target)
{
    if (target.at > target.start && *words->items[target.start] != '-')
        return str_copy(words->items[target.start]);
    /* In shell text the directory may be a variable, which the offered line would quote. */
    char *python = strpbrk(target.name, "$~") ? NULL : installation_name_python(target.name, false);
    return python ? python : str_copy("python3");
}

/* `is_first` if no wrapper or shell precedes the program. rankrun then supplies a Python itself. */
static void add_interpreter(const struct strv *words, const struct launcher_line *line,
                            bool is_first, struct strv *command)
{
    const char *program = words->items[line->program];
    bool is_module = strv_contains(&line->settings, KEY_MODULE);
    bool looks_python = text_ends_with(program, ".py") || text_equal(program, "-m");
    bool is_python = line->kind->runs_python ? !strv_contains(&line->settings, KEY_NO_PYTHON)
                                             : !line->kind->flags && looks_python;
    char *python = name_python(words, line->target);
    if (is_python && !(is_first && (is_module || looks_python) && text_equal(python, "python3")))
        strv_add_each(command, python, "-u");
    if (is_module)
        strv_add(command, "-m");
    free(python);
}

static void rewrite_words(struct strv *words, const struct launcher_line *line)
{
    struct strv command = {0};
    for (size_t i = 0; i < line->target.start; i++)
        strv_add(&command, words->items[i]);
    add_interpreter(words, line, command.count == 0, &command);
    strv_add_array(&command, words->items + line->program);
    strv_free(words);
    *words = command;
}

static char *rewrite_text(const char *text, size_t end, const struct shell_command *command,
                          const struct launcher_line *line)
{
    const uint32_t *starts = command->starts.items;
    size_t program = starts[line->program];
    if (must_stay(line))
        return str_format("%.*s%s %s", (int)program, text, line->kind->peer_flags, text + program);
    struct strv interpreter = {0};
    struct buffer out = {0};
    add_interpreter(&command->words, line, false, &interpreter);
    buffer_add(&out, text, starts[line->target.start]);
    for (size_t i = 0; i < interpreter.count; i++) {
        text_add_quoted(&out, interpreter.items[i]);
        buffer_add_text(&out, " ");
    }
    size_t arguments = line->program + 1 < command->words.count ? starts[line->program + 1] : end;
    buffer_add(&out, text + program, arguments - program);
    if (passes_local_rank(line))
        buffer_printf(&out, "%s%s=$LOCAL_RANK ", text[arguments - 1] == ' ' ? "" : " ",
                      line->kind->local_rank_flag);
    buffer_add_text(&out, text + arguments);
    strv_free(&interpreter);
    return buffer_take(&out);
}

static void note_launcher(const struct rewriting *rewriting, const struct launcher_line *line)
{
    struct replacement *replacement = rewriting->replacement;
    if (!replacement->launcher)
        replacement->launcher = str_copy(line->name);
    if (!must_stay(line)) {
        add_options(rewriting, line);
        return;
    }
    replacement->keeps_launcher = true;
    replacement->counts_all_hosts = is_accelerate(line);
    env_unset(&replacement->options, KEY_RANKS);
    add_nodes(rewriting, line);
    env_set(&replacement->options, KEY_RANKS_PER_NODE, "1");
    strv_add_each(&replacement->options, "--accelerator=none", "--unset=OMP_NUM_THREADS");
}

static bool runs_python_too(const char *text)
{
    struct shell_command command;
    bool runs = false;
    for (size_t end = 0; !runs && shell_read_command(text, &end, &command);) {
        struct launcher_line line;
        struct command_target target = wrappers_find_target(&command.words);
        if (launcher_line_read(&command.words, &line))
            launcher_line_free(&line);
        else
            runs = target.kind == TARGET_PYTHON_FILE;
        shell_command_free(&command);
    }
    return runs;
}

/* Whether each rank surely runs the launcher as its main work. Shell text that reads the rank's
 * number may run the launcher on one rank alone. In text that also runs a Python script, that
 * script may be the main work. The agent judges such text once it runs. */
static bool is_main_work_of_each_rank(const char *text)
{
    static const char *const identity[] = {"$RANK",  "${RANK",       "_RANK",        "${rank",
                                           "_rank}", "SLURM_PROCID", "SLURM_NODEID", NULL};
    return !text_holds_any(text, identity) && !runs_python_too(text);
}

static bool replace_in_text(const struct rewriting *rewriting, char **text)
{
    struct shell_command command;
    bool was_replaced = false;
    for (size_t end = 0; !was_replaced && shell_read_command(*text, &end, &command);) {
        struct launcher_line line;
        if (launcher_line_read(&command.words, &line)) {
            was_replaced = !is_deliberate(&line, rewriting->job) &&
                           (rewriting->replacement->launcher || is_main_work_of_each_rank(*text));
            if (was_replaced) {
                note_launcher(rewriting, &line);
                str_replace(text, rewrite_text(*text, end, &command, &line));
            }
            launcher_line_free(&line);
        }
        shell_command_free(&command);
    }
    return was_replaced;
}

/* Only a shell can put a rank's variables into its arguments. */
static void turn_into_text(struct strv *words)
{
    char *line = text_command_line(words);
    str_replace(&line, str_format("exec %s%s", *line == '-' ? "python3 " : "", line));
    strv_free(words);
    strv_add_each(words, "sh", "-c");
    strv_add_owned(words, line);
}

/* Returns whether it changed the command, in which there may be another launcher. */
static bool replace_first(const struct rewriting *rewriting)
{
    struct replacement *replacement = rewriting->replacement;
    struct strv *words = &replacement->command;
    struct command_target target = wrappers_find_target(words);
    struct launcher_line line;
    if (target.kind == TARGET_SHELL_TEXT)
        return replace_in_text(rewriting, &words->items[target.at]);
    if (!launcher_line_read(words, &line))
        return false;
    bool is_replaced = !is_deliberate(&line, rewriting->job);
    if (is_replaced && must_stay(&line)) {
        if (!replacement->launcher)
            replacement->launcher = str_copy(line.name);
        turn_into_text(words);
    } else if (is_replaced) {
        note_launcher(rewriting, &line);
        if (passes_local_rank(&line))
            strv_add_owned(&replacement->options,
                           job_spell_local_rank_option(line.kind->local_rank_flag));
        rewrite_words(words, &line);
    }
    launcher_line_free(&line);
    return is_replaced;
}

void replacement_make(struct replacement *replacement, const struct job *job, bool has_hosts)
{
    enum { MOST_LAUNCHERS = 16 };
    *replacement = (struct replacement){0};
    retype_add_command(job, &replacement->command);
    const struct rewriting rewriting = {replacement, job, has_hosts};
    for (size_t count = 0; count < MOST_LAUNCHERS && replace_first(&rewriting);)
        count++;
}

void replacement_free(struct replacement *replacement)
{
    strv_free(&replacement->command);
    strv_free(&replacement->options);
    strv_free(&replacement->left_out);
    free(replacement->launcher);
}
