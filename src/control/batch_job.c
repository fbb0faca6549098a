#include "control/batch_job.h"

#include "base/env.h"
#include "base/file.h"
#include "base/hostname.h"
#include "base/pinned_files.h"
#include "base/text.h"
#include "control/caller.h"
#include "job/config/files.h"
#include "job/config/role_config.h"

#include <errno.h>
#include <sodium.h>
#include <stdlib.h>
#include <unistd.h>

/* sbatch passes on a name that starts with SLURM_ even under --export=NONE. */
#define PIECE_VARIABLE "SLURM_RANKRUN_JOB_%zu"
/* Linux takes 128 KiB in one variable, and commonly 2 MiB in all of them. */
enum { PIECE_SIZE = 64 << 10, LARGEST_JOB = 1 << 20 };

static struct strv facts;
static struct strv pieces; /* as the batch job has found them */
static bool has_started;

struct strv *batch_job_facts(void)
{
    return &facts;
}

const struct strv *batch_job_pieces(void)
{
    return &pieces;
}

bool batch_job_has_started(void)
{
    return has_started;
}

static void pin_files(const struct job *job)
{
    for (int layer = 0; job->view && layer < LAYER_FLAGS; layer++) {
        const struct buffer *text = &job->view->config->texts[layer];
        char *path = str_format(BATCH_JOB_FILES "/" FILES_COPY_PREFIX "%d", layer);
        char *copy = str_slice(text->length ? text->data : "", text->length);
        if (job->view->config->files[layer])
            pinned_files_add(path, copy);
        free(copy);
        free(path);
    }
    /* Reading a hostfile pins it. The job's own hostfiles were read for the request to Slurm. A
     * role's hostfile may exist on the first node alone, so a failure is ignored. */
    for (const struct job *role = job->roles; role < job->roles + job->role_count; role++) {
        for (size_t i = 0; i < role->hostfiles.count; i++) {
            struct buffer text = {0};
            file_read_named("the hostfile", role->hostfiles.items[i], LARGEST_JOB, &text,
                            &(struct error){0});
            buffer_free(&text);
        }
    }
}

static bool is_anchored(const char *path)
{
    return path && (*path == '/' || path_inside(path, "~"));
}

static bool mentions_job_directory(const struct job *job)
{
    for (int layer = 0; job->view && layer < LAYER_FLAGS; layer++) {
        const struct buffer *text = &job->view->config->texts[layer];
        if (text->length && memmem(text->data, text->length, "job_dir", strlen("job_dir")))
            return true;
    }
    return false;
}

/* What the batch job does if its node lacks the submitter's directory. With "chdir" it names that
 * directory to the hosts, which refuse the run and leave a record as under "rankrun run". */
static const char *choose_fallback(const struct job *job, const char *directory,
                                   const char *run_directory)
{
    bool are_anchored = job->role_count || is_anchored(job->chdir);
    for (size_t i = 0; i < job->role_count; i++)
        are_anchored = are_anchored && is_anchored(job->roles[i].chdir);
    for (size_t i = 0; i < job->sync.count; i++)
        if (!is_anchored(job->sync.items[i]))
            return "refuse";
    if (mentions_job_directory(job) || path_inside(run_directory, directory) ||
        (job->run_dir && !is_anchored(job->run_dir)))
        return "refuse";
    if (are_anchored)
        return "go on";
    return job->chdir || job->role_count ? "refuse" : "chdir";
}

static void add_entry(struct buffer *packed, const char *name, const char *value)
{
    buffer_printf(packed, "%s=", name);
    buffer_add(packed, value, strlen(value) + 1);
}

static void add_pieces(const struct buffer *packed, struct strv *env)
{
    size_t size = sodium_base64_encoded_len(packed->length, sodium_base64_VARIANT_ORIGINAL);
    char *text = mem_array(size, 1);
    sodium_bin2base64(text, size, (const unsigned char *)packed->data, packed->length,
                      sodium_base64_VARIANT_ORIGINAL);
    for (size_t piece = 0; piece * PIECE_SIZE < size - 1; piece++)
        strv_printf(env, PIECE_VARIABLE "=%.*s", piece, PIECE_SIZE, text + (piece * PIECE_SIZE));
    free(text);
}

int batch_job_pack(const struct job *job, const struct strv *words, const char *run_directory,
                   struct strv *env, struct error *err)
{
    char *directory = caller_path("", err);
    if (!directory)
        return -1;
    struct buffer packed = {0};
    add_entry(&packed, "verb", job->verb == VERB_BENCH ? "bench" : "run");
    add_entry(&packed, "directory", directory);
    add_entry(&packed, "fallback", choose_fallback(job, directory, run_directory));
    add_entry(&packed, "run_directory", run_directory);
    for (size_t i = 0; i < words->count; i++)
        add_entry(&packed, "word", words->items[i]);
    pin_files(job);
    const struct strv *pinned = pinned_files_list();
    for (size_t i = 0; i < pinned->count; i++)
        add_entry(&packed, "file", pinned->items[i]);
    for (size_t i = 0; i < facts.count; i++)
        buffer_add(&packed, facts.items[i], strlen(facts.items[i]) + 1);
    int result = packed.length > LARGEST_JOB
                     ? fail(err,
                            "the command line, job file, profile and hostfiles hold %s, and a "
                            "batch job can carry %s; put long values into a file of the program's",
                            text_size(packed.length).text, text_size(LARGEST_JOB).text)
                     : 0;
    if (result == 0)
        add_pieces(&packed, env);
    buffer_free(&packed);
    free(directory);
    return result;
}

/* The variables are unset, so that no process of the job inherits them. */
static void take_pieces(void)
{
    struct buffer text = {0};
    for (size_t piece = 0, length = SIZE_MAX; length != text.length; piece++) {
        char *name = str_format(PIECE_VARIABLE, piece);
        const char *value = getenv(name);
        length = text.length;
        buffer_add_text(&text, value ? value : "");
        if (value)
            env_set(&pieces, name, value);
        unsetenv(name);
        free(name);
    }
    char *packed = mem_array(text.length + 1, 1);
    size_t length = 0;
    if (sodium_base642bin((unsigned char *)packed, text.length, text.data, text.length, NULL,
                          &length, NULL, sodium_base64_VARIANT_ORIGINAL) == 0)
        strv_add_packed(&facts, packed, length);
    free(packed);
    buffer_free(&text);
}

/* Slurm starts a job in /tmp if the node lacks its directory. */
static int enter_directory(struct strv *words, struct error *err)
{
    const char *directory = env_text(&facts, "directory");
    const char *fallback = env_text(&facts, "fallback");
    if (chdir(directory) == 0)
        setenv("PWD", directory, 1);
    else if (text_equal(fallback, "chdir"))
        strv_add_each(words, "--chdir", directory);
    else if (text_equal(fallback, "refuse"))
        return fail(err,
                    "%s: cannot enter the directory %s: %s; create or copy it there, or submit "
                    "from a directory that the nodes share",
                    hostname_own(), directory, strerror(errno));
    return 0;
}

int batch_job_start(struct strv *words, struct error *err)
{
    take_pieces();
    if (!env_get(&facts, "verb"))
        return fail(err, "the batch job's environment lacks its command line; check that no "
                         "--slurm-arg or site filter drops variables, and submit it again");
    has_started = true;
    struct strv files = {0};
    env_list(&facts, "file", &files);
    pinned_files_begin();
    for (size_t i = 0; i + 1 < files.count; i += 2)
        pinned_files_add(files.items[i], files.items[i + 1]);
    strv_free(&files);
    strv_add_each(words, env_text(&facts, "verb"), "--run-dir", env_text(&facts, "run_directory"));
    int result = enter_directory(words, err);
    env_list(&facts, "word", words);
    return result;
}
