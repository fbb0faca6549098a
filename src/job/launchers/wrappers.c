#include "job/launchers/wrappers.h"

#include "base/env.h"
#include "base/file.h"
#include "base/text.h"

#include <ctype.h>

/* A program that runs the rest of its line. A flag that is missing here has its value taken for the
 * program, and so hides the real one. */
static const struct wrapper {
    const char *names;
    const char *verb;         /* or NULL */
    const char *valued_flags; /* those whose value may be the next word */
    size_t operands;          /* before the program */
} wrappers[] = {
    {"env", NULL, "-u --unset -C --chdir", 0},
    {"exec nohup setsid eatmydata unbuffer", NULL, "-a", 0},
    {"if then elif else while until do { !", NULL, "", 0},
    {"nice ionice", NULL, "-n --adjustment -c --class --classdata", 0},
    {"time", NULL, "-f --format -o --output", 0},
    {"timeout", NULL, "-k --kill-after -s --signal", 1},
    {"stdbuf", NULL, "-i -o -e", 0},
    {"taskset chrt", NULL, "", 1},
    {"prlimit", NULL, "", 0},
    {"numactl", NULL, "-N -m -C -i -p --cpunodebind --membind --physcpubind --interleave", 0},
    {"xvfb-run", NULL, "-n -s -f -e", 0},
    {"strace ltrace", NULL, "-e -o -s -E", 0},
    {"nsys", "profile", "-o --output -t --trace -s --sample -c --capture-range -f -w -x -y -d", 0},
    {"uv", "run",
     "-p --python -w --with --with-editable --with-requirements --extra --no-extra --group "
     "--no-group --only-group --package --project --directory --env-file --index --index-url "
     "--extra-index-url --default-index --cache-dir --config-file --link-mode --color",
     0},
    {"uvx", NULL, "-p --python -w --with --from", 0},
    {"conda mamba micromamba", "run", "-n --name -p --prefix -r --root-prefix --cwd -e --env", 0},
    {"poetry pdm pipenv hatch rye", "run", "-C --directory -P -p --project --venv", 0},
    {"pixi", "run", "-e --environment --manifest-path", 0},
    {"pyenv", "exec", "", 0},
    {"apptainer singularity", "exec", "-B --bind --env --env-file --pwd -H --home -o --overlay", 1},
};

static bool is_listed(const char *names, const char *word)
{
    return text_lists_word(names, word, strlen(word));
}

static bool is_assignment(const char *word)
{
    size_t length = 0;
    while (isalnum((unsigned char)word[length]) || word[length] == '_')
        length++;
    return length && word[length] == '=';
}

/* uv has a -m of its own, which means what Python's does. */
static size_t skip_flags(const struct wrapper *wrapper, const struct strv *words, size_t at)
{
    while (at < words->count && *words->items[at] == '-' &&
           !(text_equal(wrapper->names, "uv") && is_listed("-m --module", words->items[at])))
        at += 1 + is_listed(wrapper->valued_flags, words->items[at]);
    return at;
}

/* Returns `at` if no wrapper starts there. */
static size_t skip_wrapper(const struct strv *words, size_t at)
{
    if (is_assignment(words->items[at]))
        return at + 1;
    for (const struct wrapper *each = wrappers; each < wrappers + COUNT_OF(wrappers); each++) {
        if (!is_listed(each->names, path_last_name(words->items[at])))
            continue;
        size_t next = skip_flags(each, words, at + 1);
        if (each->verb && (next >= words->count || !text_equal(words->items[next], each->verb)))
            return at;
        return (each->verb ? skip_flags(each, words, next + 1) : next) + each->operands;
    }
    return at;
}

bool wrappers_is_python(const char *path)
{
    const char *name = path_last_name(path);
    name += text_starts_with(name, "platform-") ? strlen("platform-") : 0;
    const char *version = text_starts_with(name, "python") ? name + strlen("python") : NULL;
    if (!version || text_ends_with(version, "-config"))
        return false;
    /* Builds have suffixes, as in python3.13t and python3.11-dbg. */
    return text_starts_with(version, "3.") || !version[strspn(version, "0123456789.")];
}

static struct command_target read_python(const struct strv *words, size_t start, size_t at)
{
    for (; at < words->count && *words->items[at] == '-'; at++) {
        const char *word = text_equal(words->items[at], "--module") ? "-m" : words->items[at];
        const char *letter = word[1] == '-' ? "" : word + strcspn(word, "cmWX");
        if (*letter == 'c' || (*letter == 'm' && !letter[1] && at + 1 == words->count))
            return (struct command_target){TARGET_NONE, start, at, ""};
        if (*letter == 'm' && letter[1])
            return (struct command_target){TARGET_PYTHON_MODULE, start, at, letter + 1};
        if (*letter == 'm')
            return (struct command_target){TARGET_PYTHON_MODULE, start, at + 1,
                                           words->items[at + 1]};
        at += *letter && !letter[1];
    }
    return at < words->count
               ? (struct command_target){TARGET_PYTHON_FILE, start, at, words->items[at]}
               : (struct command_target){TARGET_NONE, start, start, ""};
}

static struct command_target read_shell(const struct strv *words, size_t start)
{
    bool has_text = false;
    size_t at = start + 1;
    for (; at < words->count && strspn(words->items[at], "-+"); at++) {
        const char *word = words->items[at];
        has_text = has_text || (word[1] != '-' && strchr(word, 'c'));
        at += word[1] != '-' && strpbrk(word, "oO"); /* as in -o pipefail */
    }
    if (at >= words->count)
        return (struct command_target){TARGET_NONE, start, start, ""};
    return (struct command_target){has_text ? TARGET_SHELL_TEXT : TARGET_SHELL_FILE, start, at,
                                   words->items[at]};
}

struct command_target wrappers_find_target(const struct strv *words)
{
    size_t start = 0;
    for (size_t next = 0; start < words->count && (next = skip_wrapper(words, start)) > start;)
        start = next;
    if (start >= words->count)
        return (struct command_target){TARGET_NONE, 0, 0, ""};
    const char *program = words->items[start];
    if (is_listed("-m --module", program))
        return read_python(words, start, start);
    if (wrappers_is_python(path_last_name(program)))
        return read_python(words, start, start + 1);
    if (is_listed("sh bash dash zsh ksh", path_last_name(program)))
        return read_shell(words, start);
    return (struct command_target){text_ends_with(program, ".py") ? TARGET_PYTHON_FILE
                                                                  : TARGET_PROGRAM,
                                   start, start, program};
}

const char *wrappers_find_script(const struct strv *words)
{
    struct command_target target = wrappers_find_target(words);
    size_t at = target.at + (target.kind == TARGET_PROGRAM);
    bool may_be_script = target.kind == TARGET_PYTHON_FILE || target.kind == TARGET_PROGRAM;
    return may_be_script && at < words->count && text_ends_with(words->items[at], ".py")
               ? words->items[at]
               : NULL;
}
