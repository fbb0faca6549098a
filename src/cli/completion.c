/* rankrun completion */
#include "base/text.h"
#include "cli/commands.h"
#include "cli/foreign/dialect.h"
#include "cli/help.h"
#include "job/options.h"

#include <stdlib.h>

static bool is_flag(const struct option *option)
{
    return !text_equal(option->group, GROUP_ROLES);
}

static void add_choices(struct buffer *out, const struct option *option)
{
    for (const char *at = option->value_name; *at; at++)
        buffer_add(out, *at == '|' ? " " : at, 1);
}

static void add_spellings(struct buffer *out, const char *names, bool also_with_underscores)
{
    buffer_printf(out, " %s", names);
    const char *name = strstr(names, "--");
    if (!also_with_underscores || !name || !strchr(name + 2, '-'))
        return;
    buffer_add_text(out, " --");
    for (const char *at = name + 2; *at; at++)
        buffer_add(out, *at == '-' ? "_" : at, 1);
}

/* Adds those that can be honoured, each after a space. */
static void add_foreign_flags(struct buffer *out, const struct dialect *dialect)
{
    buffer_add_text(out, " --explain");
    for (const struct launcher_flag *flag = dialect->flags->list; flag->names; flag++)
        if (!flag->refusal)
            add_spellings(out, flag->names, dialect == &dialect_torchrun);
}

/* For each other launcher: `opening`, its name, `middle`, its flags and `closing`. */
static void add_dialects(struct buffer *out, const char *opening, const char *middle,
                         const char *closing)
{
    for (const struct command *command = commands; command->name; command++) {
        const struct dialect *dialect = dialect_find(command->name);
        if (!dialect)
            continue;
        buffer_printf(out, "%s%s%s", opening, command->name, middle);
        add_foreign_flags(out, dialect);
        buffer_add_text(out, closing);
    }
}

static void add_bash(struct buffer *out)
{
    buffer_add_text(out, "_rankrun() {\n    local word=${COMP_WORDS[COMP_CWORD]} choices=\n"
                         "    case ${COMP_WORDS[1]}:${COMP_WORDS[COMP_CWORD-1]},$word in\n");
    add_dialects(out, "        ", ":*,-*) choices='", "' ;;\n");
    for (const struct option *option = options; option->name; option++) {
        if (option->kind != OPTION_CHOICE)
            continue;
        buffer_printf(out, "        *:--%s,*) choices='", option->name);
        add_choices(out, option);
        buffer_add_text(out, "' ;;\n");
    }
    buffer_add_text(out, "        *,-*) choices='");
    for (const struct option *option = options; option->name; option++)
        if (is_flag(option))
            buffer_printf(out, " --%s", option->name);
    buffer_add_text(out, "' ;;\n        *) ((COMP_CWORD > 1)) || choices='");
    for (const struct command *command = commands; command->name; command++)
        if (command->summary)
            buffer_printf(out, " %s", command->name);
    buffer_add_text(out, "' ;;\n    esac\n"
                         "    mapfile -t COMPREPLY < <(compgen -W \"$choices\" -- \"$word\")\n}\n"
                         "complete -o default -F _rankrun rankrun\n");
}

/* The help's first sentence, less what zsh would read as its own. */
static char *summarise(const char *help)
{
    const char *end = strstr(help, ". ");
    char *summary = str_slice(help, end ? (size_t)(end - help) : strlen(help) - 1);
    for (char *at = summary; (at = strpbrk(at, "[]:'\\"));)
        *at = ' ';
    return summary;
}

static void add_zsh(struct buffer *out)
{
    buffer_add_text(out, "#compdef rankrun\n_rankrun() {\n  case $words[2]:$PREFIX in\n");
    add_dialects(out, "    ", ":-*) compadd --", "; return ;;\n");
    buffer_add_text(out, "  esac\n  _arguments -S");
    for (const struct option *option = options; option->name; option++) {
        if (!is_flag(option))
            continue;
        char *summary = summarise(option->help);
        buffer_printf(out, " \\\n    '*--%s[%s]", option->name, summary);
        free(summary);
        if (option->kind == OPTION_CHOICE) {
            buffer_add_text(out, ":value:(");
            add_choices(out, option);
            buffer_add_text(out, ")");
        } else if (option->kind != OPTION_FLAG) {
            buffer_add_text(out, ":value:_files");
        }
        buffer_add_text(out, "'");
    }
    buffer_add_text(out, " \\\n    '1:command:{_alternative \"commands:command:(");
    for (const struct command *command = commands; command->name; command++)
        if (command->summary)
            buffer_printf(out, " %s", command->name);
    buffer_add_text(out, ")\" \"files:file:_files\"}' '*:file:_files'\n}\n"
                         "if [[ $funcstack[1] == _rankrun ]]; then _rankrun \"$@\"; "
                         "else compdef _rankrun rankrun; fi\n");
}

static void add_fish(struct buffer *out)
{
    buffer_add_text(out, "function __rankrun_takes\n    set -l words (commandline -opc) ''\n    "
                         "contains -- $words[2] $argv\nend\n");
    add_dialects(
        out,
        "complete -c rankrun -n 'string match -q -- \"-*\" (commandline -ct); and __rankrun_takes ",
        "' -a '", "'\n");
    for (const struct command *command = commands; command->name; command++) {
        char *summary = command->summary ? summarise(command->summary) : NULL;
        if (summary)
            buffer_printf(out, "complete -c rankrun -n __fish_is_first_arg -a %s -d '%s'\n",
                          command->name, summary);
        free(summary);
    }
    buffer_add_text(out, "function __rankrun_is_foreign\n    __rankrun_takes");
    for (const struct command *command = commands; command->name; command++)
        if (dialect_find(command->name))
            buffer_printf(out, " %s", command->name);
    buffer_add_text(out, "\nend\n");
    for (const struct option *option = options; option->name; option++) {
        if (!is_flag(option))
            continue;
        char *summary = summarise(option->help);
        buffer_printf(out, "complete -c rankrun -n 'not __rankrun_is_foreign' -l %s -d '%s'",
                      option->name, summary);
        free(summary);
        if (option->kind == OPTION_CHOICE) {
            buffer_add_text(out, " -x -a '");
            add_choices(out, option);
            buffer_add_text(out, "'");
        }
        buffer_add_text(
            out, option->kind == OPTION_CHOICE || option->kind == OPTION_FLAG ? "\n" : " -r\n");
    }
}

int command_completion(const struct invocation *invocation)
{
    if (help_is_asked(invocation->words))
        return help_print(invocation->verb);
    static const struct {
        const char *name;
        void (*add)(struct buffer *out);
    } shells[] = {{"bash", add_bash}, {"zsh", add_zsh}, {"fish", add_fish}};
    struct buffer script = {0};
    for (size_t i = 0; i < COUNT_OF(shells); i++)
        if (text_equal(*invocation->words, shells[i].name))
            shells[i].add(&script);
    if (script.length)
        return command_print(&script);
    return command_refuse(
        &(struct error){.text = "name a shell: 'rankrun completion bash', zsh or fish"});
}
