"""Promise 3: no descendant of a rank outlives the job, and nothing else is signalled."""

import os
import signal
import subprocess

import pytest
from harness import wait_for

# Each rank leaves a daemon that ignores SIGTERM, in a session of its own, and a plain child.
UNTIDY = """
    #!/bin/sh
    (setsid sh -c 'trap "" TERM INT HUP; echo up; exec sleep 600' &)
    sleep 600 &
    until [ -e "finish-$RANK" ]; do sleep 0.02; done
    exit "$(cat "finish-$RANK")"
"""


def start_untidy(site, *options):
    job = site.start(*site.ranks(2), "--grace", "0.3", *options, site.write("untidy", UNTIDY))
    return job.wait_for_output("] up", 2)


def finish(site, rank, status):
    site.write("draft", str(status)).rename(site.directory / f"finish-{rank}")


def test_after_success(site):
    job = start_untidy(site)
    finish(site, 0, 0)
    finish(site, 1, 0)
    job.wait().assert_nothing_left()
    assert "ended 4 processes that the job left running" in job.err


@pytest.mark.launchers
def test_after_a_failure(site):
    job = start_untidy(site)
    finish(site, 1, 3)
    job.wait(3).assert_nothing_left()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT])
def test_after_a_signal(site, number):
    start_untidy(site).signal(number).wait(128 + number).assert_nothing_left()


def test_after_the_controller_is_killed(site):
    job = start_untidy(site)
    assert job.record["status"] == "running"
    job.signal(signal.SIGKILL).wait_until_nothing_left()


@pytest.mark.parametrize(
    ("victim", "number", "words"),
    [
        ("agent", signal.SIGKILL, "agent was killed by SIGKILL"),
        ("agent", signal.SIGTERM, "agent was sent SIGTERM"),
        ("keeper", signal.SIGKILL, "killed"),
    ],
)
def test_after_a_hosts_own_process_is_killed(site, victim, number, words):
    job = start_untidy(site)
    os.kill(getattr(job, victim)(1).pid, number)
    job.wait(125).wait_until_nothing_left()
    cause = job.record["cause"]
    assert (cause["kind"], cause["host"]) == ("host-lost", site.host_of(1, 2))
    assert words in cause["message"]


def test_after_ssh_is_killed(remote):
    job = start_untidy(remote)
    client = next(
        each for each in job.processes() if each.name == "ssh" and b"node2" in each.arguments
    )
    os.kill(client.pid, signal.SIGKILL)
    job.wait(125).wait_until_nothing_left()
    assert "lost host node2" in job.err


def test_after_an_agent_freezes(site):
    job = start_untidy(site, "--lost-timeout", "3")
    os.kill(job.agent(1).pid, signal.SIGSTOP)
    job.wait(125).wait_until_nothing_left()
    assert "no word from it for 3s" in job.err


def test_after_the_network_is_cut(own):
    job = start_untidy(own, "--lost-timeout", "3")
    own.lab.cluster("cut", "node2")
    job.wait(125).wait_until_nothing_left()
    assert (job.record["cause"]["kind"], job.record["cause"]["host"]) == ("host-lost", "node2")


def test_ranks_die_even_if_every_rankrun_process_is_killed(site):
    job = site.start(*site.ranks(2), "sh", "-c", "echo up; exec sleep 600").wait_for_output("up", 2)
    ours = [each.pid for each in job.processes() if job.is_rankrun(each)]
    for number in (signal.SIGSTOP, signal.SIGKILL):
        for pid in ours:
            subprocess.run(["kill", f"-{number:d}", str(pid)], capture_output=True)
    wait_for(lambda: "sleep" not in [each.name for each in job.processes()], "the ranks to die")


def test_a_process_that_keeps_forking_is_caught(site):
    site.write(
        "hop.py",
        """
        import os, signal, time
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        print("up")
        while os.fork() == 0:
            os.setsid()
            time.sleep(0.01)
        """,
    )
    job = site.run(*site.ranks(2), "--grace", "0.2", "hop.py")
    job.assert_nothing_left()


def test_another_job_is_left_alone(site):
    bystander = site.start(
        *site.ranks(2), "sh", "-c", "echo up; until [ -e go ]; do sleep 0.02; done"
    )
    bystander.wait_for_output("up", 2)
    start_untidy(site).signal(signal.SIGINT).wait(130)
    site.write("go", "")
    assert bystander.wait().err == ""


def test_a_stop_during_setup(site):
    job = site.start(*site.ranks(2), "--setup", "touch in-setup; sleep 600", "true")
    wait_for((site.directory / "in-setup").exists)
    job.signal(signal.SIGTERM).wait(143).wait_until_nothing_left()
    assert "before any rank started" in job.err
