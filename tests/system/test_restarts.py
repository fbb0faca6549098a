"""--restarts and --spares."""

import json
import os
import random
import re
import shutil
import signal
import subprocess

import pytest
from harness import REPO, TOOLS, wait_for
from harness.engines import MPICH
from harness.programs import compile_allreduce

# The ranks of the first attempt stay until they are ended. Those of a later one finish.
ONCE = (
    "echo up $RANKRUN_ATTEMPT $RANKRUN_HOST $RANK/$WORLD_SIZE;"
    " [ $RANKRUN_ATTEMPT != 0 ] || exec sleep 600"
)


def last_attempt(job):
    return sorted(line.split(" ", 3)[3] for line in job.out.splitlines() if " up 0 " not in line)


@pytest.mark.launchers
def test_all_ranks_start_anew_once_the_old_are_gone(site):
    script = """
        echo $RANKRUN_ATTEMPT $TORCHELASTIC_RESTART_COUNT/$TORCHELASTIC_MAX_RESTARTS
        [ $RANKRUN_ATTEMPT = 0 ] || { [ -e gone ]; exit; }
        [ $RANK = 1 ] || { trap 'sleep 0.3; touch gone; exit' TERM; touch ready; sleep 600 & wait; }
        until [ -e ready ]; do sleep 0.01; done; exit 7
    """
    job = site.run(*site.ranks(2), "--restarts", 3, "sh", "-c", script)
    assert job.log(1) == b"0 0/3\n1 1/3\n"
    record = job.record
    assert (record["status"], record["attempts"], record["cause"]) == ("succeeded", 2, None)
    assert [
        (each["attempt"], each["exit_code"], each["cause"]["rank"]) for each in record["history"]
    ] == [(0, 7, 1)]
    assert "restart 1 of 3\n" in job.err
    job.assert_nothing_left()


def test_each_attempt_has_a_port_of_its_own_and_the_last_failure_is_the_jobs(here):
    job = here.run(
        "--restarts", 30, "--restart-delay", 0, "sh", "-c", "echo $MASTER_PORT; exit 9", status=9
    )
    assert (len(job.lines), job.record["attempts"], len(job.record["history"])) == (31, 31, 20)
    assert len(set(job.lines)) > 27
    assert job.err.index("no restart is left") < job.err.rindex("exited with status 9")


def test_quick_failures_are_backed_off_from(here):
    job = here.run("--restarts", 4, "--restart-delay", "10ms", "false", status=1)
    assert re.findall(r"restart \d of 4(.*)", job.err) == [
        "",
        ", in 0.01s",
        ", in 0.02s",
        ", in 0.04s",
    ]


def test_a_stop_is_final_whenever_it_comes(here):
    job = here.start("--restarts", 5, "sh", "-c", ONCE).wait_for_output("up 0")
    assert job.signal(signal.SIGTERM).wait(143).record["attempts"] == 1
    job = here.start("--restarts", 5, "--restart-delay", "1h", "false").wait_for_output(", in 1h")
    record = job.signal(signal.SIGINT).wait(130).record
    assert (record["status"], record["attempts"]) == ("stopped", 2)
    script = """
        [ $RANK = 0 ] && { until [ -e ready ]; do sleep 0.01; done; exit 3; }
        trap 'echo asked' TERM; touch ready; until [ -e finish ]; do sleep 0.01; done
    """
    job = here.start("-n", 2, "--restarts", 5, "sh", "-c", script).wait_for_output("asked")
    job.signal(signal.SIGTERM)
    here.write("finish", "")
    assert job.wait(3).record["attempts"] == 1


def test_a_refusal_is_not_retried(here):
    assert "restart" not in here.refuse("--restarts", 5, "./absent", status=127)


def test_input_goes_on_to_the_next_attempt(here):
    job = here.start(
        "--restarts",
        1,
        "sh",
        "-c",
        "echo up; read line; echo $line; [ $line = b ]",
        stdin=subprocess.PIPE,
    )
    for count, line in enumerate([b"a\n", b"b\n"], 1):
        job.wait_for_output("up", count).process.stdin.write(line)
        job.process.stdin.flush()
    assert job.wait().out.split() == ["up", "a", "up", "b"]


def test_roles_restart_together(here):
    here.write(
        "job.yaml",
        json.dumps(
            {
                "bind": "none",
                "restarts": 1,
                "roles": {
                    "a": {"command": ["sh", "-c", ONCE]},
                    "b": {"command": ["sh", "-c", "[ $RANKRUN_ATTEMPT = 1 ]"]},
                },
            }
        ),
    )
    job = here.run("-f", "job.yaml")
    assert "[a:0] up 1 " in job.out
    assert job.record["history"][0]["cause"]["role"] == "b"


QUICK = ["--restarts", 3, "--lost-timeout", 3, "--grace", 0.5]


def test_a_spare_takes_a_crashed_hosts_place(own):
    options = ["-H", "node1:1,node2:2,node3:5", "--spares", 1, *QUICK]
    assert "node3: held back as a spare" in own.run("plan", *options, "true").out
    job = own.start(*options, "sh", "-c", ONCE).wait_for_output("up 0", 3)
    own.lab.cluster("crash", "node2")
    assert last_attempt(job.wait()) == ["node1 0/3", "node3 1/3", "node3 2/3"]
    assert "the spare node3 takes the place of node2" in job.err
    assert job.record["history"][0]["cause"]["kind"] == "host-lost"


def test_when_all_fall_silent_at_once_its_own_machine_is_the_suspect(own):
    options = ["-H", "node[1-3]", "--spares", 1, *QUICK, "--ssh-option", "ConnectTimeout=2"]
    job = own.start(*options, "--ssh-persist", 0, "sh", "-c", ONCE).wait_for_output("up 0", 2)
    own.lab.cluster("cut", "head")
    job.wait_for_output("trying again for up to 10m (--host-wait)")
    # A try that spanned the healing could reach only some hosts, and would then use the spare.
    job.suspend()
    wait_for(lambda: "ssh" not in [each.name for each in job.processes()], "the logins to fail")
    own.lab.cluster("heal", "head")
    job.resume()
    cause = job.wait().record["history"][0]["cause"]
    assert (cause["kind"], cause["host"], cause["guess"]) == ("host-lost", "head", True)
    assert "as a guess it is this machine, head, that was cut off" in cause["message"]
    assert last_attempt(job) == ["node1 0/2", "node2 1/2"]
    assert job.record["plan"]["spares"] == ["node3"]


def test_under_slurm_too_and_with_mpi(own_slurm):
    program = compile_allreduce(own_slurm, "mpich")
    options = ["-N", 2, "--spares", 1, "--partition", "lab", "--mpi", *MPICH, *QUICK]
    job = own_slurm.start(*options, "sh", "-c", f"{ONCE}; exec {program} >&2").wait_for_output(
        "up 0", 2
    )
    own_slurm.lab.cluster("crash", "node1")
    assert last_attempt(job.wait()) == ["node2 1/2", "node3 0/2"]
    assert job.err.count("of 2 sum 3") == 2


def test_a_host_that_keeps_being_the_cause_is_replaced(remote):
    script = "[ $RANKRUN_HOST != node1 ] || exit 1; [ $RANKRUN_ATTEMPT = 2 ] || exec sleep 600"
    job = remote.run(
        "-H", "node[1-3]", "--spares", 1, *QUICK, "--restart-delay", 0, "sh", "-c", script
    )
    assert [rank["host"] for rank in job.record["plan"]["ranks"]] == ["node3", "node2"]
    assert job.record["plan"]["spares"] == ["node1"]


def test_a_spare_must_be_ready_and_must_not_change_the_size(own):
    options = ["-H", "node[1-3]", "--spares", 1, *QUICK, "sh", "-c", ONCE]
    assert "node3: " in own.refuse("--setup", "[ $(hostname) != node3 ]", *options)
    gpus = (
        "CUDA_VISIBLE_DEVICES=GPU-a; [ $(hostname) != node3 ] || CUDA_VISIBLE_DEVICES=GPU-a,GPU-b"
    )
    job = own.start("--setup", f"export CUDA_VISIBLE_DEVICES; {gpus}", *options).wait_for_output(
        "up 0", 2
    )
    os.kill(job.agent(1).pid, signal.SIGKILL)
    assert "it would get 2 ranks, in place of 1" in job.wait().err
    assert last_attempt(job) == ["node1 0/2", "node2 1/2"]


def test_without_a_spare_the_host_is_awaited(own):
    job = own.start(
        *own.ranks(2), *QUICK, "--ssh-option", "ConnectTimeout=2", "sh", "-c", ONCE
    ).wait_for_output("up 0", 2)
    own.lab.cluster("crash", "node2")
    job.wait_for_output("trying again for up to 10m (--host-wait)")
    own.lab.cluster("boot", "node2")
    assert last_attempt(job.wait()) == ["node1 0/2", "node2 1/2"]
    assert job.record["attempts"] == 2


def test_but_not_for_ever(own):
    job = own.start(
        *own.ranks(2),
        *QUICK,
        "--host-wait",
        1,
        "--ssh-option",
        "ConnectTimeout=2",
        "sh",
        "-c",
        ONCE,
    ).wait_for_output("up 0", 2)
    own.lab.cluster("crash", "node2")
    cause = job.wait(125).record["cause"]
    assert (cause["kind"], cause["host"]) == ("host-lost", "node2")
    assert "giving up, having waited for 1s" in job.err


def test_a_host_that_returns_must_be_rid_of_its_old_ranks(own):
    saving = (
        "[ $RANK$RANKRUN_ATTEMPT != 10 ] ||"
        " trap 'until [ -e saved ]; do sleep 0.01; done; exit' TERM"
    )
    script = f"{saving}; {ONCE.replace('exec sleep 600', '{ sleep 600 & wait; }')}"
    job = own.start(*own.ranks(2), "--restarts", 1, "--ssh-persist", 0, "sh", "-c", script)
    job.wait_for_output("up 0", 2)
    (ssh,) = (each for each in job.processes() if each.name == "ssh" and b"node2" in each.arguments)
    os.kill(ssh.pid, signal.SIGKILL)
    job.wait_for_output("ranks of the attempt before are still there")
    assert last_attempt(job) == []
    own.write("saved", "")
    assert last_attempt(job.wait()) == ["node1 0/2", "node2 1/2"]
    job.wait_until_nothing_left()


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--spares 1", "no use without --restarts"),
        ("--spares 1 --restarts 1", "the job needs 2 hosts, but it has 1"),
        ("--spares 1 --restarts 1 -n 4 --partition a", "give -N too"),
        ("--progress-file a", "no use without --hang-timeout"),
        ("--restarts -1", "expected a whole number from 0"),
    ],
)
def test_bad_options(here, options, words):
    assert words in here.refuse(*options.split(), "true")


def strike(site, job, fault, rank):
    if fault == "crash":
        site.lab.cluster("crash", job.record["plan"]["ranks"][rank]["host"])
    elif fault == "raise":
        site.write(f"raise-{rank}", "")
    elif fault == "agent":
        os.kill(job.agent(rank).pid, signal.SIGKILL)
    else:
        os.kill(job.rank(rank).pid, getattr(signal, fault))


@pytest.mark.full
@pytest.mark.parametrize("own", [6], indirect=True)
def test_training_that_suffers_ten_faults_ends_with_the_same_weights(own):
    script = shutil.copy(REPO / "tests/system/programs/checkpointed.py", own.directory)
    options = ["--venv", TOOLS / "torch", "-H", "node[1-6]", "-N", 4]
    expected = re.findall(r"weights \w+", own.run(*options, script, "calm").out)
    chance = random.Random(int(os.environ.get("TEST_SEED", "1")))
    faults = [
        "crash",
        "agent",
        "SIGSTOP",
        *chance.choices(["raise", "SIGKILL", "SIGSEGV", "SIGTERM"], k=7),
    ]
    chance.shuffle(faults)
    own.write("hold", "10")
    options += [
        "--spares",
        2,
        "--restarts",
        10,
        "--restart-delay",
        0,
        "--hang-timeout",
        25,
        *QUICK[2:],
    ]
    job = own.start(*options, script, "stormy")
    for attempt, fault in enumerate(faults):
        job.wait_for_output(f"held in attempt {attempt}.", 4)
        strike(own, job, fault, chance.randrange(4))
        job.wait_for_output(f"restart {attempt + 1} of 10")
        own.write("hold.new", str(20 + 10 * attempt)).rename(own.directory / "hold")
    job.wait_for_output("held in attempt 10.", 4)
    own.write("hold.new", "1000").rename(own.directory / "hold")
    assert re.findall(r"weights \w+", job.wait().out) == expected
    assert (len(expected), len(set(expected)), job.record["attempts"]) == (4, 1, 11)
    wait_for(lambda: not job.processes())
