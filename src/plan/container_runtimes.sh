#!/bin/sh
# Fetches an image and starts its holder. The binary carries this script, and an agent runs it as
#
#     sh -c SCRIPT sh FUNCTION RUNTIME IMAGE RUN_ID [FLAG...]
#
# The flags are for the runtime. container_runtimes.h names the lines that the agent looks for.
function=$1 runtime=$2 image=$3 run=$4
shift 4
cache=${XDG_CACHE_HOME:-$HOME/.cache}/rankrun/images

# Slurm signals every process of a job, and the container must outlast the ranks. The holder ends
# when its input closes, which also happens when the agent is killed.
holder="trap '' HUP INT TERM USR1 USR2; echo; echo rankrun-holder=\$\$; read _"

# A runtime's progress bar may have left its line open.
tell_agent() { printf '\nrankrun-%s\n' "$1" >&2; }

open_cache() {
    (umask 77 && mkdir -p "$cache" && [ -w "$cache" ]) && return
    echo "cannot write to $cache; choose another place with --env XDG_CACHE_HOME=DIRECTORY"
    return 1
}

# The name of a copy of the image. The arguments are all that sets this copy apart from others. The
# name starts as the image's own does, so that people can tell which copies to delete.
name_copy() {
    printf '%s-%s' "$(printf %s "${image##*[/#]}" | tr -c 'A-Za-z0-9._' - | cut -c1-40)" \
        "$(echo "$image $*" | sha256sum | cut -c1-16)"
}

is_archive() {
    case $image in docker-archive:* | docker-daemon:* | oci-archive:* | oci:*) ;; *) false ;; esac
}

describe_file() { stat -L -c '%n %s %y' "$1" 2>/dev/null; }

# find_latest_copy HAS_COPY LIST: prints the latest version for which the function HAS_COPY succeeds.
# An archive has no such version, because its path may have led to another file in an earlier run.
find_latest_copy() {
    if is_archive; then return 0; fi
    tac "$2" | while read -r earlier version; do
        "$1" "$version" || continue
        tell_agent "warning=cannot ask for the current version of $image, so this run uses the same copy as run $earlier"
        echo "$version"
        break
    done
}

# pin_version ASK HAS_COPY [FLAG...]: prints the version of a named image that this run uses.
#
# A tag may be pushed again. So the first host of a run calls the function ASK for the current
# version. Restarts, and hosts that share the cache, take that version from a list.
pin_version() (
    ask=$1 has_copy=$2
    shift 2
    # Each role may have its own directory, and a tag has an image for each architecture.
    list=$cache/$(name_copy "$ask" "$(uname -m)" "$(is_archive && pwd)").versions
    exec 9>"$list.lock" </dev/null
    flock 9
    touch "$list"
    if ! grep -q "^$run " "$list"; then
        version=$("$ask" "$@") || version=$(find_latest_copy "$has_copy" "$list")
        echo "$run $version" >>"$list"
    fi
    sed -n "s/^$run //p" "$list" | head -n 1 # where locks do not work, each host adds a line
)

# Apptainer

# Apptainer tells no version, but keeps one SIF file for each in its cache.
locate_sif() {
    for way in '' --userns; do
        # shellcheck disable=SC2016
        said=$("$runtime" exec $way "$@" "$image" /bin/sh -c \
            'echo; echo "${APPTAINER_CONTAINER:-$SINGULARITY_CONTAINER}"') && break
    done
    file=$(printf '%s\n' "$said" | tail -n 1) # the image's own scripts may have printed too
    is_file "$file" && echo "$file"
}

is_file() { [ -f "$1" ]; }

# With the name, each rank and each restart would ask the registry, and might get another image.
fetch_for_apptainer() {
    open_cache && file=$(pin_version locate_sif is_file "$@") && is_file "$file" &&
        tell_agent "local-image=$file"
}

# Where a SIF file cannot be mounted, locate_sif fails. The file is then known by the id in the header
# of a copy. Its name is a digest of the image, and so is the same in every cache.
name_sif() (
    place=$(mktemp -d) || exit
    trap 'rm -rf "$place"' EXIT
    "$runtime" pull "$place/image.sif" "$image" >&2 || exit
    for store in "$APPTAINER_CACHEDIR" "${APPTAINER_CONFIGDIR:-$HOME/.apptainer}" \
        "$SINGULARITY_CACHEDIR" "$HOME/.singularity"; do
        for file in "${store:-$place}"/cache/*/*; do
            cmp -s -n 128 "$file" "$place/image.sif" && echo "${file##*/}" && exit
        done
    done
    echo "$image is not in Apptainer's cache, so each rank has to unpack it" >&2
    exit 1
)

is_unpacked() { [ -d "$cache/$(name_copy "$1")" ]; }

# Apptainer's own --unsquash would unpack the image for each rank. Hosts that share the cache share
# one copy.
unpack_for_apptainer() {
    set -e
    open_cache
    if ! version=$(describe_file "$image"); then
        version=$(pin_version name_sif is_unpacked)
        [ -n "$version" ]
    fi
    root=$cache/$(name_copy "$version")
    (
        flock 9
        if [ ! -d "$root" ]; then
            "$runtime" build --force --fix-perms --sandbox "$root.part" "$image"
            mv "$root.part" "$root"
        fi
    ) 9>"$root.lock" </dev/null
    tell_agent "local-image=$root"
}

# enroot and pyxis

# The command `digest` came with enroot 4.0.
read_digest() {
    case $image in
        *@sha256:*) ;;
        *) timeout 30 enroot digest -- "docker://${image#docker://}" 2>/dev/null |
            grep -x 'sha256:[0-9a-f]*' ;;
    esac
}

# Hosts with different caches may have got different versions.
tell_version() { [ -z "$version" ] || tell_agent "image-id=${version#sha256:}"; }

is_imported() { [ -f "$cache/$(name_copy "$1").sqsh" ]; }

# An import is shared by the hosts that share the cache. An unpacked image has its host in its name,
# so that hosts need not take turns. --rc passes over the image's entry point.
start_enroot() {
    set -e
    open_cache
    file=$image
    case $image in docker://*)
        version=$(pin_version read_digest is_imported)
        file=$cache/$(name_copy "$version").sqsh
        (
            flock 9
            if [ ! -f "$file" ]; then
                rm -f "$file.part"
                "$runtime" import -o "$file.part" -- "$image${version:+@$version}"
                mv "$file.part" "$file"
            fi
        ) 9>"$file.lock" </dev/null
        tell_version
        ;;
    esac
    name=rankrun-$(name_copy "$(uname -n)" "$(describe_file "$file")")
    (
        flock 9
        if [ ! -f "$cache/$name.rc" ] || ! "$runtime" list | grep -q -x -F "$name"; then
            rm -f "$cache/$name.rc"
            "$runtime" create --force --name "$name" -- "$file"
            echo 'exec "$@"' >"$cache/$name.rc"
        fi
    ) 9>"$cache/$name.lock" </dev/null
    tell_agent fetched
    exec "$runtime" start --rc "$cache/$name.rc" "$@" -- "$name" /bin/sh -c "$holder"
}

name_pyxis_container() { echo "rankrun-$(name_copy "$(uname -n)" "$1")"; }

is_pyxis_container() { enroot list 2>/dev/null | grep -q -F "$(name_pyxis_container "$1")"; }

# pyxis keeps a named container, so a restart does not fetch it again, and a rank that saves its work
# does not lose its files when Slurm ends the holder's step. Without no_exec, a second run would get
# the first one's mounts.
start_pyxis() {
    version=
    if [ ! -e "$image" ]; then
        open_cache || exit
        version=$(pin_version read_digest is_pyxis_container)
        tell_version
    fi
    exec "$runtime" --overlap --nodes=1 --ntasks=1 --ntasks-per-node=1 \
        --nodelist="$SLURMD_NODENAME" --immediate=60 --mpi=none --cpu-bind=none --unbuffered \
        --container-image="$image${version:+@$version}" \
        --container-name="$(name_pyxis_container "$version$(describe_file "$image")"):no_exec" \
        --no-container-entrypoint --no-container-remap-root --container-readonly \
        --container-env=NVIDIA_VISIBLE_DEVICES,NVIDIA_DRIVER_CAPABILITIES \
        "$@" /bin/sh -c "$holder"
}

# podman

# Each host's store keeps a tag until the user pulls it again, so the hosts' ids are compared. An
# image under localhost/ was built on its host, and has an id of its own. With these flags for
# cgroups, no process leaves the job for a scope of systemd.
start_podman() {
    case $image in
        localhost/*)
            if ! "$runtime" image exists "$image"; then
                echo 'this host has no such image; see podman images'
                exit 1
            fi
            ;;
        *)
            "$runtime" image exists "$image" 2>/dev/null ||
                image=$("$runtime" pull -- "$image" </dev/null) || exit
            tell_agent "image-id=$("$runtime" image inspect --format '{{.Id}}' "$image")"
            ;;
    esac
    tell_agent fetched
    exec "$runtime" --cgroup-manager=cgroupfs run --cgroups=no-conmon --rm --interactive \
        --log-driver=none --network=host --volume=/dev/shm:/dev/shm --pid=host --uts=host \
        --security-opt=label=disable --entrypoint=/bin/sh "$@" -- "$image" -c "$holder"
}

"$function" "$@"
