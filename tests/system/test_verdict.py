"""Promise 5: the last screen says why."""

import os
import re
from pathlib import Path

import pytest
from harness import wait_for

# Prints Gloo's message in place of running Gloo; test_training.py has the real thing.
COMPLAINT = "echo 'RuntimeError: [gloo/pair.cc] Connection closed by peer' >&2"
VICTIM = f"{COMPLAINT}; exit 1"


def victim_among(*ranks):
    """The stop comes a second after a victim's exit, so each exits only once all have spoken."""
    all_there = " -a ".join(f"-e {rank}" for rank in ranks)
    return f"{COMPLAINT}; touch $RANK; until [ {all_there} ]; do sleep 0.01; done; exit 1"


def verdict(job):
    return job.err[job.err.rindex("rankrun: ") :]


def test_rank_host_cause_and_last_lines(site):
    site.write(
        "train.py",
        """
        import os, time
        if os.environ["RANK"] == "3":
            print("noise\\n" * 5000, end="")
            raise ValueError("bad batch")
        time.sleep(600)
        """,
    )
    job = site.run(*site.ranks(4), "--show-ranks", "0", "-q", "train.py", status=1)
    screen, host = verdict(job), site.host_of(3, 4)
    assert screen.startswith(
        f"rankrun: rank 3 on {host} exited with status 1, having raised ValueError\n"
    )
    assert "  | ValueError: bad batch\n" in screen
    assert "ranks 0-2: stopped by rankrun, as a consequence" in screen
    assert str(job.run_dir / "rank-3.log") in screen
    assert len(screen.splitlines()) < 24
    cause = job.record["cause"]
    assert (cause["kind"], cause["rank"], cause["host"], cause["guess"]) == ("exit", 3, host, False)
    assert cause["last_lines"][-1] == "ValueError: bad batch"
    assert (cause["detail"], cause["exception"], cause["alike"]) == ("exception", "ValueError", 1)


def test_an_unexplained_kill_is_not_called_out_of_memory_for_certain(site):
    job = site.run(
        *site.ranks(2), "sh", "-c", "[ $RANK = 1 ] && kill -KILL $$; exec sleep 600", status=137
    )
    assert re.search("rank 1 on .* was killed by SIGKILL.*as a guess", verdict(job))
    assert job.record["cause"]["kind"] == "signal"


def test_a_rank_that_leaves_early_is_a_guess(site):
    script = f"[ $RANK = 1 ] && : >1 && exit 0; {victim_among(0, 1, 2, 3)}"
    job = site.run(*site.ranks(4), "sh", "-c", script, status=1)
    assert re.search("rank 1 on .* exited with status 0 while .* guess", verdict(job))
    assert "ranks 0,2-3: failed as a consequence" in verdict(job)
    assert job.record["cause"]["kind"] == "left-early"


def test_a_ranks_last_lines_cannot_steer_the_terminal(site):
    job = site.run(*site.ranks(1), "sh", "-c", r"printf '\033]0;title\007\377\n'; exit 1", status=1)
    assert r"| \x1b]0;title\x07\xff" in verdict(job)


def test_an_http_clients_lost_connection_is_not_taken_for_a_peers(here):
    script = (
        "echo 'GET /igloo/a: Connection reset by peer' >&2; [ $RANK = 1 ] && exit 4; exec sleep 600"
    )
    assert not here.run("-n", 2, "sh", "-c", script, status=4).record["cause"]["guess"]


def test_a_victim_is_known_despite_what_it_prints_afterwards(here):
    script = VICTIM.replace("exit 1", "seq 20 >&2; exit 1")
    assert here.run("-n", 2, "sh", "-c", script, status=1).record["cause"]["guess"]


def test_a_lingering_rank_with_its_own_traceback_is_the_suspect(site):
    culprit = "echo 'Traceback (most recent call last):' >&2; touch raised; exec sleep 600"
    script = (
        f"[ $RANK = 1 ] && {{ {culprit}; }}; until [ -e raised ]; do sleep 0.02; done; {VICTIM}"
    )
    cause = site.run(*site.ranks(2), "sh", "-c", script, status=1).record["cause"]
    assert (cause["rank"], cause["guess"]) == (1, True)


def test_old_warnings_do_not_bury_an_error_on_stdout(here):
    script = "seq 30 >&2; until [ -e seen ]; do sleep 0.01; done; seq 100 110; exit 1"
    job = here.start("sh", "-c", script).wait_for_output("29\n30\n")
    here.write("seen", "")
    job.wait(1)
    assert job.record["cause"]["last_lines"][-11:] == [str(number) for number in range(100, 111)]


def test_a_crashed_host(own):
    job = own.start(*own.ranks(4), "--lost-timeout", "3", "sh", "-c", "echo up; exec sleep 600")
    job.wait_for_output("up", 4)
    own.lab.cluster("crash", "node2")
    assert verdict(job.wait(125)).startswith("rankrun: lost host node2: no word from it for 3s")
    assert "ranks 2-3: no word of the end" in verdict(job)


@pytest.mark.parametrize(
    ("error", "kind", "detail", "words"),
    [
        (
            "RuntimeError('CUDA out of memory. Tried to allocate 2 GiB')",
            "oom",
            "device-memory",
            "out of device memory",
        ),
        ("MemoryError()", "oom", "host-memory", "out of the host's memory"),
        (
            "RuntimeError('CUDA error: uncorrectable ECC error')",
            "exit",
            "device-fault",
            "--exclude",
        ),
        ("OSError(28, 'No space left on device')", "exit", "disk-full", "to try: make room"),
        ("KeyError('out of memory')", "exit", "exception", "having raised KeyError"),
    ],
)
def test_known_errors_have_a_name_and_a_remedy(here, error, kind, detail, words):
    """The messages, and an id in CUDA_VISIBLE_DEVICES, stand in for a GPU."""
    job = here.run(
        "python3", "-c", f"raise {error}", env={"CUDA_VISIBLE_DEVICES": "GPU-aa"}, status=1
    )
    cause = job.record["cause"]
    assert (cause["kind"], cause["detail"], cause["devices"]) == (kind, detail, "GPU-aa")
    assert words in verdict(job)
    assert "(device GPU-aa) exited" in cause["message"]


def test_an_error_that_was_survived_is_not_the_cause(here):
    script = "echo CUDA out of memory, retrying >&2; kill -SEGV $$"
    cause = here.run("sh", "-c", script, status=139).record["cause"]
    assert (cause["kind"], cause["detail"]) == ("signal", None)


@pytest.mark.parametrize("stream", ["stdout", "stderr"])
def test_nor_is_one_that_was_handled(here, stream):
    here.write(
        "train.py",
        f"""
        import os, sys, time, traceback
        try:
            raise RuntimeError("CUDA out of memory")
        except RuntimeError:
            traceback.print_exc()
        while not os.path.exists("seen"):
            time.sleep(0.01)
        print("step\\n" * 40 + "loss is NaN", file=sys.{stream})
        sys.exit(1)
    """,
    )
    job = here.start("train.py").wait_for_output("RuntimeError: CUDA out of memory\n")
    here.write("seen", "")
    cause = job.wait(1).record["cause"]
    assert (cause["kind"], cause["exception"], cause["remedy"]) == ("exit", None, None)
    assert "loss is NaN" in cause["last_lines"]


def test_the_traceback_outlasts_what_follows_it(here):
    script = "import atexit, os; atexit.register(os.system, 'seq 60 >&2'); raise KeyError(7)"
    assert "  | KeyError: 7\n" in verdict(here.run("python3", "-c", script, status=1))


def test_of_chained_exceptions_the_first_counts(here):
    here.write(
        "train.py",
        """
        import sys
        errors = [ValueError("own"), RuntimeError("[gloo] Connection closed by peer")]
        try:
            raise errors[int(sys.argv[1])]
        finally:
            raise errors[1 - int(sys.argv[1])]
    """,
    )
    details = [here.run("train.py", first, status=1).record["cause"]["detail"] for first in (0, 1)]
    assert details == ["exception", "lost-peer"]


def test_ranks_that_fail_alike_are_shown_once(here):
    here.write(
        "train.py",
        """
        import atexit, glob, os, time
        @atexit.register
        def await_the_others():
            open(f"raised-{os.environ['RANK']}", "w").close()
            while len(glob.glob("raised-*")) < 3:
                time.sleep(0.01)
        raise ValueError(f"no shard {os.environ['RANK']}")
    """,
    )
    job = here.run("-n", 3, "train.py", status=1)
    assert verdict(job).count("ValueError: no shard") == 1
    assert "failed alike, so the cause is in the job" in verdict(job)
    assert job.record["cause"]["alike"] == 3


def test_a_rank_that_lingers_without_a_word_is_the_suspect(here):
    script = f"[ $RANK = 2 ] && exec sleep 600; {victim_among(0, 1)}"
    job = here.run("-n", 3, "sh", "-c", script, status=1)
    assert (job.record["cause"]["rank"], job.record["cause"]["guess"]) == (2, True)
    assert "was lost to its peers, but complained of none" in verdict(job)


def test_among_silent_ranks_the_peers_address_decides(remote):
    victim = VICTIM.replace("by peer", "by peer [10.77.0.3]:4711")
    job = remote.run(
        "-H", "node[1-3]", "sh", "-c", f"[ $RANK = 0 ] || exec sleep 600; {victim}", status=1
    )
    assert job.record["cause"]["host"] == "node3"


@pytest.fixture
def small_cgroup():
    """Below the one that the tests run in, so that its limits hold too."""
    groups = dict(
        line.split(":")[1:] for line in Path("/proc/self/cgroup").read_text().splitlines()
    )
    mount, limit = ("memory", "memory.limit_in_bytes") if "memory" in groups else ("", "memory.max")
    path = Path(f"/sys/fs/cgroup/{mount}{groups[mount]}/rankrun-test-{os.getpid()}")
    try:
        path.mkdir()
        (path / limit).write_text("300M")
    except OSError as error:
        if path.exists():
            path.rmdir()
        pytest.skip(f"cannot limit a cgroup's memory: {error}")
    for swap in ("memory.swappiness", "memory.swap.max"):
        if (path / swap).exists():
            (path / swap).write_text("0")
    yield path
    wait_for(lambda: not (path / "cgroup.procs").read_text())
    path.rmdir()


def test_the_kernels_kill_for_memory_is_named_with_its_evidence(small_cgroup, here):
    enter = ["sh", "-c", f'echo $$ >{small_cgroup}/cgroup.procs; exec "$@"', "sh"]
    script = "import os, time; os.environ['RANK'] == '1' and b'x' * 10**9; time.sleep(600)"
    cause = here.run("-n", 2, "python3", "-c", script, wrapper=enter, status=137).record["cause"]
    assert (cause["kind"], cause["rank"], cause["detail"]) == ("oom", 1, "memory-kill")
    assert "under a limit of 315 MB" in cause["message"]
    cause = here.run("sh", "-c", "kill -KILL $$", wrapper=enter, status=137).record["cause"]
    assert cause["kind"] == "signal", "an earlier kill is no evidence"


TRACEBACK = 'Traceback (most recent call last):\\n  File "t.py", line 1, in f\\n'


def test_ranks_that_exit_with_0_after_a_traceback_are_warned_of(here):
    script = f"[ $RANK = 0 ] || printf '{TRACEBACK}KeyError: 7\\n' >&2"
    job = here.run("-n", 3, "sh", "-c", script)
    assert "ranks 1-2 ended in a traceback, so the work may not be done" in job.err
    assert job.record["cause"] is None


def test_watchdogs_that_name_different_collectives_show_the_odd_rank(here):
    script = """
        [ $RANK = 2 ] && call=BROADCAST || call=ALLREDUCE
        echo "Watchdog caught collective operation timeout: WorkNCCL(SeqNum=8, OpType=$call)" >&2
        touch $RANK; until [ -e 0 -a -e 1 -a -e 2 ]; do sleep 0.01; done; exit 1
    """
    cause = here.run("-n", 3, "sh", "-c", script, status=1).record["cause"]
    assert (cause["rank"], cause["detail"]) == (2, "collective-mismatch")


def test_an_error_of_the_fabric_names_no_rank(here):
    script = """
        echo "NET/IB : Got completion from peer 192.0.2.1<1> with error 12" >&2
        [ $RANK = 1 ] || exec sleep 600; exit 1
    """
    cause = here.run("-n", 2, "sh", "-c", script, status=1).record["cause"]
    assert (cause["rank"], cause["host"], cause["detail"]) == (None, None, "fabric")
    assert "Got completion" in cause["last_lines"][-1]


def test_a_traceback_that_a_rank_has_gone_on_from_is_no_warning_and_no_cause(here):
    script = f"printf '{TRACEBACK}KeyError: 7\\n'  >&2"
    script += "; until [ -e seen ]; do sleep 0.01; done; seq 9; exit $0"
    for status in (0, 1):
        (here.directory / "seen").unlink(missing_ok=True)
        job = here.start("sh", "-c", script, status).wait_for_output("KeyError")
        here.write("seen", "")
        assert "ended in a traceback" not in job.wait(status).err
    assert (job.record["cause"]["exception"], job.record["cause"]["last_lines"][-1]) == (None, "9")
