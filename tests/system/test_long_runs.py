"""--detach, ps, logs, stop and prune."""

import json
import signal
import subprocess

import pytest
from harness import wait_for

SAVER = """
    import os, signal, sys, time
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(print("saved")))
    ballast = b"x" * 50_000_000
    os.write(1, f"up {os.environ['RANK']}\\n".encode())
    while os.environ["RANK"] == "1":
        pass
    time.sleep(600)
"""


@pytest.fixture
def user():
    """Runs commands with one state directory, as one user's are."""

    def run(site, *words, status=0, **more):
        return site.run(
            *words, env={"XDG_STATE_HOME": site.directory / "state"}, status=status, **more
        )

    return run


def ask(user, site, *words):
    return json.loads(user(site, *words, "--json").out)


def await_logs(user, site, text, count, *run):
    wait_for(lambda: user(site, "logs", *run).out.count(text) >= count, text)


def test_a_detached_run_from_start_to_stop(site, user):
    site.write("train.py", SAVER)
    job = site.start(
        "--detach",
        "--json",
        *site.ranks(2),
        "train.py",
        env={"XDG_STATE_HOME": site.directory / "state"},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    )
    started = json.loads(job.process.stdout.read().splitlines()[-1])
    job.wait()
    await_logs(user, site, "up", 2)
    (run,) = ask(user, site, "ps")["runs"]
    assert (run["run_id"], run["status"], run["world_size"], run["command"]) == (
        started["run_id"],
        "running",
        2,
        "train.py",
    )

    def ranks_at_rest():
        """The hook's thread in a sleeping rank now and then uses a tick of CPU."""
        ranks = ask(user, site, "ps", run["run_id"][-6:])["ranks"]
        return ranks[0]["state"] == "sleeping" and ranks

    idle, busy = wait_for(ranks_at_rest)
    assert (idle["state"], idle["cpu_percent"], busy["state"], busy["host"]) == (
        "sleeping",
        0,
        "running",
        site.host_of(1, 2),
    )
    assert idle["memory_mb"] > 50
    assert idle["silent_ms"] > 0
    assert user(site, "logs", "--rank", 1).out == "up 1\n"
    assert ask(user, site, "stop")["status"] == "stopped"
    job.wait_until_nothing_left()  # the last screen is written after the record
    logs = user(site, "logs", started["run_dir"], "--tail", 1)
    assert (logs.lines, "stopped by SIGTERM" in logs.err) == (["[0] saved", "[1] saved"], True)


def test_it_survives_logout(remote, user):
    remote.write("wait", "#!/bin/sh\nuntil [ -e finish ]; do sleep 0.05; done; echo finished")
    state = f"XDG_STATE_HOME={remote.directory}/state"
    line = f"cd {remote.directory}; {state} ./rankrun --detach -H node2 ./wait"
    assert "Started run " in remote.lab.sh("trainer@head", f"ssh -tt node1 '{line}'")
    assert user(remote, "ps", "latest").out.splitlines()[-1].split()[:2] == ["0", "node2"]
    remote.write("finish", "")
    assert user(remote, "logs", "-f").out == "finished\n"


def test_what_cannot_start_does_not_detach(here):
    assert "does not exist" in here.refuse("--detach", "./absent", status=127)
    assert "cannot use the run directory" in here.refuse(
        "--detach", "true", env={"XDG_STATE_HOME": "/proc/none"}
    )
    job = here.start("--detach", "--setup", "touch waiting; sleep 600", "true")
    wait_for((here.directory / "waiting").exists)
    job.process.send_signal(signal.SIGINT)
    job.wait(130).wait_until_nothing_left()


def test_logs_follows_through_a_restart_and_says_why_it_ended(here, user):
    script = (
        "echo attempt $RANKRUN_ATTEMPT; until [ -e go ]; do sleep 0.01; done; printf half; exit 3"
    )
    user(here, "--detach", "--restarts", 1, "--run-dir", "elsewhere", "sh", "-c", script)
    job = here.start(
        "logs", "--follow", env={"XDG_STATE_HOME": here.directory / "state"}
    ).wait_for_output("attempt 0")
    here.write("go", "")
    assert job.wait(3).out == "attempt 0\nhalfattempt 1\nhalf"
    assert job.err.count("exited with status 3") == 2
    assert "Attempt 0: rank 0 on " in user(here, "ps", "elsewhere").out


def test_stacks_harm_nothing_or_say_what_they_need(here, user):
    here.write("train.py", SAVER)
    for options, words in (
        (["--no-python-hook"], "'pip install py-spy' there"),
        ((), "train.py:7 in <module>"),
    ):
        user(here, "--detach", "-n", 3, *options, "train.py")
        await_logs(user, here, "up", 3)
        shown = user(here, "ps", "--stacks").out
        assert words in shown
        assert "the suspect is rank 1 on " in shown
        assert ask(user, here, "stop")["exit_code"] == 0
    assert "only a live run" in user(here, "ps", "--stacks", "latest", status=125).err


def test_stop_does_not_guess(here, user):
    assert "there is no live run" in user(here, "stop", status=125).err
    first, second = (ask_to_detach(user, here) for _ in range(2))
    said = user(here, "stop", status=125).err
    assert first in said
    assert second in said
    assert "has ended: stopped" in user(here, "stop", first).out
    assert "had ended already" in user(here, "stop", first).out
    assert ask(user, here, "stop")["run_id"] == second
    assert "there is no run 'absent'" in user(here, "logs", "absent", status=125).err
    assert "there is no rank 5" in user(here, "logs", "--rank", 5, status=125).err


def ask_to_detach(user, site):
    return json.loads(user(site, "--detach", "--json", "sleep", 600).out)["run_id"]


def test_a_run_whose_rankrun_was_killed_is_not_shown_as_running(here, user):
    job = here.start(
        "sh", "-c", "echo up; exec sleep 600", env={"XDG_STATE_HOME": here.directory / "state"}
    )
    wait_for(lambda: [run["attempts"] for run in ask(user, here, "ps")["runs"]] == [1])
    job.signal(signal.SIGKILL).wait(-9)
    assert user(here, "ps").out.splitlines()[1].split()[1] == "dead"
    assert "no end on record" in user(here, "logs", "-f", status=125).err


def test_a_submitted_job_is_seen_and_stopped_from_the_login_node(remote, user):
    remote.write("train.py", SAVER)
    run_id = json.loads(user(remote, "submit", "--json", "-N", 2, "train.py").out)["run_id"]
    wait_for(lambda: ask(user, remote, "ps")["runs"])
    await_logs(user, remote, "up", 2, run_id)
    assert [rank["host"] for rank in ask(user, remote, "ps", run_id)["ranks"]] == ["node1", "node2"]
    assert ask(user, remote, "stop")["exit_code"] == 0
    wait_for(lambda: not remote.lab.queue())


def test_a_full_disk_keeps_neither_the_end_nor_the_loss_from_being_known(own, user):
    own.lab.sh("head", "mount -t tmpfs -o size=256k,nr_inodes=32,mode=777 small /mnt")
    user(
        own, "--detach", "--run-dir", "/mnt/run", "sh", "-c", "seq 200000; touch printed; sleep 600"
    )
    wait_for((own.directory / "printed").exists)
    own.lab.sh("head", "touch /mnt/{1..40} 2>/dev/null || :")
    assert ask(user, own, "stop")["status"] == "stopped"
    assert "bytes are missing from these logs" in user(own, "logs").err


def test_a_record_of_the_first_release_is_understood(here, user):
    record = {
        "format": 1, "run_id": "20260101-000000-abcdef", "status": "running", "exit_code": None,
        "started": "2026-01-01T00:00:00.000Z", "ended": None, "attempts": 1, "cause": None,
        "run_dir": "/old", "controller": {"host": "far", "pid": 7},
        "plan": {"ranks": [{"rank": 0, "host": "far"}]},
    }  # fmt: skip
    here.write(f"state/rankrun/{record['run_id']}/run.json", json.dumps(record))
    here.write(f"state/rankrun/{record['run_id']}/rank-0.log", "old\n")
    assert ask(user, here, "ps")["runs"][0]["status"] == "silent"
    assert user(here, "logs").out == "old\n"


def test_prune_takes_only_old_runs_that_are_over_and_its_own(here, user):
    old, new, named = (
        json.loads(user(here, "--json", *more, "true").out)
        for more in ((), (), ("--run-dir", "mine"))
    )
    live = ask_to_detach(user, here)
    state = here.directory / "state/rankrun"
    for run_id in (old["run_id"], named["run_id"], live):
        path = state / run_id / "run.json"
        path.write_text(path.read_text().replace('ed": "20', 'ed": "19'))
    assert "Would prune 2 of 4" in user(here, "prune", "--older-than", "30d", "--dry-run").out
    assert "Pruned 2 of 4" in user(here, "prune", "--older-than", "30d").out
    assert {path.name for path in state.iterdir()} == {new["run_id"], live}
    assert (here.directory / "mine/run.json").exists()
    assert "takes only an age" in user(here, "prune", status=125).err


def test_a_run_inside_anothers_directory_is_told_from_it_and_shelters_it(here, user):
    """As the tasks of an array are."""
    first = json.loads(user(here, "--json", "echo", "first").out)["run_id"]
    place = here.directory / "state/rankrun" / first
    user(here, "--run-dir", place / "task-1", "echo", "again")
    record = place / "run.json"
    record.write_text(record.read_text().replace('ed": "20', 'ed": "19'))
    assert "Pruned 0 of 2" in user(here, "prune", "--older-than", "30d").out
    assert user(here, "logs", first).out == "first\n"


def test_ps_prints_json_whatever_the_command_holds(here, user):
    user(here, "true", "\x7f\x85")
    assert json.loads(user(here, "ps", "--json").out)["runs"][0]["status"] == "succeeded"
