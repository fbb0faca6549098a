#include "agent/host/compile_caches.h"

#include "agent/warning.h"
#include "base/digest.h"
#include "base/env.h"
#include "base/file.h"
#include "base/file_system.h"
#include "base/text.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/statvfs.h>
#include <unistd.h>

enum { LEAST_ROOM = 1 << 30, LARGEST_SCRIPT = 1 << 20, LOCAL_PLACE_COUNT = 3 };

/* What a path's file system is good for. These are letters, because a worker's result is text. */
enum mark { ON_NETWORK = 'n', USABLE_DISK = 'd', USABLE_MEMORY = 'm', UNUSABLE = '-' };

/* The archive lies in the default base of the first cache that is moved. */
static const struct cache {
    const char *variable;
    const char *name;
    const char *base_variable; /* under which the cache lies by default */
    const char *base_in_home;  /* if that variable is unset; NULL for /tmp */
    const char *other_setting; /* by which the user may have placed the cache */
} known_caches[] = {
    {"TORCH_EXTENSIONS_DIR", "extensions", "XDG_CACHE_HOME", ".cache", NULL},
    {"TRITON_CACHE_DIR", "triton", "TRITON_HOME", ".triton", "TRITON_HOME"},
    {"TORCHINDUCTOR_CACHE_DIR", "inductor", "TMPDIR", NULL, NULL},
};

/* Both scripts get the local directory and the archive, and touch the file "copied" after a copy.
 * A cache appears whole or not at all, since half a file would fail every later run. */
static const char restore_script[] =
    "cd \"$1\" && [ -f \"$2\" ] && [ -O \"${2%/*}\" ] || exit; "
    "part=$(mktemp -d .part-XXXXXX) || exit; "
    "tar -x -f \"$2\" -C \"$part\" && for cache in \"$part\"/*; do mv -T \"$cache\" "
    "\"${cache##*/}\"; done; "
    "rm -rf \"$part\"; touch copied";

/* The first host to come writes the archive for all. A killed build leaves a file named "lock",
 * for which PyTorch would wait for ever. Caches too large to pack in time are not tried again
 * until they change. */
static const char save_script[] =
    "umask 77; cd \"$1\" || exit; "
    "is_newer() { [ -n \"$(find */ -type f ${1:+-newer \"$1\"} -print -quit)\" ]; }; "
    "[ -e copied ] && since=copied || since=; is_newer $since || exit; "
    "[ ! -e \"$2\" ] || is_newer \"$2\" || exit; "
    "mkdir -p \"${2%/*}\" && [ -O \"${2%/*}\" ] || exit; "
    "find \"$2.part\" -mmin +1 -delete; (set -C; : >\"$2.part\") || exit; "
    "touch copied; tar -c --format=posix --exclude=lock -f \"$2.part\" -- */ && mv \"$2.part\" "
    "\"$2\" || "
    "rm \"$2.part\"";

static char *find_default_base(const struct cache *cache, const struct exec_env *exec_env)
{
    const char *base = env_text(&exec_env->env, cache->base_variable);
    if (*base)
        return path_join(exec_env->directory, base);
    return cache->base_in_home ? path_join(env_text(&exec_env->env, "HOME"), cache->base_in_home)
                               : str_copy("/tmp");
}

static bool word_mentions(const struct exec_env *exec_env, const char *word, bool is_program,
                          const char *name)
{
    struct buffer text = {0};
    char *path = exec_env_locate(exec_env, word);
    if ((is_program || text_ends_with(word, ".py") || text_ends_with(word, ".sh")) &&
        path_is_file(path))
        file_read(path, LARGEST_SCRIPT, &text);
    bool mentions = strstr(word, name) || strstr(buffer_text(&text), name);
    buffer_free(&text);
    free(path);
    return mentions;
}

/* A script may set the variable only if it finds the variable unset. */
static bool is_left_to_user(const struct exec_env *exec_env, const char *name)
{
    const struct host_config *config = exec_env->config;
    bool is_left = env_get(&exec_env->env, name) || strv_contains(&config->unset, name) ||
                   (config->program && word_mentions(exec_env, config->program, true, name));
    for (size_t i = 0; i < config->arguments.count && !is_left; i++)
        is_left = word_mentions(exec_env, config->arguments.items[i], false, name);
    return is_left;
}

static bool has_room_for_libraries(const char *directory)
{
    struct statvfs info;
    return statvfs(directory, &info) == 0 && !(info.f_flag & ST_NOEXEC) &&
           (uint64_t)info.f_bavail * info.f_frsize >= LEAST_ROOM;
}

static enum mark mark_path(const char *path)
{
    if (*path != '/')
        return UNUSABLE;
    enum storage storage = storage_of(path);
    if (storage == STORAGE_CLUSTER || storage == STORAGE_REMOTE)
        return ON_NETWORK;
    if (!has_room_for_libraries(path))
        return UNUSABLE;
    return storage == STORAGE_DISK ? USABLE_DISK : USABLE_MEMORY;
}

/* Runs on a thread, because statfs always asks the file server. Adds one mark for each path. */
static void mark_paths(const struct strv *paths, struct buffer *marks)
{
    for (size_t i = 0; i < paths->count; i++)
        buffer_printf(marks, "%c", mark_path(paths->items[i]));
}

/* Caches hold their own paths, so a place that is the same in every job comes first. A container
 * sees only the first two. */
static const char *local_place(const struct exec_env *exec_env, size_t index)
{
    const char *places[LOCAL_PLACE_COUNT] = {
        "/var/tmp", "/tmp", exec_env->config->container ? "" : env_text(&exec_env->env, "TMPDIR")};
    return places[index];
}

static char *make_local_directory(const struct exec_env *exec_env, const char *local_marks,
                                  enum mark wanted)
{
    for (size_t i = 0; i < LOCAL_PLACE_COUNT; i++) {
        if (local_marks[i] != (char)wanted)
            continue;
        char *directory = str_format("%s/rankrun-compile-%u", local_place(exec_env, i), geteuid());
        if (path_make_private(directory))
            return directory;
        free(directory);
    }
    return NULL;
}

/* PyTorch keeps the extensions of different Pythons apart only in its default directory. */
static uint64_t identify_project(const struct exec_env *exec_env)
{
    const struct host_config *config = exec_env->config;
    char *python = env_find_program(&exec_env->env, "python3");
    const char *parts[] = {config->directory, config->program, config->module, config->container,
                           python};
    struct buffer text = {0};
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        buffer_printf(&text, "%s\n", parts[i] ? parts[i] : "");
    uint64_t digest = digest_bytes(text.data, text.length);
    buffer_free(&text);
    free(python);
    return digest;
}

static void choose_places(struct compile_caches *caches, const struct cache *first,
                          const char *local_marks)
{
    const struct exec_env *exec_env = caches->exec_env;
    char *local = make_local_directory(exec_env, local_marks, USABLE_DISK);
    local = local ? local : make_local_directory(exec_env, local_marks, USABLE_MEMORY);
    if (!local)
        return;
    char *network_base = find_default_base(first, exec_env);
    uint64_t project = identify_project(exec_env);
    caches->directory = str_format("%s/%016" PRIx64, local, project);
    caches->archive =
        str_format("%s/rankrun-compile-%u/%016" PRIx64 ".tar", network_base, geteuid(), project);
    path_make_private(caches->directory);
    free(network_base);
    free(local);
}

static void on_copied(void *context, struct captured *results)
{
    struct compile_caches *caches = context;
    (void)results; /* without the copy, a host only compiles again */
    caches->done(caches->context);
}

static void copy(struct compile_caches *caches, const char *script, millis longest)
{
    static char *path[] = {"PATH=/usr/bin:/bin", NULL};
    static const struct strv env = {.items = path, .count = 1};
    struct strv argv = {0};
    strv_add_each(&argv, "sh", "-c", script, "sh", caches->directory, caches->archive);
    capture_start(&caches->copying, &(struct capture){&argv, &env, NULL, longest}, 1, 1, on_copied,
                  caches);
    strv_free(&argv);
}

static void move_caches(struct compile_caches *caches, const char *marks)
{
    struct exec_env *exec_env = caches->exec_env;
    for (size_t i = 0; i < COUNT_OF(known_caches); i++) {
        const struct cache *cache = &known_caches[i];
        if (marks[i] != ON_NETWORK || is_left_to_user(exec_env, cache->variable) ||
            (cache->other_setting && is_left_to_user(exec_env, cache->other_setting)))
            continue;
        if (!caches->directory)
            choose_places(caches, cache, marks + COUNT_OF(known_caches));
        if (caches->directory)
            strv_printf(&exec_env->env, "%s=%s/%s", cache->variable, caches->directory,
                        cache->name);
    }
}

static void stop_reading_storage(struct compile_caches *caches)
{
    worker_forget(&caches->storage_reader);
    event_release(&caches->storage_timer);
}

static void on_storage_read(void *context, const char *marks)
{
    struct compile_caches *caches = context;
    stop_reading_storage(caches);
    if (strlen(marks) == COUNT_OF(known_caches) + LOCAL_PLACE_COUNT)
        move_caches(caches, marks);
    if (caches->directory && !path_exists_in(caches->directory, "copied"))
        copy(caches, restore_script, caches->exec_env->config->start_timeout / 2);
    else
        caches->done(caches->context);
}

static millis storage_timeout(const struct compile_caches *caches)
{
    return caches->exec_env->config->start_timeout / 4;
}

static void on_storage_overdue(EVENT_ARGS)
{
    struct compile_caches *caches = context;
    warning_send(caches->channel,
                 "the file system of the home or temporary directory has not answered for %s, so "
                 "the compile caches are not moved; ranks that use it may hang",
                 duration_format(storage_timeout(caches)).text);
    on_storage_read(caches, "");
}

void compile_caches_open(struct compile_caches *caches, struct exec_env *exec_env,
                         void (*done)(void *context), void *context)
{
    struct strv paths = {0};
    for (size_t i = 0; i < COUNT_OF(known_caches); i++)
        strv_add_owned(&paths, find_default_base(&known_caches[i], exec_env));
    for (size_t i = 0; i < LOCAL_PLACE_COUNT; i++)
        strv_add(&paths, local_place(exec_env, i));
    caches->exec_env = exec_env;
    caches->done = done;
    caches->context = context;
    caches->storage_reader = (struct worker){.done = on_storage_read, .context = caches};
    caches->storage_timer = loop_timer(on_storage_overdue, caches);
    timer_start(caches->storage_timer, storage_timeout(caches));
    worker_start(&caches->storage_reader, mark_paths, paths.items);
    strv_free(&paths);
    if (!caches->storage_reader.readable) /* for want of descriptors */
        on_storage_read(caches, "");
}

void compile_caches_abandon(struct compile_caches *caches)
{
    stop_reading_storage(caches);
    if (!caches->is_saving)
        capture_cancel(&caches->copying);
}

void compile_caches_save(struct compile_caches *caches, millis longest, void (*done)(void *context),
                         void *context)
{
    bool is_used = false;
    for (size_t i = 0; caches->directory && i < COUNT_OF(known_caches); i++)
        is_used = is_used || path_exists_in(caches->directory, known_caches[i].name);
    caches->done = done;
    caches->context = context;
    caches->is_saving = true;
    if (is_used)
        copy(caches, save_script, longest);
}

void compile_caches_free(struct compile_caches *caches)
{
    stop_reading_storage(caches);
    capture_cancel(&caches->copying);
    free(caches->directory);
    free(caches->archive);
}
