"""Logs stop short of --log-limit, a disk's last room and a quota."""

import json
import re
import signal
import subprocess
from pathlib import Path

import pytest
from harness import wait_for
from harness.programs import SOURCES

GAP = re.compile(r"\[rankrun: (\d+) bytes are left out here: (.*)\]\n")


def numbers(count):
    return "".join(f"{number}\n" for number in range(1, count + 1))


def left_out(log, whole, why):
    """Checks that the log is the start and the end of the whole, around one true count."""
    start, count, reason, end = GAP.split(log)
    assert (whole.startswith(start), whole.endswith(end), why in reason) == (True, True, True)
    assert min(len(start), len(end)) > 1000
    assert len(start) + int(count) + len(end) == len(whole)
    return int(count)


@pytest.fixture
def small_disk(remote):
    """Commands on the lab's head, whose state directory has 8 MiB."""
    disk = remote.directory / "disk"
    disk.mkdir()
    remote.lab.sh("head", f"mount -t tmpfs -o size=8m,mode=777 small {disk}")
    yield lambda *words, **more: remote.run(*words, env={"XDG_STATE_HOME": disk}, **more)
    remote.lab.sh("head", f"umount -l {disk}")


def test_the_limit_holds_for_all_logs_and_attempts_together(here):
    old = here.write("all.log", "an earlier run\n")
    script = "[ $RANK = 2 ] && exec echo quiet; seq 300000; touch $RANK-$RANKRUN_ATTEMPT"
    script += "; until [ -e 0-0 -a -e 1-0 ]; do sleep 0.01; done; [ $RANK$RANKRUN_ATTEMPT != 10 ]"
    options = ["--log-limit", "1M", "--log", old, "--restarts", 1]
    job = here.run("-n", 3, *options, "sh", "-c", script)
    assert job.out.count("] 150000\n") == 4
    assert sum(path.stat().st_size for path in [old, *job.run_dir.glob("*.log")]) <= 2**20 + 15
    lost = sum(left_out(job.log(r).decode(), numbers(300000) * 2, "--log-limit") for r in (0, 1))
    assert job.log(2).endswith(b"quiet\n")
    assert job.record["lost_log_bytes"] == lost
    assert f"{lost} bytes are missing from the ranks' logs: --log-limit" in job.err
    start, count, _, end = GAP.split(old.read_text())
    assert (start.startswith("an earlier run\n"), "] 300000\n" in end) == (True, True)
    assert f"{count} bytes are missing from {old}" in job.err


def test_logs_follows_a_log_through_its_cuts(here):
    state = {"XDG_STATE_HOME": here.directory / "state"}
    script = "while read from to; do seq $from $to; done"
    job = here.start("--log-limit", "100K", "sh", "-c", script, env=state, stdin=subprocess.PIPE)
    wait_for(lambda: list(here.directory.glob("state/rankrun/*/run.json")))
    follower = here.start("logs", "-f", env=state)

    def count(first, last):
        job.process.stdin.write(f"{first} {last}\n".encode())
        job.process.stdin.flush()

    for last in range(1000, 30001, 1000):
        count(last - 999, last)
        if last > 17000:
            follower.wait_for_output(f"\n{last}\n")
    # A follower that looks during the flood may fall behind more than once.
    follower.signal(signal.SIGSTOP)
    count(30001, 200000)
    (log,) = here.directory.glob("state/rankrun/*/rank-0.log")
    wait_for(lambda: log.read_bytes().endswith(b"\n200000\n"))
    follower.signal(signal.SIGCONT).wait_for_output("\n200000\n")
    count(200001, 201000)
    follower.wait_for_output("\n201000\n")
    job.process.stdin.close()
    job.wait()
    start, _, _, end = GAP.split(follower.wait().out)
    assert start.startswith(numbers(30000))
    assert numbers(201000).endswith(end)


def test_a_detached_runs_own_log_is_bounded_and_ends_with_the_cause(here):
    script = "seq -f %0100g 12 >&2; exit 3"
    options = ["--log-limit", "40K", "--restarts", 25, "--restart-delay", 0]
    job = here.run("--detach", *options, "sh", "-c", script)
    job.wait_until_nothing_left()
    own = job.stored("rankrun.log").decode()
    assert len(own) + len(job.log(0)) <= 40 * 1024
    _, _, _, end = GAP.split(own)
    assert "exited with status 3" in end.split("no restart is left")[1]


def test_report_reads_a_cut_log(here):
    script = "seq -f 'step %g: 500.0 samples/s' 20000"
    here.run("--log-limit", "50K", "--run-dir", "run", "sh", "-c", script)
    assert re.search(r"\b500\b", here.run("report", "--metric", r": (\S+) samples", "run").out)


def test_a_job_can_save_beside_its_logs_on_a_small_disk(remote, small_disk):
    script = "seq 1500000; head -c 2500000 /dev/zero >disk/ckpt-$RANK"
    job = small_disk("-n", 2, "--show-ranks", "none", "--log", "disk/all", "sh", "-c", script)
    assert "bytes are missing from the ranks' logs: No space left for logs" in job.err
    assert json.loads(small_disk("ps", "--json").out)["runs"][0]["status"] == "succeeded"
    left_out(small_disk("logs", "--rank", 1).out, numbers(1500000), "No space left")


def test_the_end_is_recorded_on_a_disk_that_the_job_has_filled(remote, small_disk):
    script = "seq 20000; until grep -qs ^20000 disk/rankrun/*/rank-0.log; do sleep 0.01; done"
    script += "; cat /dev/zero >disk/full 2>/dev/null; seq 20001 100000"
    small_disk("--detach", "sh", "-c", script)
    small_disk("logs", "-f")
    assert json.loads(small_disk("ps", "--json").out)["runs"][0]["status"] == "succeeded"
    logs = small_disk("logs")
    assert f"{left_out(logs.out, numbers(100000), 'No space left')} bytes are missing" in logs.err


def test_a_full_disk_stops_only_what_could_not_be_found_again(remote, small_disk):
    remote.lab.sh("head", f"cat /dev/zero >{remote.directory}/disk/full 2>/dev/null || :")
    said = small_disk("--detach", "touch", "started", status=125).err
    assert "No space left on device; give --run-dir another" in said
    assert not (remote.directory / "started").exists()
    job = small_disk("echo", "ran")
    assert (job.out, "runs without logs" in job.err) == ("ran\n", True)
    assert json.loads(small_disk("ps", "--json").out)["runs"] == []
    small_disk("--detach", "--run-dir", "elsewhere", "sleep", 600)
    assert "has ended: stopped" in small_disk("stop", "elsewhere").out


def test_logs_give_room_back_at_a_quota(here):
    """A library stands in for the quota."""
    library = here.directory / "quota.so"
    subprocess.run(["gcc", "-shared", "-fPIC", SOURCES / "quota.c", "-o", library], check=True)
    quota = {"LD_PRELOAD": library, "QUOTA_DIRECTORY": "run", "QUOTA_BYTES": 4_000_000}
    script = "seq 1500000; exec dd if=/dev/zero of=run/ckpt bs=1M count=2 status=none"
    job = here.run("--run-dir", "run", "--show-ranks", "none", "sh", "-c", script, env=quota)
    left_out((here.directory / "run/rank-0.log").read_text(), numbers(1500000), "quota")
    assert "missing from the ranks' logs: Disk quota exceeded" in job.err


@pytest.mark.parametrize("words", [["plan", "true"], ["--json", "true"]])
def test_a_result_that_a_full_disk_refuses_is_no_success(here, words):
    with Path("/dev/full").open("wb") as full:
        job = here.run(*words, stdout=full, status=125)
    assert "bytes are missing from standard output: No space left" in job.err
