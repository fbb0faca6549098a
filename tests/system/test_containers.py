"""--container, with real Apptainer."""

import json
import signal

import pytest
from harness import TOOLS
from harness.engines import APPTAINER, MPI_LOADERS
from harness.programs import build_image, compile_allreduce, gather_files, sums
from harness.topology import frontier, nvidia_server


def inside(site):
    return [*APPTAINER, "--container", build_image(site)]


@pytest.mark.launchers
def test_variables_and_arguments_arrive_intact(site):
    odd = "a  b $(touch evaluated) `id` $HOME \"' \\ ,="
    show = 'cat /etc/image; printf "%s\\n" $RANK "$MINE" "$INHERITED" $OWN "$1" $PWD'
    options = [*site.ranks(2), *inside(site), "-e", f"MINE={odd}"]
    job = site.run(*options, "sh", "-c", show, "-", odd, env={"INHERITED": odd})
    for rank in (0, 1):
        expected = ["inside", str(rank), odd, odd, "image", odd, str(site.directory)]
        assert job.log(rank).decode().splitlines() == expected
    assert not (site.directory / "evaluated").exists()


@pytest.mark.parametrize(
    ("mpi", "way"),
    [
        ("mpich", "ssh"),
        *(pytest.param(mpi, "srun", marks=pytest.mark.full) for mpi in ("mpich", "intel-mpi")),
        *(pytest.param(mpi, "ssh", marks=pytest.mark.full) for mpi in ("openmpi5", "intel-mpi")),
    ],
)
def test_an_all_reduce(remote, mpi, way):
    if way == "srun":
        remote.allocate("--nodelist=node[1-2]", "--nodes=2", "--cpus-per-task=8")
    options = [
        *remote.ranks(4),
        "--mpi",
        *MPI_LOADERS[mpi],
        *inside(remote),
        "--mount",
        TOOLS / mpi,
    ]
    assert remote.run(*options, compile_allreduce(remote, mpi)).lines == sums(4)


def test_worlds_of_one_are_refused_also_for_a_program_on_the_images_path(here):
    compile_allreduce(here, "mpich")
    options = [*inside(here), "--mount", ".:/data", "--prepend", "PATH=/data"]
    assert "allreduce is linked with libmpi.so.12" in here.refuse("-n", 2, *options, "allreduce")


def test_a_venv_whose_python_the_image_lacks_is_refused(here):
    said = here.refuse(*inside(here), "--venv", TOOLS / "torch", "true")
    assert "was made from is not in the container" in said


def test_a_venv_is_used_whatever_becomes_of_its_variable(here):
    here.write("venv/bin/python", "#!/bin/sh\necho mine\n")
    options = [*inside(here), "--venv", "venv", "--unset", "VIRTUAL_ENV"]
    assert here.run(*options, "python").out == "mine\n"


def test_a_path_given_with_env_holds_only_inside(here):
    path = {"PATH": f"{TOOLS}/apptainer/bin:/usr/bin:/bin"}
    options = ["--container", build_image(here), "-e", "PATH=/bin:/x"]
    assert here.run(*options, "sh", "-c", "echo $PATH", env=path).out == "/bin:/x\n"


def test_an_image_file(remote):
    build_image(remote, "image.sif")
    job = remote.run(*remote.ranks(2), *APPTAINER, "--container", "image.sif", "cat", "/etc/image")
    assert job.lines == ["[0] inside", "[1] inside"]


def test_without_fuse_an_image_is_unpacked_once(remote):
    """The wrapper makes real Apptainer fail as it does where an image file cannot be mounted."""
    build_image(remote, "image.sif")
    remote.write(
        "bin/apptainer",
        f"""
        #!/bin/sh
        case $* in
            build*) echo x >>builds; echo extracting; until [ -e go ]; do sleep 0.1; done;;
            *"image.sif "*) echo "FATAL: squashfuse failed" >&2; exit 255;;
        esac
        PATH={TOOLS}/apptainer/bin:$PATH exec {TOOLS}/apptainer/bin/apptainer "$@"
        """,
    )
    options = [*remote.ranks(4), "--setup", "export PATH=$PWD/bin:$PATH XDG_CACHE_HOME=$PWD/cache"]
    options += ["--container", "image.sif", "cat", "/etc/image"]
    job = remote.start(*options).wait_for_output("still fetching or unpacking")
    remote.write("go", "")
    assert job.wait().out.count("inside") == remote.run(*options).out.count("inside") == 4
    assert (remote.directory / "builds").read_text() == "x\n"
    job.assert_nothing_left()


def test_mounts_and_path_options(remote):
    remote.write("set/tool", "#!/bin/sh\ntouch /data/new 2>/dev/null || echo $LD_LIBRARY_PATH\n")
    (remote.directory / "set").chmod(0o777)
    options = ["--mount", "set:/data:ro", "--prepend", "PATH=/data"]
    options += ["--prepend", "LD_LIBRARY_PATH=/data/lib"]
    job = remote.run(*remote.ranks(1), *inside(remote), *options, "tool")
    assert job.out.startswith("/data/lib:/own/lib:")


def test_a_stop_reaches_the_program_and_leaves_nothing(site):
    script = "trap 'echo saved; exit 0' TERM; (setsid sleep 600 &); echo up; sleep 600 & wait"
    job = site.start(*site.ranks(2), *inside(site), "sh", "-c", script)
    job.wait_for_output("] up\n", 2)
    assert job.signal(signal.SIGTERM).wait(0).out.count("saved") == 2
    job.assert_nothing_left()


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        ("--container none.sif true", 125, "cannot read the image"),
        ("--container junk true", 125, "apptainer cannot start"),
        ("--container image --mount /no/such true", 125, "--mount: /no/such does not exist"),
        ("--container image --container-arg=--bogus true", 125, "unknown flag: --bogus"),
        ("--container image gcc", 127, "gcc is not in the container"),
        ("--container image -m x", 127, "neither python3 nor python is on PATH in the container"),
        ("--container image --unset PATH true", 125, "needs apptainer or singularity"),
    ],
)
def test_a_fault_names_the_hosts(remote, arguments, status, words):
    build_image(remote)
    remote.write("junk", "no image")
    loader = () if "--unset" in arguments else APPTAINER
    said = remote.refuse(*remote.ranks(2), *loader, *arguments.split(), status=status)
    assert "node1,node2: " in said
    assert words in said


def test_an_image_that_would_drop_the_ranks_variables_is_refused(here):
    said = here.refuse(*APPTAINER, "--container", gather_files(here), "true")
    assert "does not let variables in" in said


@pytest.mark.parametrize(
    ("machine", "options", "flags"),
    [
        (nvidia_server, [], ["--nv"]),
        (frontier, [], ["--rocm"]),
        (frontier, ["--accelerator=cpu"], []),
    ],
)
def test_gpu_flags_follow_the_plan(here, machine, options, flags):
    xml = machine().save(here.directory / "machine.xml")
    job = here.run("plan", "--json", "--topology", xml, *options, "--container", "x.sif", "true")
    argv = json.loads(job.out)["ranks"][0]["argv"]
    assert [word for word in argv if word in ("--nv", "--rocm")] == flags
