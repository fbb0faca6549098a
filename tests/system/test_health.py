"""The health gate, and the memory of bad hosts. NVML and InfiniBand's files are stand-ins."""

import json
import os

import pytest
from harness import wait_for
from harness.programs import build_nvml
from harness.submitted import Submitted

SAYS = "echo $RANKRUN_ATTEMPT $RANKRUN_HOST"
FAILS_ON_NODE2 = ["--health-check", "[ $RANKRUN_HOST != node2 ] || { echo fan 3 stands; exit 2; }"]


class Gpus:
    """Two on this machine."""

    def __init__(self, site):
        self.site = site
        self.env = {
            "LD_LIBRARY_PATH": build_nvml(site, 2),
            "NVML_STATE": site.directory,
            "CUDA_VISIBLE_DEVICES": "GPU-n0,GPU-n1",
        }

    def file(self, gpu, name):
        return self.site.directory / f"{os.uname().nodename}-{gpu}-{name}"

    def fail_once(self, *changes):
        """A program that changes the first GPU's state, and fails, in its first attempt."""
        script = "".join(f"echo {value} >{self.file(0, name)}; " for name, value in changes)
        return [
            "-n",
            1,
            "--restarts",
            1,
            "sh",
            "-c",
            f"[ $RANKRUN_ATTEMPT = 1 ] && exit; {script}false",
        ]


@pytest.fixture
def gpus(here):
    return Gpus(here)


@pytest.mark.parametrize(
    ("name", "value", "words"),
    [
        ("action", 2, "GPU 1 needs the host to be rebooted"),
        ("ecc", 3, "GPU 1 has had 3 uncorrected ECC errors"),
    ],
)
def test_a_broken_gpu_refuses_only_a_job_that_would_use_it(here, gpus, name, value, words):
    gpus.file(1, name).write_text(str(value))
    assert words in here.refuse("true", env=gpus.env)
    assert words in here.run("check", "true", env=gpus.env, status=1).out
    for options in ("-n 1", "--accelerator cpu", "--no-health-gate"):
        assert "GPU 1" not in here.run(*options.split(), "true", env=gpus.env).err
    assert words in here.run("--accelerator", "none", "true", env=gpus.env).err


@pytest.mark.parametrize("accelerator", ["auto", "none"])
def test_a_restart_does_not_land_on_the_gpu_that_broke(here, gpus, accelerator):
    options = ["--accelerator", accelerator, "--host-wait", 0]
    job = here.run(*options, *gpus.fail_once(("ecc", 1)), env=gpus.env, status=125)
    assert job.record["attempts"] == 1
    assert "GPU 0 has had 1 uncorrected ECC error" in job.record["bad_hosts"][0]["message"]


def test_a_restart_waits_for_memory_that_no_process_holds(here, gpus):
    command = gpus.fail_once(("used", 9 * 10**9))
    job = here.start("--start-timeout", 8, *command, env=gpus.env)
    job.wait_for_output("GPU 0 has not freed 9.0 GB")
    gpus.file(0, "used").unlink()
    assert job.wait().record["attempts"] == 2


def test_another_users_process_is_no_fault_of_the_gpu(here, gpus):
    job = here.run(*gpus.fail_once(("used", 9 * 10**9), ("processes", 1)), env=gpus.env)
    assert job.record["bad_hosts"] == []


def test_a_check_that_cannot_be_made_condemns_no_host(here, gpus):
    gpus.file(0, "hang").write_text("600")
    checks = ["--health-check", "sleep 600", "--health-check", "./absent"]
    reading = here.start("--start-timeout", 8, "true", env=gpus.env)
    checking = here.start("--start-timeout", 8, *checks, "true")
    assert "have not told their devices' health within 2s" in reading.wait().err
    assert "had not finished within 2s" in checking.wait().err
    assert "./absent: not found; the check could not run" in checking.err
    reading.assert_nothing_left()
    checking.assert_nothing_left()


def test_the_sites_check_has_the_jobs_variables_and_keeps_its_secrets(here):
    setup = here.write("setup.sh", "export MINE=set HF_TOKEN=hunter2fromsetup")
    check = "API_TOKEN=hunter2hunter2; echo $MINE $API_TOKEN $HF_TOKEN; exit 3"
    job = here.run("--setup", setup, "--health-check", check, "true", status=125)
    assert "--health-check exited with status 3: set *** ***" in job.err
    stored = [path.read_text() for path in job.directory.rglob("*.json*")]
    assert len([text for text in stored if text]) == 3  # a lock file is empty
    assert "hunter2" not in "".join(stored)


def test_an_unhealthy_host_is_replaced_left_out_or_named(remote):
    job = remote.run("-H", "node[1-3]", "--spares", 1, *FAILS_ON_NODE2, "sh", "-c", SAYS)
    assert job.lines == ["[0] 0 node1", "[1] 0 node3"]
    job = remote.run("-H", "node[1-3]", "-N", "2:3", *FAILS_ON_NODE2, "sh", "-c", SAYS)
    assert job.lines == ["[0] 0 node1", "[1] 0 node3"]
    said = remote.refuse("-H", "node[1-3]", *FAILS_ON_NODE2, "true")
    assert "node2: --health-check exited with status 2: fan 3 stands" in said


def test_bad_hosts_are_shown_and_later_runs_are_warned_for_a_week(remote):
    env = {"XDG_STATE_HOME": remote.directory}
    remote.binary = remote.binary.rename(remote.directory / "binary")  # the runs go to ./rankrun
    remote.run("-H", "node[1-2]", "-N", "1:2", *FAILS_ON_NODE2, "true", env=env)
    assert "Bad host: node2, " in remote.run("ps", "latest", env=env).out
    assert "fan 3 stands" in remote.run("-H", "node2", "true", env=env).err
    assert remote.run("-H", "node1", "true", env=env).err == ""
    path = remote.directory / "rankrun-bad-hosts.json"
    memory = json.loads(path.read_text())
    memory["bad_hosts"][0]["time"] = "2020-01-01T00:00:00.000Z"
    path.write_text(json.dumps(memory))
    assert remote.run("-H", "node2", "true", env=env).err == ""


@pytest.mark.parametrize(
    ("error", "bad_hosts", "last"),
    [
        ("CUDA error: uncorrectable ECC error encountered", ["node1"], "node3"),
        ("bad batch", [], "node1"),
    ],
)
def test_only_a_fault_of_the_host_counts(remote, error, bad_hosts, last):
    script = f"""
        [ $RANKRUN_ATTEMPT = 1 ] && exit; [ $RANK = 0 ] || exec sleep 600
        python3 -c 'raise RuntimeError("{error}")'
    """
    job = remote.run("-H", "node[1-3]", "--spares", 1, "--restarts", 1, "sh", "-c", script)
    assert [each["host"] for each in job.record["bad_hosts"]] == bad_hosts
    assert job.record["plan"]["ranks"][0]["host"] == last


def test_a_port_that_goes_down_and_a_directory_that_hangs(own):
    ports = "/sys/class/infiniband/mlx5_0/ports"
    own.lab.sh(
        "node2",
        f"mount -t tmpfs none /sys/class; mkdir -p {ports}/1 {ports}/2;"
        f"echo '4: ACTIVE' >{ports}/1/state; echo '1: DOWN' >{ports}/2/state",
    )
    script = f"{SAYS}; until [ -e go ]; do sleep 0.02; done; [ $RANKRUN_ATTEMPT = 1 ]"
    job = own.start("-H", "node[1-3]", "--spares", 1, "--restarts", 1, "sh", "-c", script)
    job.wait_for_output("0 node2")
    own.lab.sh("node2", f"echo '1: DOWN' >{ports}/1/state")
    own.write("go", "")
    assert "[1] 1 node3" in job.wait().out
    assert "node2: the InfiniBand port mlx5_0/1 has gone down" in job.err

    work = own.write("work/file", "").parent
    own.lab.sh(  # a FUSE mount whose server never answers
        "node2",
        f"mknod /tmp/fuse c 10 229; exec 3<>/tmp/fuse; mount -i -t fuse -o fd=3,rootmode=40000,"
        f"user_id=0,group_id=0,allow_other none {work}; sleep 600 >/dev/null 2>&1 &",
    )
    job = own.run("-H", "node[1-2]", "-N", "1:2", "--chdir", work, "--start-timeout", 6, "true")
    assert f"node2: the directory {work} has not answered for 3s" in job.err


def test_until_done_goes_on_without_the_unhealthy_node(remote):
    check = ["--health-check", "[ $RANKRUN_HOST != node1 ]"]
    run = Submitted(remote, "--until-done", "-N", 2, *check, "sh", "-c", SAYS)
    run.rankrun("wait", run.id)
    assert [run.log(0), run.log(1)] == ["0 node2\n", "0 node3\n"]
    assert [each["host"] for each in run.record["bad_hosts"]] == ["node1"]
    wait_for(lambda: not remote.lab.queue())


def test_messages_name_every_host_that_is_unchecked_or_left_out(remote):
    job = remote.run("-H", "node[1-2]", "--health-check", "./absent", "true")
    assert "node1,node2: --health-check exited with status 127" in job.err
    check = ["--health-check", "test $RANKRUN_HOST = node1"]
    job = remote.run("-H", "node[1-2]", "--nodes", "1:2", *check, "true")
    assert "going on without node2:" in job.err
    assert "no rank was started" not in job.err
