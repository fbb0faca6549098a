"""However rankrun is ended, the ranks can save and the run says how it ended."""

import os
import signal
import subprocess

import pytest
from harness import PATIENCE, wait_for
from harness.terminal import take_terminal
from test_join import meeting

# It prints while it saves, and any signal but SIGTERM would kill it.
SAVER = """
    import os, signal, sys, time
    name = os.environ.get("RANK", "task")
    def save(*_):
        print("saving")
        while not os.path.exists("may-save"):
            time.sleep(0.01)
        print("x" * 200_000)
        open("saved-" + name, "w").close()
        sys.exit(print("saved"))
    signal.signal(signal.SIGTERM, save)
    os.write(1, b"up\\n")  # print writes the line break apart, and a killed rankrun may lose that
    open("up-" + name, "w").close()
    time.sleep(600)
"""


def count(site, pattern):
    return len(list(site.directory.glob(pattern)))


def start_saver(site, *words, ranks=2, **more):
    if not count(site, "saver.py"):  # another host may be reading the file
        site.write("saver.py", SAVER)
    job = site.start(*words, "saver.py", **more)
    wait_for(lambda: count(site, "up-*") == ranks, "the ranks")
    return job


def test_a_closed_terminal_lets_the_ranks_save(site):
    site.write("may-save", "")
    master, slave = os.openpty()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), slave)
    job = start_saver(site, *site.ranks(2), preexec_fn=take_terminal, **streams)
    os.close(slave)
    os.close(master)
    job.wait_until_nothing_left()
    assert count(site, "saved-*") == 2
    assert job.log(1).endswith(b"saved\n")
    assert (job.record["status"], job.record["exit_code"]) == ("stopped", 0)


@pytest.mark.parametrize("number", [signal.SIGHUP, signal.SIGQUIT, signal.SIGALRM, signal.SIGXCPU])
def test_other_signals_become_sigterm(here, number):
    here.write("may-save", "")
    job = start_saver(here, "-n", 2).signal(number).wait(0)
    assert count(here, "saved-*") == 2
    assert (job.record["status"], f"got {number.name}" in job.err) == ("stopped", True)


@pytest.mark.parametrize("words", [["exec"], ["bench", "-n", 1, "--repeat", 1]])
def test_a_hangup_lets_the_programs_of_other_commands_save(here, words):
    here.write("may-save", "")
    start_saver(here, *words, ranks=1).signal(signal.SIGHUP).wait(129).assert_nothing_left()
    assert count(here, "saved-*") == 1


def test_a_hangup_of_a_joined_host_lets_all_ranks_save(here):
    here.write("may-save", "")
    place = [*meeting(), "--node-rank"]
    first = start_saver(here, *place, 0, ranks=0)
    start_saver(here, *place, 1).signal(signal.SIGHUP).wait(0)
    first.wait(0)
    assert count(here, "saved-*") == 2


def test_a_stop_during_a_restart(here):
    """The frozen keeper outlasts its attempt, and the unread pipe delays the run's end."""
    here.write("chatty.py", "import time; print('x' * 100_000); time.sleep(600)")
    options = ["--preload", "json", "--restarts", 2, "-n", 1]
    job = here.start(*options, "chatty.py", stdout=subprocess.PIPE)
    wait_for(lambda: list(job.directory.glob("rankrun/*/rank-0.log")) and job.log(0))
    agent, keeper = job.agent(0), job.keeper(0)
    os.kill(keeper.pid, signal.SIGSTOP)
    os.kill(agent.pid, signal.SIGTERM)
    job.wait_for_output("restart 1 of 2").signal(signal.SIGTERM).wait(143)
    assert job.record["status"] == "stopped"


def kill_controller(site, *options):
    state = {"XDG_STATE_HOME": site.directory / "state"}
    job = start_saver(site, *site.ranks(2), *options, env=state)

    def are_logged():
        """logs fails until the run's record is written."""
        logs = site.start("logs", env=state)
        return logs.process.wait(PATIENCE) == 0 and logs.out.count("up") == 2

    wait_for(are_logged, "the ranks' logs")
    job.signal(signal.SIGKILL).process.wait()
    return job, state


@pytest.mark.launchers
def test_after_sigkill_the_ranks_are_logged_and_awaited(site):
    job, state = kill_controller(site)
    # stop waits only briefly for an agent to notice the kill.
    wait_for(lambda: "saving" in site.run("logs", env=state).out)
    stop = site.start("stop", env=state).wait_for_output("waiting for the ranks")
    wait_for(lambda: site.run("logs", env=state).out.count("saving") == 2)
    assert stop.is_running()
    site.write("may-save", "")
    assert "dead" in stop.wait().out
    assert count(site, "saved-*") == 2
    assert site.run("logs", "--rank", 1, env=state).out == f"up\nsaving\n{'x' * 200_000}\nsaved\n"
    job.wait_until_nothing_left()


def test_stop_says_when_it_cannot_see_the_ranks(remote):
    """Each host has a home of its own, and so another directory at the same path."""
    place = f"/users/trainer/{remote.directory.name}"
    remote.lab.sh(
        "trainer@node1", f"mkdir {place}; echo mine | tee {place}/rank-0.log >{place}/run.json"
    )
    job, state = kill_controller(remote, "--run-dir", place)
    assert "wait for the ranks on node1,node2" in remote.run("stop", env=state, status=125).err
    remote.write("may-save", "")
    job.wait_until_nothing_left()
    assert count(remote, "saved-*") == 2
    assert remote.lab.sh("trainer@node1", f"cat {place}/*; rm -r {place}").split() == ["mine"] * 2
    remote.lab.sh("trainer@head", f"rm -r {place}")


def test_a_restart_gets_its_input_again(here):
    """With its input used up, the second attempt would succeed with the wrong sum."""
    data = here.write("data", "x" * 300_000)
    words = ["--restarts", 2, "--restart-delay", 0, "sh", "-c", "wc -c; [ $RANKRUN_ATTEMPT = 2 ]"]
    with data.open() as file:
        assert here.run(*words, stdin=file).out == "300000\n" * 3
    piped = ["sh", "-c", 'cat data | "$@"', "sh"]
    assert here.run(*words, wrapper=piped).out == "300000\n" * 3
