"""--container with real rootless podman, and with stand-ins for enroot and pyxis.

TEST_ENROOT names the directory of a real enroot, which is then used instead.
"""

import hashlib
import io
import json
import os
import re
import shutil
import signal
import subprocess
import tarfile

import pytest
from harness import REPO, TOOLS
from harness.engines import APPTAINER, MPI_LOADERS
from harness.programs import compile_allreduce, gather_files, sums

VARIABLES = ["PATH=/bin:/own/bin", "RANK=9", "MINE=image", "OWN=image", "LD_LIBRARY_PATH=/own/lib"]
REAL_ENROOT = os.environ.get("TEST_ENROOT")


def add_member(archive, name, content):
    member = tarfile.TarInfo(name)
    member.size = len(content)
    archive.addfile(member, io.BytesIO(content))


def build_docker_archive(site, content="inside", tag="localhost/a:1"):
    """Its entry point must not be run."""
    files = gather_files(site, content)
    layer = subprocess.check_output(["tar", "-c", "-C", files, "."])
    config = {
        "os": "linux",
        "architecture": {"x86_64": "amd64", "aarch64": "arm64"}[os.uname().machine],
        "config": {"Env": VARIABLES, "Entrypoint": ["/bin/false"]},
        "rootfs": {"type": "layers", "diff_ids": [f"sha256:{hashlib.sha256(layer).hexdigest()}"]},
    }
    manifest = [{"Config": "config.json", "Layers": ["layer.tar"], "RepoTags": [tag]}]
    with tarfile.open(site.directory / "image.tar", "w") as archive:
        add_member(archive, "layer.tar", layer)
        add_member(archive, "config.json", json.dumps(config).encode())
        add_member(archive, "manifest.json", json.dumps(manifest).encode())


def use_podman(site):
    """Each host has a store of its own. The user cannot write to the machine's cgroups."""
    build_docker_archive(site)
    site.write(
        "containers.conf",
        """
        [containers]
        default_ulimits = []
        [engine]
        events_logger = "none"
        lock_type = "file"
        runtime = "runc"
        """,
    )
    own = f"/var/tmp/{site.directory.name}-$(hostname)"
    setup = (
        f"export CONTAINERS_CONF=$PWD/containers.conf STORAGE_DRIVER=vfs XDG_DATA_HOME={own}/data"
        f" XDG_RUNTIME_DIR={own}/run; mkdir -p -m 700 {own}/run"
    )
    return [
        "--setup",
        setup,
        "--container-runtime",
        "podman",
        "--container",
        "docker-archive:image.tar",
    ]


def build_squashfs(site, content="inside"):
    files = gather_files(site, content)
    (files / "etc/environment").write_text("".join(f"{entry}\n" for entry in VARIABLES))
    (files / "etc/rc").write_text("exit 1\n")
    (files / "etc/fstab").touch()
    image = site.directory / "a:1.sqsh"
    subprocess.run(["mksquashfs", files, image, "-quiet", "-noappend"], check=True)


def use_enroot(site, runtime="enroot", image="a:1.sqsh"):
    build_squashfs(site)
    (site.directory / "bin").mkdir()
    for name in {"enroot": ["enroot"], "pyxis": ["enroot", "srun"]}[runtime]:
        shutil.copy(REPO / "tests/stand-ins/enroot", site.directory / "bin" / name)
    programs = REAL_ENROOT if REAL_ENROOT and runtime == "enroot" else "$PWD/bin"
    setup = (
        f"export PATH={programs}:$PATH STAND_IN_REGISTRY=$PWD XDG_CACHE_HOME=$PWD/cache"
        " ENROOT_DATA_PATH=$PWD/data ENROOT_RUNTIME_PATH=$PWD/run"
    )
    if runtime == "pyxis":
        site.allocate("--nodelist=node[1-2]", "--nodes=2", "--cpus-per-task=8")
        setup = f'[ -z "$SLURMD_NODENAME" ] || {{ {setup}; }}'
    return ["--setup", setup, "--container-runtime", runtime, "--container", image]


@pytest.fixture(params=["podman", "enroot"])
def inside(request, remote):
    return {"podman": use_podman, "enroot": use_enroot}[request.param](remote)


def test_variables_mounts_and_the_images_paths(remote, inside):
    odd = "a  b $(touch evaluated) `id` $HOME \"' \\ ,=\nnext"
    remote.write(
        "a set/tool",
        """
        #!/bin/sh
        touch /data/new 2>/dev/null && exit 1
        cat /etc/image
        printf '%s\\n' $RANK "$MINE" "$INHERITED" $OWN "$1" $PWD $PATH $LD_LIBRARY_PATH
        """,
    )
    (remote.directory / "a set").chmod(0o777)
    options = ["-e", f"MINE={odd}", "--mount", "a set:/data:ro", "--prepend", "PATH=/data"]
    env = {"INHERITED": odd, "OWN": "caller", "LD_LIBRARY_PATH": "/callers"}
    job = remote.run(*remote.ranks(2), *inside, *options, "tool", odd, env=env)
    for rank in (0, 1):
        wanted = ["inside", rank, odd, odd, "image", odd, remote.directory, "/data:/bin:/own/bin"]
        assert job.log(rank).decode() == "".join(f"{each}\n" for each in [*wanted, "/own/lib"])
    assert "left running" not in job.err
    assert not (remote.directory / "evaluated").exists()
    job.assert_nothing_left()


def test_a_stop_reaches_each_rank_once_and_leaves_nothing(remote, inside):
    script = "trap 'cat /etc/image; exit 0' TERM; (setsid sleep 600 &); echo up; sleep 600 & wait"
    options = [*remote.ranks(2), *inside, "-e", "A_TOKEN=hunter2hunter2"]
    job = remote.start(*options, "sh", "-c", script).wait_for_output("] up\n", 2)
    assert not [each for each in job.processes() if b"hunter2" in each.arguments]
    assert job.signal(signal.SIGTERM).wait(0).out.count("inside") == 2
    job.assert_nothing_left()


def test_podman_keeps_no_container_of_a_rank_that_had_to_be_killed(remote):
    podman = use_podman(remote)
    script = "trap '' TERM; echo up; sleep 600"
    job = remote.start(*remote.ranks(1), *podman, "--grace", 0.2, "sh", "-c", script)
    job.wait_for_output("up\n").signal(signal.SIGTERM).wait(143)
    job.assert_nothing_left()
    assert remote.run(*remote.ranks(1), *podman[:2], "podman", "ps", "-a", "-q").out == ""


def test_apptainers_ranks_run_the_file_that_was_fetched(here):
    build_docker_archive(here)
    calls = here.directory / "calls"
    here.write(
        "bin/apptainer",
        f'#!/bin/sh\necho "$*" >>{calls}\nexec {TOOLS}/apptainer/bin/apptainer "$@"\n',
    )
    options = [*APPTAINER, "--prepend", "PATH=bin", "--container", "docker-archive:image.tar"]
    assert here.run("-n", 2, *options, "cat", "/etc/image").out.count("inside") == 2
    assert len(re.findall(r"\.apptainer/cache/\S+ cat /etc/image", calls.read_text())) == 2
    assert "unknown flag" in here.refuse(*options, "--container-arg=--bogus", "true")
    assert not list(here.directory.glob(".cache/rankrun/images/*/"))


def test_apptainer_restarts_with_the_same_image_although_its_source_is_gone(here):
    build_docker_archive(here)
    options = [*APPTAINER, "--container", "docker-archive:image.tar", "--restarts", 1]
    script = "cat /etc/image; rm -f image.tar; [ $RANKRUN_ATTEMPT = 1 ]"
    assert here.run(*options, "sh", "-c", script).lines == ["inside", "inside"]
    assert "image.tar" in here.refuse(*options, "true")


def test_podman_asks_no_registry_for_an_image_of_its_own(remote):
    said = remote.refuse(*remote.ranks(1), *use_podman(remote)[:-1], "localhost/typo:1", "true")
    assert "this host has no such image" in said


def test_an_all_reduce_and_a_restart(remote, inside):
    program = compile_allreduce(remote, "mpich")
    options = ["--mpi", *MPI_LOADERS["mpich"], *inside, "--mount", TOOLS / "mpich", "--restarts", 1]
    script = f"[ $RANKRUN_ATTEMPT = 1 ] && exec {program}"
    assert remote.run(*remote.ranks(4), *options, "sh", "-c", script).lines == sums(4)


def test_the_hook_reports_an_exception(remote, inside):
    remote.write("train.py", "import sys\nsys.stderr = open('/dev/null', 'w')\n{}['absent']\n")
    python = ["--mount", TOOLS / "frameworks", "--prepend", f"PATH={TOOLS}/frameworks/bin"]
    job = remote.run(*remote.ranks(1), *inside, *python, "train.py", status=1)
    assert "KeyError: 'absent'" in job.err


@pytest.mark.skipif(bool(REAL_ENROOT), reason="there is no registry")
def test_an_image_is_fetched_once_and_that_is_not_timed(remote):
    options = [
        *remote.ranks(4),
        *use_enroot(remote, image="example.org/team/a:1"),
        "cat",
        "/etc/image",
    ]
    remote.write(
        "bin/cp", '#!/bin/sh\necho 50%; until [ -e go ]; do sleep 0.1; done; /bin/cp "$@"\n'
    )
    job = remote.start("--start-timeout", 17, *options).wait_for_output("still fetching")
    job.wait_for_output("still fetching", 2)  # which comes after 18 s at the earliest
    remote.write("go", "")
    assert job.wait().out.count("inside") == 4
    assert remote.run(*options).out.count("inside") == 4
    calls = sorted((remote.directory / "calls").read_text().splitlines())
    assert calls == ["create node1", "create node2", "import docker://example.org#team/a:1"]


@pytest.mark.skipif(bool(REAL_ENROOT), reason="there is no registry")
@pytest.mark.parametrize("runtime", ["enroot", "pyxis"])
def test_a_tag_that_was_pushed_again_is_for_the_next_run_and_not_for_a_restart(remote, runtime):
    inside = use_enroot(remote, runtime, "example.org/team/a:1")
    options = [*remote.ranks(2), *inside]
    script = "cat /etc/image; until [ -e pushed ]; do sleep 0.1; done; [ $RANKRUN_ATTEMPT = 1 ]"
    job = remote.start(*options, "--restarts", 1, "sh", "-c", script).wait_for_output("inside", 2)
    build_squashfs(remote, "newer")
    remote.write("pushed", "")
    assert job.wait(0).out.count("inside") == 4
    assert remote.run(*options, "cat", "/etc/image").out.count("newer") == 2
    remote.write("a:1.sqsh", "")  # a version that no host can unpack
    remote.write("bin/cp", "#!/bin/sh\nexit 1\n")
    remote.refuse(*options, "true")
    (remote.directory / "a:1.sqsh").unlink()  # as if the registry were down
    job = remote.run(*options, "cat", "/etc/image")
    assert job.out.count("newer") == 2 and "cannot ask for the current version" in job.err


def test_without_fuse_an_archive_that_was_built_again_is_unpacked_again(here):
    """The wrapper makes real Apptainer fail as it does where an image file cannot be mounted."""
    here.write(
        "bin/apptainer",
        f"""
        #!/bin/sh
        case $* in *exec*docker-archive:*) echo "FATAL: squashfuse failed" >&2; exit 255;; esac
        PATH={TOOLS}/apptainer/bin:$PATH exec {TOOLS}/apptainer/bin/apptainer "$@"
        """,
    )
    line = ["--prepend", "PATH=bin", "--container", "docker-archive:image.tar", "cat", "/etc/image"]
    build_docker_archive(here)
    other_cache = {"APPTAINER_CACHEDIR": here.directory / "other"}
    assert here.run(*line).out == here.run(*line, env=other_cache).out == "inside\n"
    build_docker_archive(here, "newer")
    assert here.run(*line).out == "newer\n"
    assert len(list(here.directory.glob(".cache/rankrun/images/*/"))) == 2


def test_hosts_whose_podman_has_different_images_under_one_tag_are_refused(remote):
    options = use_podman(remote)[:2]
    for host, content in [("node1", "inside"), ("node2", "older")]:
        build_docker_archive(remote, content, "registry.invalid/a:1")
        remote.run("-H", host, *options, "podman", "load", "-i", "image.tar")
    options += ["--container-runtime", "podman", "--container", "registry.invalid/a:1"]
    said = remote.refuse(*remote.ranks(2), *options, "true")
    assert "the hosts differ in the container's image: node1: " in said and "podman pull" in said


@pytest.mark.skipif(bool(REAL_ENROOT), reason="there is no registry")
def test_hosts_with_caches_of_their_own_must_get_one_version(remote):
    inside = use_enroot(remote, image="example.org/team/a:1")
    inside[1] += " STAND_IN_REGISTRY=$PWD/$(hostname) XDG_CACHE_HOME=$PWD/$(hostname)"
    for host in ("node1", "node2"):
        build_squashfs(remote, host)
        (remote.directory / host).mkdir()
        (remote.directory / host).chmod(0o777)
        (remote.directory / "a:1.sqsh").rename(remote.directory / host / "a:1.sqsh")
    assert "differ in the container's image" in remote.refuse(*remote.ranks(2), *inside, "true")


def test_roles_have_their_own_archives_under_one_name(here):
    for role in "ab":
        build_docker_archive(here, role)
        (here.directory / role).mkdir()
        (here.directory / "image.tar").rename(here.directory / role / "image.tar")
    roles = {role: {"chdir": role, "command": ["cat", "/etc/image"]} for role in "ab"}
    here.write("job.yaml", json.dumps({"container": "docker-archive:image.tar", "roles": roles}))
    assert [line[-1] for line in here.run(*APPTAINER, "-f", "job.yaml").lines] == ["a", "b"]


def test_a_cache_that_cannot_be_written_is_named(remote):
    inside = use_enroot(remote)
    inside[1] += " XDG_CACHE_HOME=/proc"
    assert "--env XDG_CACHE_HOME=" in remote.refuse(*remote.ranks(1), *inside, "true")


def test_the_plan_names_the_program_inside(remote):
    plan = remote.run("plan", *remote.ranks(1), *use_enroot(remote), "cat").out
    assert "program:  cat in " in plan


def test_pyxis_is_asked_once_on_each_node(remote):
    options = use_enroot(remote, "pyxis")
    show = ["sh", "-c", "echo $(cat /etc/image /data/dot)$PYTHONHOME"]
    remote.write("set/dot", ".")
    options += ["--mount", "set:/data"]
    job = remote.run(*remote.ranks(4), *options, *show, env={"PYTHONHOME": "/hosts"})
    assert job.out.count("inside .\n") == 4
    assert len((remote.directory / "calls").read_text().splitlines()) == 2


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("--container a.sqsh", "a.sqsh needs enroot or pyxis, and none is here"),
        ("--container a.sqsh --container-runtime podman", "podman cannot run"),
        ("--container a.sqsh --container-runtime pyxis", "on a node of a Slurm job"),
        ("--container ubuntu", "needs its tag"),
    ],
)
def test_a_runtime_that_does_not_fit_is_explained(here, arguments, words):
    here.write("a.sqsh", "")
    assert words in here.refuse(*arguments.split(), "true", env={"PATH": "/usr/bin:/bin"})


def test_an_image_that_the_runtime_cannot_read_is_refused_with_its_words(remote, inside):
    for name in ("image.tar", "a:1.sqsh"):
        remote.write(name, "no image")
    assert "cannot start" in remote.refuse(*remote.ranks(2), *inside, "true")
