"""--nodes MIN:MAX, and hosts that come back."""

import os
import re
import shutil
import signal

import pytest
from harness import REPO, TOOLS, wait_for

# Each rank runs until a file is named after the job's size.
STAYS = (
    "echo $RANKRUN_HOST is $RANK/$WORLD_SIZE in $RANKRUN_ATTEMPT,$TORCHELASTIC_RESTART_COUNT;"
    " until [ -e end-$WORLD_SIZE ]; do sleep 0.02; done"
)
UNLESS_DOWN = ["--health-check", "[ ! -e down-$RANKRUN_HOST ]"]
QUICK = ["--lost-timeout", 2, "--grace", 0.5, "--ssh-option", "ConnectTimeout=1"]


def sizes(job):
    return [
        (each["nodes"], each["world_size"]) for each in job.events if each["event"] == "resized"
    ]


def take_down(site, job, rank, host):
    site.write(f"down-{host}", "")
    os.kill(job.agent(rank).pid, signal.SIGKILL)


@pytest.mark.full
def test_training_goes_on_with_three_of_four_hosts_and_grows_back(four):
    script = shutil.copy(REPO / "tests/system/programs/resizable.py", four.directory)
    options = ["--venv", TOOLS / "torch", "-H", "node[1-4]", "-N", "3:4", "--ssh-persist", 0]
    job = four.start(*options, *QUICK, script).wait_for_output("held with 4")
    four.lab.cluster("crash", "node2")
    job.wait_for_output("held with 3")
    four.lab.cluster("boot", "node2")
    job.wait()
    assert sizes(job) == [(3, 3), (4, 4)]
    losses = [float(each) for each in re.findall(r"loss (\S+)", job.out)]
    assert len(losses) == 3
    assert losses[0] > losses[1] > losses[2]
    assert [(each["host"], each["kind"]) for each in job.record["bad_hosts"]] == [("node2", "lost")]


@pytest.mark.parametrize("engine", ["ssh", "slurm"])
def test_a_resize_uses_up_no_restart_and_keeps_every_log(remote, engine):
    hosts = ["-H", "node[1-3]"] if engine == "ssh" else ["--partition", "lab"]
    options = [*hosts, "-N", "1:3", "--ranks-per-node", 2, "--grace", 1, "--show-ranks", "0-5"]
    job = remote.start(*options, *UNLESS_DOWN, "sh", "-c", STAYS).wait_for_output("/6 in 0,0", 6)
    take_down(remote, job, 0, "node1")
    job.wait_for_output("/4 in 1,1", 4)
    assert "[0] node2 is 0/4" in job.out
    wait_for(lambda: job.record["attempts"] == 2 and job.log(5))
    assert "[5] node3 is 5/6 in 0" in remote.run("logs", job.run_dir).out
    remote.write("end-6", "")
    (remote.directory / "down-node1").unlink()
    assert job.wait().log(5) == b"node3 is 5/6 in 0,0\nnode3 is 5/6 in 2,1\n"
    assert sizes(job) == [(2, 4), (3, 6)]
    job.assert_nothing_left()


def test_logs_follow_a_job_that_grows_and_a_step_holds_a_host_back(remote):
    remote.write("down-node3", "")
    options = ["-H", "node[1-3]", "-N", "1:3", *UNLESS_DOWN]
    job = remote.start(*options, "sh", "-c", STAYS).wait_for_output("/2 in 0", 2)
    job.stored("run.json")
    logs = remote.start("logs", "-f", job.run_dir).wait_for_output("/2 in 0", 2)
    remote.write("end-3", "")
    (remote.directory / "down-node3").unlink()
    assert "[2] node3 is 2/3" in logs.wait().out
    assert remote.run(*options, "--node-step", 2, "sh", "-c", "echo $WORLD_SIZE").lines == [
        "[0] 2",
        "[1] 2",
    ]


def test_below_the_fewest_hosts_a_restart_is_needed_and_any_host_will_do(remote):
    options = ["-H", "node[1-3]", "-N", "2:3", *UNLESS_DOWN, "--grace", 1, "sh", "-c", STAYS]
    remote.write("down-node3", "")
    job = remote.start(*options).wait_for_output("/2 in 0", 2)
    take_down(remote, job, 1, "node2")
    assert "too few hosts are left" in job.wait(125).err

    (remote.directory / "down-node2").unlink()
    job = remote.start("--restarts", 1, *options).wait_for_output("/2 in 0", 2)
    take_down(remote, job, 1, "node2")
    job.wait_for_output("trying again for up to 10m")
    remote.write("end-2", "")
    (remote.directory / "down-node3").unlink()
    assert "[1] node3 is 1/2 in 1" in job.wait().out


def test_the_programs_own_failure_is_no_reason_to_resize(remote):
    job = remote.run("-H", "node[1-2]", "-N", "1:2", "sh", "-c", "exit $((RANK * 7))", status=7)
    assert (job.record["attempts"], job.record["bad_hosts"]) == (1, [])


def test_slurm_is_asked_for_the_range(remote):
    said = remote.run("submit", "--dry-run", "-N", "3:9", "--node-step", 2, "true").out
    assert "--nodes=4-8" in said
    assert "--no-kill" in said


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("-N 4:2", "the fewest hosts, 4, are more than the most, 2"),
        ("-N 0:2", "or a range as in 2:4"),
        ("-N 1:2:3", "or a range as in 2:4"),
        ("-N 5:7 --node-step 4", "no size of --nodes 5:7 is a multiple of --node-step 4"),
        ("-N 1:4 --node-step 4 -H a,b", "the job has 2 hosts, and no size"),
        ("-N 3:4 -H a,b", "-N asks for 3 hosts, but the job has 2"),
        ("-N 2 --node-step 2", "no use unless --nodes is a range"),
        ("-N 1:2 -n 4", "-n fixes the job's size"),
    ],
)
def test_bad_ranges(here, options, words):
    assert words in here.refuse(*options.split(), "true")


def test_a_job_file_may_have_a_range(here):
    here.write("job.yaml", "nodes: 1:4\ncommand: [echo, '${nodes}']\n")
    assert here.run("-f", "job.yaml").out == "1\n"
