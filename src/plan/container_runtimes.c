#include "plan/container_runtimes.h"

#include "base/buffer.h"
#include "base/text.h"

#include <stdlib.h>

/* Slurm signals every process of a job, and the container must outlast the ranks. The holder ends
 * when its input closes, which also happens when the agent is killed. */
static const char holder[] =
    "trap '' HUP INT TERM USR1 USR2; echo; echo " HOLDER_READY "$$; read _";

#define READ_ARGUMENTS "runtime=$1 image=$2 run=$3 holder=$4; shift 4; "

/* A tag may be pushed again, so a copy of an image is kept under the image's version. The first
 * host of a run to call `pin_version COMMAND` gets the version from that command. Hosts that share
 * the cache, and restarts, get the same version from the list. If the command fails, as it does
 * without a network, the latest version stays. */
#define DEFINE_CACHE                                                                               \
    "cache=${XDG_CACHE_HOME:-$HOME/.cache}/rankrun/images; "                                       \
    "open_cache() { (umask 77; mkdir -p \"$cache\"); }; digest() { sha256sum | cut -c1-16; }; "    \
    "pin_version() ( "                                                                             \
    "  list=$cache/$(printf %s \"$image\" | digest).versions; "                                    \
    "  exec 9>\"$list.lock\" </dev/null; flock 9; touch \"$list\"; "                               \
    "  grep -q \"^$run \" \"$list\" || { "                                                         \
    "    version=$(\"$@\") || version=$(tail -n 1 \"$list\" | cut -d' ' -f2); "                    \
    "    echo \"$run $version\" >>\"$list\"; "                                                     \
    "  }; "                                                                                        \
    "  sed -n \"s/^$run //p\" \"$list\"; "                                                         \
    "); "

/* The command `digest` came with enroot 4.0. */
#define DEFINE_PIN_TAG                                                                             \
    "ask_registry() { timeout 30 enroot digest -- \"docker://${image#docker://}\" 2>/dev/null | "  \
    "  grep -x 'sha256:[0-9a-f]*'; }; "                                                            \
    "pin_tag() { case $image in *@sha256:*) ;; *) "                                                \
    "  version=$(pin_version ask_registry); image=$image${version:+@$version};; "                  \
    "esac; }; "

/* Apptainer's own --unsquash would unpack the image for each rank. Hosts that share the cache share
 * one copy. Apptainer tells no version, but it makes one SIF file for each, whose header holds an
 * id. With its cache turned off, every run would have a new id and leave a new copy. */
static const char unpack_for_apptainer[] = READ_ARGUMENTS DEFINE_CACHE
    "set -e; open_cache; "
    "read_header() ( "
    "  place=$(mktemp -d) || exit; trap 'rm -rf \"$place\"' EXIT; "
    "  \"$runtime\" pull \"$place/image.sif\" \"$image\" >&2 && "
    "    head -c 128 \"$place/image.sif\" | digest; "
    "); "
    "version=$(stat -L -c '%s %y' \"$image\" 2>/dev/null) || { "
    "  [ -z \"$APPTAINER_DISABLE_CACHE$SINGULARITY_DISABLE_CACHE\" ] || exit; "
    "  version=$(pin_version read_header); "
    "}; "
    "root=$cache/$(echo \"$image $version\" | digest); "
    "(flock 9; [ -d \"$root\" ] || { "
    "  \"$runtime\" build --force --fix-perms --sandbox \"$root.part\" \"$image\"; "
    "  mv \"$root.part\" \"$root\"; "
    "}) 9>\"$root.lock\" </dev/null; "
    "echo; echo \"" IMAGE_UNPACKED "$root\"";

/* An import is shared by the hosts that share the cache. An unpacked image has its host in its
 * name, so that hosts need not take turns. --rc passes over the image's entry point. */
static const char start_enroot[] = READ_ARGUMENTS DEFINE_CACHE DEFINE_PIN_TAG
    "set -e; open_cache; "
    "case $image in docker://*) "
    "  pin_tag; file=$cache/$(printf %s \"$image\" | digest).sqsh; "
    "  (flock 9; [ -f \"$file\" ] || { rm -f \"$file.part\"; "
    "    \"$runtime\" import -o \"$file.part\" -- \"$image\"; mv \"$file.part\" \"$file\"; "
    "  }) 9>\"$file.lock\" </dev/null; "
    "  image=$file;; "
    "esac; "
    "name=rankrun-$({ uname -n; stat -L -c '%n %s %y' \"$image\"; } | digest); "
    "(flock 9; [ -f \"$cache/$name.rc\" ] && \"$runtime\" list | grep -q -x \"$name\" || { "
    "  rm -f \"$cache/$name.rc\"; \"$runtime\" create --force --name \"$name\" -- \"$image\"; "
    "  echo 'exec \"$@\"' >\"$cache/$name.rc\"; "
    "}) 9>\"$cache/$name.lock\" </dev/null; "
    "echo; echo " HOLDER_FETCHED "; "
    "exec \"$runtime\" start --rc \"$cache/$name.rc\" \"$@\" -- \"$name\" /bin/sh -c \"$holder\"";

/* Each host's store keeps a tag until the user pulls it again, so the hosts' ids are compared. An
 * image under localhost/ was built on its host, and has an id of its own. With these flags for
 * cgroups, no process leaves the job for a scope of systemd. */
static const char start_podman[] = READ_ARGUMENTS
    "\"$runtime\" image exists \"$image\" 2>/dev/null || case $image in "
    "  localhost/*) echo 'this host has no such image; see podman images'; exit 1;; "
    "  *) image=$(\"$runtime\" pull -- \"$image\" </dev/null) || exit;; "
    "esac; "
    "case $image in localhost/*) ;; *) "
    "  echo; \"$runtime\" image inspect --format '" HOLDER_IMAGE_ID "{{.Id}}' \"$image\";; "
    "esac; "
    "echo; echo " HOLDER_FETCHED "; "
    "exec \"$runtime\" --cgroup-manager=cgroupfs run --cgroups=no-conmon --rm "
    "--interactive --log-driver=none --network=host "
    "--volume=/dev/shm:/dev/shm "
    "--pid=host --uts=host --security-opt=label=disable --entrypoint=/bin/sh \"$@\" "
    "-- \"$image\" -c \"$holder\"";

/* pyxis keeps a named container, so a restart does not fetch it again, and a rank that saves its
 * work does not lose its files when Slurm ends the holder's step. Without no_exec, a second run
 * would get the first one's mounts. */
static const char start_pyxis[] = READ_ARGUMENTS DEFINE_CACHE DEFINE_PIN_TAG
    "[ -e \"$image\" ] || { open_cache && pin_tag; }; "
    "name=$({ uname -n; stat -L -c '%n %s %y' \"$image\" 2>/dev/null || echo \"$image\"; } | "
    "  sha256sum | cut -c1-16); "
    "exec \"$runtime\" --overlap --nodes=1 --ntasks=1 --ntasks-per-node=1 "
    "--nodelist=\"$SLURMD_NODENAME\" --immediate=60 --mpi=none --cpu-bind=none --unbuffered "
    "--container-image=\"$image\" --no-container-entrypoint --no-container-remap-root "
    "--container-name=\"rankrun-$name:no_exec\" --container-readonly "
    "--container-env=NVIDIA_VISIBLE_DEVICES,NVIDIA_DRIVER_CAPABILITIES "
    "\"$@\" /bin/sh -c \"$holder\"";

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
     start_enroot,
     add_enroot_flags,
     1},
    {RUNTIME_PYXIS, {"srun"}, IMAGE_SQUASHFS | IMAGE_REGISTRY, start_pyxis, add_pyxis_flags, 1},
    {RUNTIME_PODMAN,
     {"podman"},
     IMAGE_REGISTRY | IMAGE_ARCHIVE | IMAGE_OF_PODMAN,
     start_podman,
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

void runtime_add_holder_command(const struct runtime_kind *kind,
                                const struct holder_request *request, struct strv *argv)
{
    strv_add_each(argv, "/bin/sh", "-c", kind->holder_script, "sh", request->program,
                  request->image, request->run_id, holder);
    kind->add_flags(request, argv);
}

void runtime_add_unpack_command(const char *program, const char *image, const char *run_id,
                                struct strv *argv)
{
    strv_add_each(argv, "/bin/sh", "-c", unpack_for_apptainer, "sh", program, image, run_id, "");
}
