"""--hang-timeout."""

import signal
import subprocess

import pytest
from harness import TOOLS, wait_for
from harness.engines import PY_SPY

# A child of rank 0 prints until the test has seen every rank in its place.
STUCK = """
    import os, subprocess, threading, time
    threading.Thread(target=time.sleep, args=[600], daemon=True).start()
    def chatter():
        script = "until [ -e quiet ]; do echo starting; sleep 0.1; done"
        subprocess.Popen(["sh", "-c", script])
    def wait_for_batch():
        print("in place"); time.sleep(600)
    def wait_for_peers():
        print("in place"); time.sleep(600)
    if os.environ["RANK"] == "0":
        chatter()
    wait_for_batch() if os.environ["RANK"] == "2" else wait_for_peers()
"""


def hang(site, *options, script=STUCK, ranks=4, meanwhile=None):
    site.write("train.py", script)
    job = site.start(*site.ranks(ranks), "--hang-timeout", 2, *options).wait_for_output(
        "in place", ranks
    )
    if meanwhile:
        meanwhile(job)
    site.write("quiet", "")
    job.wait(124).assert_nothing_left()
    return job.record["cause"], job.err[job.err.rindex("rankrun: ") :]


@pytest.mark.launchers
def test_the_odd_rank_is_named_with_its_line(site):
    cause, screen = hang(site, "train.py")
    assert (cause["kind"], cause["rank"], cause["host"], cause["guess"]) == (
        "hang",
        2,
        site.host_of(2, 4),
        True,
    )
    assert cause["message"].endswith("train.py:7 in wait_for_batch")
    assert "train.py:9 in wait_for_peers" in next(
        line for line in screen.splitlines() if "ranks 0-1,3" in line
    )
    assert not list(site.directory.glob("core*"))


@pytest.mark.parametrize("options", [(), ("--no-python-hook", *PY_SPY)])
def test_behind_a_script_the_ranks_show_their_stacks_and_may_still_save(here, options):
    script = STUCK.replace(
        "import os,",
        "import signal; signal.signal(15, lambda *_: exit(print('saved'))); import os,",
    )
    cause, _ = hang(here, *options, "sh", "-c", "python3 train.py; :", script=script)
    assert cause["message"].endswith("train.py:7 in wait_for_batch")
    assert here.jobs[-1].out.count("saved") == 4


def test_a_stopped_rank_is_suspected_before_any_other(here):
    cause, _ = hang(
        here,
        "train.py",
        meanwhile=lambda job: subprocess.run(["kill", "-STOP", str(job.rank(3).pid)]),
    )
    assert cause["rank"] == 3
    assert "stopped, by a signal or a debugger" in cause["message"]


def test_of_two_real_ranks_the_one_outside_the_collective(here):
    script = STUCK.replace(
        "wait_for_batch() if",
        "import torch.distributed as dist\n    dist.init_process_group('gloo')\n"
        "    wait_for_batch() if",
    )
    script = script.replace(
        '== "2" else wait_for_peers()', '== "1" else dist.barrier(print("in place"))'
    )
    cause, screen = hang(here, "--venv", TOOLS / "torch", "train.py", script=script, ranks=2)
    assert cause["rank"] == 1
    assert "rank 0: in barrier, called at " in screen


def test_a_rank_that_holds_the_gil_shows_its_stack(here):
    script = STUCK.replace(
        "time.sleep(600)\n    def wait_for_peers",
        "__import__('ctypes').PyDLL(None).system(b'sleep 600')\n    def wait_for_peers",
    )
    cause, _ = hang(here, "train.py", script=script)
    assert cause["message"].endswith("train.py:7 in wait_for_batch")


def test_a_repeated_warning_is_no_progress(here):
    here.write(
        "train.sh",
        """
        [ $RANK = 0 ] || exec sleep 600
        while :; do
            printf '[%s: W stall.cc:105] Waiting.\\nMissing ranks:\\n2: [a]\\n' "$(date +%T)" >&2
            sleep 0.2
        done
    """,
    )
    job = here.run("-n", 3, "--hang-timeout", 2, "sh", "train.sh", status=124)
    assert job.record["cause"]["rank"] == 2


def test_an_outage_is_no_hang(own):
    script = "echo up; until [ -e finish ]; do [ $RANK = 0 ] || echo on; sleep 0.1; done"
    job = own.start(*own.ranks(2), "--hang-timeout", 2, "sh", "-c", script).wait_for_output("up", 2)
    own.lab.cluster("cut", "node2")
    job.wait_for_output("the job goes on, as a host does not answer")
    own.lab.cluster("heal", "node2")
    own.write("finish", "")
    job.wait(0)


def test_nor_is_a_pause_of_rankruns_own(here):
    here.write(
        "train.py",
        """
        import os, time
        while not os.path.exists("finish"):
            print("on")
            with open("ticks", "a") as ticks:
                ticks.write(".")
            time.sleep(0.1)
    """,
    )
    job = (
        here.start("--hang-timeout", 2, "train.py").wait_for_output("on", 2).signal(signal.SIGSTOP)
    )
    ticks = here.directory / "ticks"
    wait_for(lambda: ticks.stat().st_size > 40)
    job.signal(signal.SIGCONT)
    wait_for(lambda: ticks.stat().st_size > 55 or not job.is_running())
    here.write("finish", "")
    job.wait(0)


def test_where_all_are_alike_none_is_named(here):
    """A rank that is still starting would stand out, so the time counts from each rank's line."""
    job = here.run("-n", 3, "--hang-timeout", 1, "sh", "-c", "echo up; exec sleep 600", status=124)
    assert job.record["cause"]["rank"] is None
    assert "no rank stands out\n  ranks 0-2: " in job.err


def test_a_quiet_job_that_advances_its_file_is_left_alone(site):
    site.write("steps/a/b", "", mode=0o666)
    script = (
        "[ $RANK = 1 ] && for i in $(seq 50); do echo $i >>steps/a/b; sleep 0.1; done"
        " && touch done; sleep 600"
    )
    job = site.run(
        *site.ranks(2),
        "--hang-timeout",
        2,
        "--progress-file",
        "steps",
        "sh",
        "-c",
        script,
        status=124,
    )
    assert (site.directory / "done").exists()
    assert job.record["cause"]["kind"] == "hang"


def test_a_stalled_reader_is_no_hang(here):
    script = "seq 999960; for i in $(seq 999961 1000000); do sleep 0.1; echo $i; done; touch waited"
    job = here.start("--hang-timeout", 2, "sh", "-c", script, stdout=subprocess.PIPE)
    wait_for((here.directory / "waited").exists)
    assert job.process.stdout.read().endswith(b"\n1000000\n")
    job.wait(0)


def test_a_hung_job_is_restarted(here):
    job = here.run(
        "--hang-timeout", 2, "--restarts", 1, "sh", "-c", "[ $RANKRUN_ATTEMPT = 1 ] || sleep 600"
    )
    assert [each["cause"]["kind"] for each in job.record["history"]] == ["hang"]


def test_among_roles_a_lone_rank_is_the_last_suspect(here):
    here.write("stop.sh", "echo up; [ $RANK = 0 ] || kill -STOP $$; exec sleep 600")
    here.write(
        "job.yaml",
        """
        roles:
          server: {command: sleep 600}
          trainer: {ranks: 2, command: sh stop.sh}
    """,
    )
    cause = here.run("-f", "job.yaml", "--hang-timeout", 2, status=124).record["cause"]
    assert (cause["role"], cause["rank"]) == ("trainer", 1)
