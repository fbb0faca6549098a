"""One MPI_COMM_WORLD across hosts, under each real MPI and each way of launching it."""

import json
import os
import signal
import subprocess

import pytest
from harness import TOOLS, wait_for
from harness.engines import MPI_LOADERS, MPICH
from harness.programs import compile_allreduce, sums

EVERY_MPI = pytest.mark.parametrize("mpi", MPI_LOADERS)
BOTH_WAYS = pytest.mark.parametrize("way", ["ssh", "srun"])


def start(site, mpi, way, count, *arguments, options=()):
    if way == "srun":
        site.allocate("--nodelist=node[1-2]", "--nodes=2", "--cpus-per-task=8")
    program = compile_allreduce(site, mpi)
    return site.start(*site.ranks(count), "--mpi", *MPI_LOADERS[mpi], *options, program, *arguments)


@EVERY_MPI
@BOTH_WAYS
def test_an_all_reduce_over_uneven_hosts(remote, mpi, way):
    def list_socket_directories():
        return set(remote.lab.sh("node1", "ls /dev/shm | grep rankrun || true").split())

    of_earlier_tests = list_socket_directories()
    job = start(remote, mpi, way, 3).wait()
    assert job.lines == sums(3)
    launcher = "openmpi" if mpi.startswith("openmpi") else "hydra"
    assert job.record["plan"]["engine"] == ("slurm" if way == "srun" else launcher)
    job.assert_nothing_left()
    assert list_socket_directories() <= of_earlier_tests


@EVERY_MPI
def test_on_this_machine_alone(here, mpi):
    assert start(here, mpi, "local", 2).wait().lines == sums(2)


@pytest.mark.parametrize("mpi", ["openmpi4", "openmpi5"])
def test_as_root_from_one_of_the_hosts(remote, mpi):
    remote.login = "root@node1"
    assert start(remote, mpi, "ssh", 4).wait().lines == sums(4)


@pytest.mark.parametrize("mpi", ["openmpi5", "mpich"])
def test_mpirun_inside_an_allocation_needs_no_ssh(own_slurm, mpi):
    own_slurm.lab.firewall("node2", "tcp dport 22 reject")
    engine = ["--engine", "openmpi" if mpi == "openmpi5" else "hydra"]
    assert start(own_slurm, mpi, "srun", 4, options=engine).wait().lines == sums(4)


@pytest.mark.parametrize("mpi", ["openmpi4", "openmpi5"])
def test_a_file_that_names_interfaces_to_avoid_is_respected(own, mpi):
    for host in ("head", "node1", "node2"):
        lines = "btl_tcp_if_exclude = lo,docker0\\noob_tcp_if_exclude=lo,docker0"
        own.lab.sh(f"trainer@{host}", f"mkdir .openmpi; printf '{lines}' >.openmpi/mca-params.conf")
    job = start(own, mpi, "ssh", 2, options=["-e", "OMPI_MCA_pml=ob1"]).wait()
    assert (job.lines, job.err) == (sums(2), "")


@pytest.mark.parametrize("mpi", ["openmpi4", "openmpi5"])
def test_more_hosts_than_open_mpi_starts_at_once(remote, mpi):
    """A limit of 1 stands in for its own of 128."""
    limits = "export OMPI_MCA_plm_rsh_num_concurrent=1 PRTE_MCA_plm_ssh_num_concurrent=1"
    assert start(remote, mpi, "ssh", 2, options=["--setup", limits]).wait().lines == sums(2)


FAILURES = [("exit", 7), ("abort", 7), ("crash", 137)]
QUICK_FAILURES = {("mpich", "exit"), ("openmpi4", "abort"), ("openmpi5", "crash")}


@BOTH_WAYS
@pytest.mark.parametrize(
    ("mpi", "how", "status"),
    [
        pytest.param(
            mpi, how, status, marks=() if (mpi, how) in QUICK_FAILURES else pytest.mark.full
        )
        for mpi in MPI_LOADERS
        for how, status in FAILURES
    ],
)
def test_a_failing_rank_ends_the_job_with_its_own_status(remote, mpi, way, how, status):
    job = start(remote, mpi, way, 3, how, 2).wait(status)
    assert (job.record["cause"]["rank"], job.record["cause"]["host"]) == (2, "node2"), job.err
    job.assert_nothing_left()


def every_launcher(*quick):
    """With --full, each MPI on one host, over ssh and under srun."""
    return pytest.mark.parametrize(
        ("mpi", "way"),
        [
            pytest.param(mpi, way, marks=() if f"{mpi}-{way}" in quick else pytest.mark.full)
            for mpi in MPI_LOADERS
            for way in ("local", "ssh", "srun")
        ],
    )


def site_for(request, way):
    return request.getfixturevalue("here" if way == "local" else "remote")


@every_launcher("openmpi4-ssh", "mpich-ssh", "mpich-srun")
def test_a_rank_that_leaves_without_finalizing_is_named(request, mpi, way):
    job = start(site_for(request, way), mpi, way, 2, "leave", 1).wait(125)
    assert (job.record["cause"]["kind"], job.record["cause"]["rank"]) == ("left-early", 1), job.err
    assert "did not call MPI_Finalize" in job.err
    job.assert_nothing_left()


@every_launcher("openmpi4-local", "mpich-local")
def test_ranks_that_all_end_without_finalizing_have_done_their_work(request, mpi, way):
    assert start(site_for(request, way), mpi, way, 2, "skip", 0).wait().lines == sums(2)


@every_launcher("mpich-local")
def test_a_rank_may_work_on_after_the_others_have_finalized(request, mpi, way):
    beyond_the_agents_look = 17 if mpi.startswith("openmpi") else 3
    job = start(site_for(request, way), mpi, way, 2, "stay", beyond_the_agents_look)
    assert job.wait().lines == sums(2)


def test_a_rank_that_leaves_before_mpi_init_is_named(here):
    program = compile_allreduce(here, "mpich")
    rank = f"[ $RANK = 1 ] || exec {program}"
    job = here.run("-n", 2, "--engine", "hydra", *MPICH, "sh", "-c", rank, status=125)
    assert (job.record["cause"]["kind"], job.record["cause"]["rank"]) == ("left-early", 1), job.err


def link_with(site, name, source, *libraries):
    """Libraries of one function stand in for MPIs that cannot be installed."""
    kind = ["-shared", f"-Wl,-soname,{name}"] if name.startswith("lib") else []
    linking = ["-Wl,--no-as-needed", *libraries, f"-Wl,-rpath,{site.directory}"]
    command = ["gcc", "-w", *kind, site.write("source.c", source), *linking, "-o", name]
    subprocess.run(command, cwd=site.directory, check=True)
    return site.directory / name


@pytest.mark.parametrize(
    "name", ["libmpi_gnu.so.12", "libmpi_intel.so.12", "libmpich_gnu_82.so.3", "libmpi_mpifh.so.40"]
)
def test_each_vendors_library_is_known(here, name):
    library = link_with(here, name, "void MPI_Init(void) {}")
    program = link_with(here, "solver", "int main(void) {}", library)
    assert f"linked with {name}" in here.refuse("-n", 2, "env", "A=1", program)


def test_mpi_behind_a_library_counts_if_that_library_starts_it(here):
    mpi = link_with(here, "libmpi.so.12", "void MPI_Init(void) {} void MPI_Initialized(void) {}")
    calls = "void {0}(void); void call(void) {{ {0}(); }}"
    solver = link_with(here, "libsolver.so", calls.format("MPI_Init"), mpi)
    files = link_with(here, "libfiles.so", calls.format("MPI_Initialized"), mpi)
    said = here.refuse("-n", 2, link_with(here, "solver", "int main(void) {}", solver))
    assert "linked with libmpi.so.12 through libsolver.so" in said
    here.run("-n", 2, link_with(here, "reader", "int main(void) {}", files))


@pytest.mark.parametrize("mpi", ["openmpi4", "mpich"])
@BOTH_WAYS
def test_mpi_still_works_while_ranks_save(remote, mpi, way):
    job = start(remote, mpi, way, 2, "wait").wait_for_output("] waiting", 2)
    assert [line for line in job.signal(signal.SIGTERM).wait(0).lines if "sum" in line] == sums(2)


def test_a_killed_launcher_is_the_cause(remote):
    job = start(remote, "mpich", "ssh", 2, "wait", options=["--grace", "1"])
    job.wait_for_output("] waiting", 2)
    (launcher,) = (each for each in job.processes() if each.name in ("mpirun", "mpiexec"))
    os.kill(launcher.pid, signal.SIGKILL)
    assert "MPI's launcher ended while the ranks were running" in job.wait(125).err
    job.wait_until_nothing_left()


def test_worlds_of_one_are_refused(here):
    program = compile_allreduce(here, "mpich")
    said = here.refuse("-n", 2, program)
    assert "linked with libmpi.so.12" in said
    assert "add --mpi" in said
    assert "give --mpi in place of --engine openmpi" in here.refuse(
        "-n", 2, "--engine", "openmpi", program
    )
    here.write("solve.sh", f'#!/bin/sh\nulimit -c 0\nexec {program} "$@"\n')
    assert "add --mpi" in here.refuse("-n", 2, "./solve.sh")
    here.run("-n", 2, "sh", "-c", f"[ $RANK = 1 ] || {program}")
    here.write("train.py", "import os\nfrom mpi4py import MPI\n")
    assert "train.py imports mpi4py" in here.refuse("-n", 2, "train.py")
    for module in ("train", "mpi4py", "mpi4py.futures"):
        assert f"-m {module} imports mpi4py" in here.refuse("-n", 2, "-m", module, "other.py")
    assert here.run("-n", 2, "--no-mpi", program).out.count("rank 0 of 1") == 2
    assert here.run(program).lines == ["rank 0 of 1 sum 1"]


def test_a_program_gets_its_own_open_mpi_whichever_is_first_on_path(remote):
    program = compile_allreduce(remote, "openmpi4")
    assert remote.run(*remote.ranks(2), "--mpi", *MPI_LOADERS["openmpi5"], program).lines == sums(2)


def test_a_srun_without_pmi_is_refused(remote):
    remote.allocate("--nodes=2")
    assert "world of one" in remote.refuse("--mpi", "--engine-arg=--mpi=none", "true")


def test_the_plan_says_why_it_chose_the_engine(here):
    program = compile_allreduce(here, "mpich")
    path = {"PATH": f"/usr/bin:/bin:{TOOLS}/mpich/bin"}
    plan = json.loads(here.run("plan", "--json", "-n", 2, "--mpi", program, env=path).out)
    assert plan["engine"] == "hydra"
    assert "linked with libmpi.so.12" in plan["engine_reason"]
    assert "engine:   local, as this machine is the only host" in here.run("plan").out


@pytest.mark.parametrize(
    ("engine", "words"),
    [
        ("openmpi", "no mpirun or mpiexec of Open MPI is on PATH"),
        ("hydra", "no mpirun or mpiexec of MPICH or Intel MPI is on PATH"),
        ("horovod", "horovodrun is not on PATH"),
        ("poprun", "poprun is not on PATH"),
        ("slurm", "salloc is not on PATH"),
    ],
)
def test_a_missing_engine(here, engine, words):
    only_env = here.write("bin/keep", "").parent
    assert words in here.refuse("--engine", engine, "/bin/true", env={"PATH": only_env})


def test_the_launchers_complaint_about_an_argument_is_shown(here):
    said = here.refuse("-n", 2, "--engine", "hydra", *MPICH, "--engine-arg=-nonsense", "true")
    assert "unrecognized argument nonsense" in said


def test_an_engine_argument_reaches_the_launcher(here):
    options = ["--engine", "openmpi", "--engine-arg", "--mca btl self,vader"]
    assert here.run(*options, "printenv", "OMPI_MCA_btl").out == "self,vader\n"


def test_a_daemon_that_cannot_call_back_is_named(own):
    own.lab.firewall("head", "ip saddr 10.77.0.2 tcp sport != 22 drop")
    own.run(*own.ranks(2), "true")
    said = own.refuse(*own.ranks(2), "--engine", "hydra", *MPICH, "--start-timeout", "4", "true")
    assert "node2: mpirun has not come this far" in said
    wait_for(lambda: not own.jobs[-1].processes())


def test_two_launches_of_open_mpi_share_no_session_directory(remote):
    """A launch removes the directory that it finds empty, while another may be making it."""
    show = ["--engine", "openmpi", "sh", "-c", "dirname $OMPI_MCA_orte_jobfam_session_dir"]
    paths = {remote.run("-H", "node1", *show).out.strip() for _ in range(2)}
    assert [path.startswith("/tmp/ompi.") for path in paths] == [True, True]
    wait_for(lambda: not paths & set(remote.lab.sh("node1", "echo /tmp/*").split()), "the clean-up")
