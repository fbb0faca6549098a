#include "plan/container_runtimes.h"

#include "base/buffer.h"
#include "base/text.h"

#include <stdlib.h>

static const char script[] = {
#include "container_runtimes.inc"
    0};

static char *spell_mount(const char *mount)
{
    return strchr(mount, ':') ? str_copy(mount) : str_format("%s:%s", mount, mount);
}

/* enroot reads a line of fstab, with colons for its spaces. */
static void add_enroot_flags(const struct holder_request *request, struct strv *argv)
{
    for (size_t i = 0; i < request->mounts->count; i++) {
        struct buffer escaped = {0};
        struct strv parts = {0};
        for (const char *at = request->mounts->items[i]; *at; at++)
            buffer_printf(&escaped, strchr(" \t\\", *at) ? "\\%03o" : "%c", *at);
        strv_add_split(&parts, buffer_text(&escaped), ':');
        strv_add(argv, "--mount");
        strv_printf(argv, "%s:%s:none:x-create=auto,rbind,%s", parts.items[0],
                    parts.items[parts.count > 1], parts.count > 2 ? parts.items[2] : "rw");
        strv_free(&parts);
        buffer_free(&escaped);
    }
    strv_add_all(argv, request->arguments);
}

/* Without subordinate ids for the user, the only user that podman can make inside is root. */
static void add_podman_flags(const struct holder_request *request, struct strv *argv)
{
    if (request->way == 0)
        strv_add(argv, "--userns=keep-id");
    if (request->has_nvidia)
        strv_add(argv, "--device=nvidia.com/gpu=all");
    for (size_t i = 0; i < request->devices->count; i++)
        strv_printf(argv, "--device=%s", request->devices->items[i]);
    for (size_t i = 0; i < request->mounts->count; i++) {
        strv_add(argv, "--volume");
        strv_add_owned(argv, spell_mount(request->mounts->items[i]));
    }
    strv_add_all(argv, request->arguments);
}

/* pyxis obeys only the last --container-mounts, so the user's mounts are merged into rankrun's
 * flag. */
static void add_pyxis_flags(const struct holder_request *request, struct strv *argv)
{
    struct strv mounts = {0};
    for (size_t i = 0; i < request->mounts->count; i++)
        strv_add_owned(&mounts, spell_mount(request->mounts->items[i]));
    for (size_t i = 0; i < request->arguments->count; i++) {
        const char *word = request->arguments->items[i];
        if (text_starts_with(word, "--container-mounts="))
            strv_add(&mounts, strchr(word, '=') + 1);
        else if (text_equal(word, "--container-mounts") && i + 1 < request->arguments->count)
            strv_add(&mounts, request->arguments->items[++i]);
        else
            strv_add(argv, word);
    }
    char *list = strv_join(&mounts, ",");
    strv_printf(argv, "--container-mounts=%s", list);
    free(list);
    strv_free(&mounts);
}

const struct runtime_kind runtime_kinds[] = {
    {RUNTIME_APPTAINER,
     {"apptainer", "singularity"},
     IMAGE_SIF | IMAGE_REGISTRY | IMAGE_ARCHIVE,
     NULL,
     NULL,
     0},
    {RUNTIME_ENROOT,
     {"enroot"},
     IMAGE_SQUASHFS | IMAGE_REGISTRY,
     "start_enroot",
     add_enroot_flags,
     1},
    {RUNTIME_PYXIS, {"srun"}, IMAGE_SQUASHFS | IMAGE_REGISTRY, "start_pyxis", add_pyxis_flags, 1},
    {RUNTIME_PODMAN,
     {"podman"},
     IMAGE_REGISTRY | IMAGE_ARCHIVE | IMAGE_OF_PODMAN,
     "start_podman",
     add_podman_flags,
     2},
    {.id = RUNTIME_AUTO},
};

static bool is_archive(const char *image)
{
    return text_starts_with(image, "docker-archive:") ||
           text_starts_with(image, "docker-daemon:") || text_starts_with(image, "oci-archive:") ||
           text_starts_with(image, "oci:");
}

static bool is_squashfs(const char *image)
{
    return text_ends_with(image, ".sqsh") || text_ends_with(image, ".sqfs") ||
           text_ends_with(image, ".squashfs");
}

/* The length of the registry's name at the start of an image's name, or 0. By Docker's rule, a
 * registry's name holds a dot or a port. */
static size_t measure_registry(const char *name)
{
    size_t length = strcspn(name, "/#");
    return name[length] && (name[length] == '#' || strcspn(name, ".:") < length) ? length : 0;
}

bool image_is_named(const char *image)
{
    if (strstr(image, "://") || is_archive(image))
        return true;
    return !strchr("./~", *image) && !text_ends_with(image, ".sif") && !is_squashfs(image) &&
           (strchr(image, ':') || measure_registry(image) || text_starts_with(image, "localhost/"));
}

enum image_kind image_kind_of(const char *image, bool is_file)
{
    if (is_file)
        return is_squashfs(image) ? IMAGE_SQUASHFS : IMAGE_SIF;
    if (is_archive(image))
        return IMAGE_ARCHIVE;
    if (text_starts_with(image, "localhost/"))
        return IMAGE_OF_PODMAN;
    return strstr(image, "://") && !text_starts_with(image, "docker://") ? IMAGE_SIF
                                                                         : IMAGE_REGISTRY;
}

char *image_spell(const char *image, enum container_runtime runtime)
{
    if (image_kind_of(image, false) != IMAGE_REGISTRY)
        return str_copy(image);
    char *name = str_copy(image + (text_starts_with(image, "docker://") ? strlen("docker://") : 0));
    size_t registry = measure_registry(name);
    if (registry)
        name[registry] = runtime == RUNTIME_ENROOT || runtime == RUNTIME_PYXIS ? '#' : '/';
    if (runtime == RUNTIME_APPTAINER || runtime == RUNTIME_ENROOT)
        str_replace(&name, str_format("docker://%s", name));
    return name;
}

void runtime_add_script_command(const char *function, const char *program, const char *image,
                                const char *run_id, struct strv *argv)
{
    strv_add_each(argv, "/bin/sh", "-c", script, "sh", function, program, image, run_id);
}

void runtime_add_holder_command(const struct runtime_kind *kind,
                                const struct holder_request *request, struct strv *argv)
{
    runtime_add_script_command(kind->holder_function, request->program, request->image,
                               request->run_id, argv);
    kind->add_flags(request, argv);
}
