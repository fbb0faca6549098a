"""Promise 4: rankrun is never the reason a healthy job dies."""

import contextlib
import os
import resource
import subprocess
from pathlib import Path

import pytest
from harness import processes, wait_for

# Counts to `ticks` in a file, twenty times a second, and prints too.
TICKER = """
    #!/bin/sh
    echo up
    until [ -e finish ]; do echo tick >>"ticks-$RANK"; echo tick; sleep 0.05; done
    echo done
"""


def start_ticker(site, *options, **more):
    return site.start(*site.ranks(2), *options, site.write("ticker", TICKER), **more)


def let_ranks_run(site, seconds):
    """Time is measured by the ranks, which shows that they stayed alive through it."""
    for_both = [site.directory / f"ticks-{rank}" for rank in (0, 1)]
    wait_for(lambda: all(path.exists() for path in for_both))
    goals = [path.stat().st_size + len("tick\n") * 20 * seconds for path in for_both]
    wait_for(
        lambda: all(path.stat().st_size >= goal for path, goal in zip(for_both, goals, strict=True))
    )


def finish(site, job):
    site.write("finish", "")
    return job.wait(0)


def test_ctrl_z_outlasts_the_lost_timeout(site):
    job = start_ticker(site, "--lost-timeout", "2").wait_for_output("up", 2)
    job.suspend()
    let_ranks_run(site, 3)
    job.resume()
    assert finish(site, job).out.count("done") == 2
    assert "ranks keep running" in job.err


def test_no_rank_waits_for_a_suspended_rankrun(site):
    script = "echo up; until [ -e go ]; do sleep 0.02; done; seq 500000; touch done-$RANK; exit 3"
    job = site.start(*site.ranks(2), "sh", "-c", script).wait_for_output("up", 2).suspend()
    site.write("go", "")
    wait_for(lambda: len(list(site.directory.glob("done-*"))) == 2, "the ranks to finish")
    job.resume().wait(3)
    everything = "".join(f"{line}\n" for line in ["up", *range(1, 500001)]).encode()
    assert job.log(0) == job.log(1) == everything
    assert job.record["cause"]["last_lines"][-1] == "500000"


def has_file_of_size(process, size):
    with contextlib.suppress(FileNotFoundError):  # a descriptor may close during the search
        return size in map(os.path.getsize, process.open_files())
    return False


def test_rankrun_names_itself_when_its_pause_has_held_the_ranks(here):
    """A limit on the size of files stands in for a full disk."""
    script = "echo up; until [ -e go ]; do sleep 0.02; done; exec seq 500000"
    job = here.start("-n", 1, "sh", "-c", script).wait_for_output("up")
    rank, agent = job.rank(0), job.agent(0)
    resource.prlimit(agent.pid, resource.RLIMIT_FSIZE, (100_000, 100_000))
    job.suspend()
    here.write("go", "")
    wait_for(
        lambda: (now := processes.read(rank.pid)) and (now.name, now.state) == ("seq", "S"),
        "the rank to wait",
    )
    wait_for(lambda: has_file_of_size(agent, 100_000))
    job.resume().wait()
    assert job.out.split() == ["up", *map(str, range(1, 500001))]
    assert "ranks have had to wait for rankrun" in job.err


def test_a_closed_pipe_is_reported_once_and_the_logs_go_on(site):
    job = start_ticker(site, stdout=subprocess.PIPE)
    job.process.stdout.readline()
    job.process.stdout.close()
    job.wait_for_output("Broken pipe")
    let_ranks_run(site, 0.2)
    assert finish(site, job).err.count("Broken pipe") == 1
    assert job.log(1).endswith(b"done\n")


def test_a_full_disk_under_stdout_and_the_log_file(site):
    with Path("/dev/full").open("wb") as full:
        job = start_ticker(site, "--log", "/dev/full", stdout=full)
    job.wait_for_output("No space left", 2)
    assert finish(site, job).log(0).endswith(b"done\n")


def test_a_full_disk_under_the_run_directory(own):
    own.lab.sh("head", "mount -t tmpfs -o size=64k,mode=777 small /mnt")
    job = own.run(*own.ranks(2), "--run-dir", "/mnt/run", "seq", "100000")
    assert len(job.lines) == 200_000
    assert "bytes are missing from the ranks' logs: No space left" in job.err


def test_a_hung_write_of_the_record_holds_up_nothing(site):
    """A FIFO that nobody opens stands in for a hung file server."""
    run_dir = site.write("run/keep", "").parent
    run_dir.chmod(0o777)
    draft = run_dir / ".rankrun-draft"
    os.mkfifo(draft)
    draft.chmod(0o666)
    job = start_ticker(site, "--run-dir", run_dir, "--lost-timeout", "2").wait_for_output("up", 2)
    let_ranks_run(site, 3)
    assert b"running" in draft.read_bytes()
    assert finish(site, job).err == ""


def test_no_place_for_a_run_directory(site):
    job = site.run(*site.ranks(2), "echo", "ran", env={"XDG_STATE_HOME": "/proc/none"})
    assert job.lines == ["[0] ran", "[1] ran"]
    assert "runs without logs" in job.err


@pytest.mark.full
def test_a_console_that_is_blocked_for_a_minute(remote):
    script = """[ $RANK = 0 ] && exec seq 999940
        for i in $(seq 60); do sleep 1; echo $i; touch waited-$i; done"""
    job = remote.start(
        *remote.ranks(2),
        "--hang-timeout",
        10,
        "--lost-timeout",
        10,
        "sh",
        "-c",
        script,
        stdout=subprocess.PIPE,
    )
    for second in range(1, 61):
        wait_for((remote.directory / f"waited-{second}").exists)
    assert job.process.stdout.read().count(b"\n") == 1000000
    (line,) = job.wait().err.splitlines()
    assert line.startswith("rankrun: productive for ")


@pytest.mark.parametrize("seconds", [3, pytest.param(20, marks=pytest.mark.full)])
def test_a_short_outage(own, seconds):
    job = start_ticker(own, "--ssh-persist", "0").wait_for_output("up", 2)
    own.lab.cluster("cut", "node2")
    let_ranks_run(own, seconds)
    own.lab.cluster("heal", "node2")
    finish(own, job)
    assert job.out.count("[1] tick") == (own.directory / "ticks-1").read_text().count("tick")


def test_a_users_impatient_keep_alive_does_not_apply(own):
    own.lab.write_home("head", ".ssh/config", "ServerAliveInterval 1\nServerAliveCountMax 1\n")
    job = start_ticker(own).wait_for_output("up", 2)
    own.lab.cluster("cut", "node2")
    let_ranks_run(own, 4)
    own.lab.cluster("heal", "node2")
    assert finish(own, job).err == ""
