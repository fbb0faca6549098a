/* The container runtimes, the images that each takes, and how each is started. No I/O.
 *
 * Apptainer runs each rank itself. Under the others, one idle process holds a container open on
 * each host, and the ranks enter its namespaces. The ranks thus stay the agent's own children. */
#pragma once

#include "base/strv.h"
#include "job/choices.h"

enum image_kind {
    IMAGE_SIF = 1, /* or a directory, or what only Apptainer can fetch */
    IMAGE_SQUASHFS = 2,
    IMAGE_REGISTRY = 4,
    IMAGE_ARCHIVE = 8,    /* docker-archive:, oci: and their like */
    IMAGE_OF_PODMAN = 16, /* localhost/NAME */
};

/* container_runtimes.sh prints these lines. */
#define HOLDER_FETCHED "rankrun-fetched"
#define HOLDER_READY "rankrun-holder=" /* and the holder's process id */
#define IMAGE_ID "rankrun-image-id="
#define IMAGE_LOCAL "rankrun-local-image=" /* and the file or directory for Apptainer to run */
#define IMAGE_WARNING "rankrun-warning="

struct holder_request {
    const char *program;
    const char *image;
    const char *run_id;
    const struct strv *mounts;    /* each is PATH[:INSIDE[:ro]] */
    const struct strv *devices;   /* paths in /dev */
    const struct strv *arguments; /* the user's */
    bool has_nvidia;
    size_t way; /* which of the runtime's `ways`, from 0 */
};

struct runtime_kind {
    enum container_runtime id;
    const char *programs[3];
    unsigned images;
    const char *holder_function; /* in container_runtimes.sh; NULL if the runtime needs no holder */
    void (*add_flags)(const struct holder_request *request, struct strv *argv);
    size_t ways; /* how many sets of flags there are to try in turn */
};

/* In the order of choice. The last has the id RUNTIME_AUTO. */
extern const struct runtime_kind runtime_kinds[];

/* Whether a name that is no file is for a runtime to look up, rather than a mistaken path. */
bool image_is_named(const char *image);
enum image_kind image_kind_of(const char *image, bool is_file);
/* The name of an image that is no file, as that runtime spells it. The caller frees it. */
NEVER_NULL char *image_spell(const char *image, enum container_runtime runtime);
/* The command that calls a function of container_runtimes.sh. Flags for the runtime may follow. */
void runtime_add_script_command(const char *function, const char *program, const char *image,
                                const char *run_id, struct strv *argv);
void runtime_add_holder_command(const struct runtime_kind *kind,
                                const struct holder_request *request, struct strv *argv);
