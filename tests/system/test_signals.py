"""Stopping a job without costing it its checkpoint."""

import signal

import pytest
from harness import wait_for

# It saves only once the test lets it, and only if its worker, like a data loader's, still lives.
SAVER = """
    import os, signal, subprocess, sys, time
    work = "trap '' INT; echo; exec sleep 600"
    worker = subprocess.Popen(["sh", "-c", work], stdout=subprocess.PIPE)
    worker.stdout.readline()
    got = []
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGUSR1, signal.SIGUSR2):
        signal.signal(number, lambda number, _: got.append(signal.Signals(number).name))
    print("up")
    told = 0
    while not (os.path.exists("may-save") and {"SIGTERM", "SIGINT"} & set(got)):
        for name in got[told:]:
            told += 1
            print("got", name)
        time.sleep(0.01)
    if worker.poll() is None:
        open("saved-" + os.environ["RANK"], "w").write(" ".join(got))
"""


def start_saver(site, *options, program=("saver.py",), **more):
    site.write("saver.py", SAVER)
    return site.start(*site.ranks(2), *options, *program, **more).wait_for_output("] up", 2)


def saved(site):
    return [path.read_text() for path in sorted(site.directory.glob("saved-*"))]


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_ranks_get_the_same_signal_and_time_to_save(site, number):
    job = start_saver(site).signal(number).wait_for_output(f"] got {number.name}", 2)
    site.write("may-save", "")
    job.wait(0).assert_nothing_left()
    assert saved(site) == [number.name] * 2
    assert (job.record["status"], job.record["cause"]) == ("stopped", None)


def test_a_program_behind_a_shell_script_can_save_too(site):
    job = start_saver(site, program=["bash", "-c", "python3 saver.py; echo after"])
    job.signal(signal.SIGUSR1).wait_for_output("] got SIGUSR1", 2)
    job.signal(signal.SIGTERM).wait_for_output("] got SIGTERM", 2)
    site.write("may-save", "")
    job.wait(143).assert_nothing_left()
    assert saved(site) == ["SIGUSR1 SIGTERM"] * 2


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_tee_outlives_the_program_that_feeds_it(site, number):
    program = ["bash", "-c", "python3 saver.py | tee copy-$RANK"]
    job = start_saver(site, "--grace", "5", program=program)
    job.signal(number).wait_for_output(f"] got {number.name}", 2)
    site.write("may-save", "")
    job.wait_until_nothing_left()
    assert saved(site) == [number.name] * 2


def test_usr1_finds_its_handler_behind_a_wrapper(site):
    job = start_saver(site, program=["timeout", "1h", "python3", "saver.py"])
    assert job.signal(signal.SIGUSR1).wait_for_output("] got SIGUSR1", 2).is_running()
    trapping = start_saver(
        site, program=["bash", "-c", "trap 'echo trapped' USR1; python3 saver.py & wait; wait"]
    )
    assert "got SIGUSR1" not in trapping.signal(signal.SIGUSR1).wait_for_output("] trapped", 2).out


def test_a_rank_that_fails_to_save_is_named(site):
    script = "[ $RANK = 1 ] && trap 'echo disk full >&2; exit 9' TERM; echo up; sleep 600 & wait"
    job = site.start(*site.ranks(2), "sh", "-c", script).wait_for_output("up", 2)
    said = job.signal(signal.SIGTERM).wait(143).err
    assert f"rank 1 on {site.host_of(1, 2)} then exited with status 9" in said
    assert "| disk full" in said


def test_ranks_can_save_after_the_controller_is_killed(site):
    job = start_saver(site)
    site.write("may-save", "")
    job.signal(signal.SIGKILL).wait_until_nothing_left()
    assert saved(site) == ["SIGTERM"] * 2


def test_a_rank_that_outstays_the_grace_period_is_reported(site):
    job = start_saver(site, "--grace", "0.3").signal(signal.SIGTERM).wait(143)
    assert "ranks 0-1: killed with SIGKILL, still running after the grace period of 0.3s" in job.err
    assert saved(site) == []


def test_a_second_ctrl_c_kills(site):
    job = start_saver(site, "--grace", "1h").signal(signal.SIGINT).wait_for_output("another Ctrl-C")
    job.signal(signal.SIGINT).wait(130).assert_nothing_left()
    assert "killed at your request" in job.err


def test_usr_signals_reach_each_rank_once_and_a_repeated_term_is_harmless(site):
    job = start_saver(site)
    for number in (signal.SIGUSR1, signal.SIGUSR2, signal.SIGTERM):
        job.signal(number).wait_for_output(f"] got {number.name}", 2)
    job.signal(signal.SIGTERM)
    site.write("may-save", "")
    job.wait(0)
    assert saved(site) == ["SIGUSR1 SIGUSR2 SIGTERM"] * 2


def test_nohup_keeps_the_job_alive(site):
    job = start_saver(site, wrapper=["nohup"]).signal(signal.SIGHUP)
    job.signal(signal.SIGUSR1).wait_for_output("] got SIGUSR1", 2)
    assert "SIGHUP" not in job.err


def test_a_stopped_rank_is_woken_to_save(site):
    job = site.start(
        *site.ranks(1), "sh", "-c", "trap 'echo saved; exit' TERM; echo up; kill -STOP $$"
    )
    job.wait_for_output("up")
    wait_for(lambda: job.rank(0).state == "T")
    assert "saved" in job.signal(signal.SIGTERM).wait(0).out
