#include "agent/host/lightning_use.h"

#include "base/env.h"
#include "base/file.h"
#include "base/text.h"
#include "job/launchers/shell_words.h"
#include "job/launchers/wrappers.h"

#include <glob.h>
#include <search.h>
#include <stdlib.h>

enum { MOST_FILES = 300, LARGEST_FILE = 1 << 20 };

struct search {
    const struct exec_env *exec_env;
    struct strv roots;    /* where the project's own modules are */
    struct strv prefixes; /* the bin directories of the Pythons that may run it */
    struct strv files;    /* to be read, in this order */
    struct strv packages; /* that are imported, and are not among those files */
    void *modules;        /* a tree for tsearch, of those that have been looked for */
    bool is_found;
};

struct module {
    bool is_directory;
    bool has_file;
    char path[]; /* without .py */
};

static void add_once(struct strv *list, char *owned)
{
    if (list->count < MOST_FILES && !strv_contains(list, owned))
        strv_add_owned(list, owned);
    else
        free(owned);
}

static bool add_file(struct search *search, char *owned)
{
    bool exists = path_is_file(owned);
    if (exists)
        add_once(&search->files, owned);
    else
        free(owned);
    return exists;
}

static int compare_modules(const void *a, const void *b)
{
    return strcmp(((const struct module *)a)->path, ((const struct module *)b)->path);
}

/* A project imports each module many times, and a cluster's file system answers slowly. */
static const struct module *look_for_module(struct search *search, const char *path)
{
    struct module *module = mem_array(1, sizeof *module + strlen(path) + 1);
    memcpy(module->path, path, strlen(path) + 1);
    const struct module *known =
        *(struct module **)tsearch(module, &search->modules, compare_modules);
    if (known != module) {
        free(module);
        return known;
    }
    module->is_directory = path_is_directory(path);
    module->has_file = add_file(search, str_format("%s.py", path));
    module->has_file |= module->is_directory && add_file(search, path_join(path, "__init__.py"));
    return module;
}

/* Importing a.b runs a/__init__.py too. */
static bool add_module_under(struct search *search, const char *root, const char *name)
{
    struct strv parts = {0};
    const char *directory = *root ? root : ".";
    bool is_there = false;
    strv_add_split(&parts, name, '.');
    for (size_t i = 0; i < parts.count && directory; i++) {
        char *path = path_join(directory, parts.items[i]);
        const struct module *module = look_for_module(search, path);
        is_there |= module->has_file;
        directory = module->is_directory ? module->path : NULL;
        free(path);
    }
    strv_free(&parts);
    return is_there;
}

static void add_module(struct search *search, const char *importer, const char *module)
{
    size_t dots = strspn(module, ".");
    size_t top = strcspn(module, ".");
    bool is_own = dots > 0;
    char *directory = path_directory(importer);
    for (size_t i = 1; i < dots; i++)
        str_replace(&directory, str_format("%s../", directory));
    if (dots)
        add_module_under(search, directory, module + dots);
    for (size_t i = 0; i < search->roots.count && !is_own; i++)
        is_own = add_module_under(search, search->roots.items[i], module);
    if (text_lists_word("lightning pytorch_lightning lightning_fabric", module, top))
        search->is_found = true;
    else if (!is_own)
        add_once(&search->packages, str_slice(module, top));
    free(directory);
}

/* An import within a function counts too, and so each name after "from MODULE import". */
static void read_import(struct search *search, const char *path, char *line)
{
    struct strv words = {0};
    line[strcspn(line, "#;")] = '\0';
    for (char *at = line; (at = strpbrk(at, ",()"));)
        *at = ' ';
    strv_add_words(&words, line);
    bool is_from = words.count > 2 && text_equal(words.items[0], "from") &&
                   text_equal(words.items[2], "import");
    if (is_from)
        add_module(search, path, words.items[1]);
    for (size_t i = is_from ? 3 : 1;
         i < words.count && (is_from || text_equal(*words.items, "import")); i++) {
        const char *base = is_from ? words.items[1] : "";
        char *module = str_format("%s%s%s", base, *base && !text_ends_with(base, ".") ? "." : "",
                                  words.items[i]);
        if (!text_equal(words.items[i], "as") && !text_equal(words.items[i - 1], "as"))
            add_module(search, path, module);
        free(module);
    }
    strv_free(&words);
}

static void add_program(struct search *search, const char *name)
{
    char *path = strchr(name, '/') ? exec_env_locate(search->exec_env, name)
                                   : env_find_program(&search->exec_env->env, name);
    if (!path)
        return;
    add_once(&search->prefixes, path_directory(path));
    add_file(search, path);
}

/* Returns shell text that the command runs, or NULL. */
static const char *add_command(struct search *search, const struct strv *words)
{
    struct command_target target = wrappers_find_target(words);
    if (target.kind == TARGET_PYTHON_FILE || target.kind == TARGET_SHELL_FILE) {
        char *path = exec_env_locate(search->exec_env, target.name);
        add_once(&search->roots, path_directory(path));
        add_file(search, path);
    } else if (target.kind == TARGET_PYTHON_MODULE) {
        char *module = str_format("%s.__main__", target.name);
        add_module(search, "", module);
        free(module);
    }
    if (target.kind != TARGET_NONE)
        add_program(search, words->items[target.start]);
    return target.kind == TARGET_SHELL_TEXT ? target.name : NULL;
}

static void read_shell_text(struct search *search, const char *text)
{
    struct shell_command command;
    for (size_t offset = 0; shell_read_command(text, &offset, &command);) {
        add_command(search, &command.words);
        /* The script may be named in a variable, or follow a command that is not understood. */
        for (size_t i = 0; i < command.words.count; i++) {
            const char *word = command.words.items[i];
            if (text_ends_with(word, ".py"))
                add_file(search, str_copy(strchr(word, '=') ? strchr(word, '=') + 1 : word));
        }
        shell_command_free(&command);
    }
}

static void read_file(struct search *search, const char *path)
{
    struct buffer source = {0};
    struct strv lines = {0};
    file_read(path, LARGEST_FILE, &source);
    if (strlen(buffer_text(&source)) == source.length)
        strv_add_split(&lines, source.data, '\n');
    const char *first = lines.count ? lines.items[0] : "";
    if (text_ends_with(path, ".py") || (text_starts_with(first, "#!") && strstr(first, "python")))
        for (size_t i = 0; i < lines.count; i++)
            read_import(search, path, lines.items[i]);
    else if (lines.count)
        read_shell_text(search, source.data);
    strv_free(&lines);
    buffer_free(&source);
}

static bool requires_lightning(const char *metadata_path)
{
    static const char key[] = "Requires-Dist: ";
    struct buffer metadata = {0};
    struct strv lines = {0};
    bool requires_it = false;
    file_read(metadata_path, LARGEST_FILE, &metadata);
    strv_add_split(&lines, buffer_text(&metadata), '\n');
    for (size_t i = 0; i < lines.count && !requires_it; i++) {
        const char *name =
            text_starts_with(lines.items[i], key) ? lines.items[i] + strlen(key) : "";
        requires_it = !strstr(name, "extra") &&
                      text_lists_word("lightning pytorch-lightning pytorch_lightning", name,
                                      strcspn(name, " <>=!~[(;\r"));
    }
    strv_free(&lines);
    buffer_free(&metadata);
    return requires_it;
}

static void search_packages(struct search *search, const char *prefix)
{
    char *pattern = str_format("%s../lib/python3*/*-packages/*.dist-info", prefix);
    glob_t found = {0};
    glob(pattern, GLOB_NOSORT, NULL, &found);
    for (size_t i = 0; i < found.gl_pathc && !search->is_found; i++) {
        const char *last = path_last_name(found.gl_pathv[i]);
        char *name = str_slice(last, strcspn(last, "-"));
        char *metadata = path_join(found.gl_pathv[i], "METADATA");
        search->is_found = strv_contains(&search->packages, name) && requires_lightning(metadata);
        free(metadata);
        free(name);
    }
    globfree(&found);
    free(pattern);
}

bool lightning_is_used(const struct exec_env *exec_env, const struct strv *words)
{
    struct search search = {.exec_env = exec_env};
    strv_add_each(&search.roots, ".", "src");
    strv_add(&search.prefixes, ".venv/bin/");
    if (*env_text(&exec_env->env, "PYTHONPATH"))
        strv_add_split(&search.roots, env_text(&exec_env->env, "PYTHONPATH"), ':');
    const char *text = add_command(&search, words);
    if (text)
        read_shell_text(&search, text);
    for (size_t i = 0; i < search.files.count && !search.is_found; i++)
        read_file(&search, search.files.items[i]);
    for (size_t i = 0; i < search.prefixes.count && search.packages.count && !search.is_found; i++)
        search_packages(&search, search.prefixes.items[i]);
    tdestroy(search.modules, free);
    strv_free(&search.roots);
    strv_free(&search.prefixes);
    strv_free(&search.files);
    strv_free(&search.packages);
    return search.is_found;
}
