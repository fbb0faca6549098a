"""A submitted job is one run from the moment of its submission, against real Slurm."""

import json

import pytest
from harness import wait_for
from harness.submitted import Submitted

HOLD = "--slurm-arg=--hold"
UNTIL_REQUEUED = [
    "sh",
    "-c",
    'echo attempt $RANKRUN_ATTEMPT; [ "$SLURM_RESTART_COUNT" ] || exec sleep 600',
]


def test_a_queued_run_is_listed_followed_and_waited_for(remote):
    run = Submitted(remote, HOLD, "--name", "tune", "sh", "-c", "echo hello; exit 3")
    listing = run.rankrun("ps").out
    assert listing.splitlines()[1].split()[:2] == [run.id, "queued"]
    assert f"Slurm job {run.job_id} waits; reason: JobHeldUser" in listing
    assert "Pruned 0 of 1" in run.rankrun("prune", "--older-than", "1ms").out
    waiter, follower = run.start("wait", "tune"), run.start("logs", "-f", run.job_id)
    follower.wait_for_output("waits; reason")
    remote.lab.sh("head", f"scontrol release {run.job_id}")
    assert "exited with status 3" in waiter.wait(3).err
    assert follower.wait(3).out == "hello\n"
    assert run.events() == ["queued", "started", "failed", "ended"]
    assert run.record["command_line"][:2] == ["rankrun", "submit"]


def test_two_stops_at_once_cancel_a_queued_run(remote):
    run = Submitted(remote, HOLD, "true")
    for stop in [run.start("stop", run.job_id) for _ in range(2)]:
        stop.wait(0)
    assert (run.ps()["status"], remote.lab.queue()) == ("stopped", {})


def test_a_job_that_is_cancelled_while_it_waits_is_dead(remote):
    run = Submitted(remote, HOLD, "true")
    remote.lab.sh("head", f"scancel {run.job_id}")
    assert "was CANCELLED before it started a rank" in run.rankrun("wait", run.id, status=125).err


def test_a_requeued_job_is_one_run(remote):
    run = Submitted(remote, *UNTIL_REQUEUED)
    run.wait_for_log("attempt 0")
    waiter = run.start("wait", run.id)
    remote.lab.sh("head", f"scontrol requeue {run.job_id}")
    run.hurry_requeue(run.job_id)
    waiter.wait(0)
    assert run.log() == "attempt 0\nattempt 1\n"
    assert run.events() == ["queued", "started", "queued", "continued", "started", "ended"]
    assert len(json.loads(run.rankrun("ps", "--json").out)["runs"]) == 1


def test_stop_after_a_requeue_leaves_no_job(remote):
    run = Submitted(remote, *UNTIL_REQUEUED)
    run.wait_for_log("attempt 0")
    remote.lab.sh("head", f"scontrol requeue {run.job_id}")
    wait_for(lambda: remote.lab.queue()[run.job_id] == "PENDING")
    assert "has ended: stopped" in run.rankrun("stop", run.id).out
    assert remote.lab.queue() == {}


@pytest.mark.parametrize("options", ["", "--run-dir fixed"])
def test_ones_own_batch_script_is_one_run_after_a_requeue(remote, options):
    remote.write("train.sh", UNTIL_REQUEUED[2] + " >/dev/null")
    remote.write("job.sh", f"#!/bin/sh\nexec ./rankrun {options} sh train.sh")
    submit = f"cd {remote.directory}; XDG_STATE_HOME=$PWD/state sbatch --parsable job.sh"
    job_id = remote.lab.sh("trainer@head", submit).strip()

    def logs():
        return [path.read_text() for path in remote.directory.glob("state/rankrun/*/rank-0.log")]

    wait_for(lambda: logs() == ["attempt 0\n"])
    remote.lab.sh("head", f"scontrol requeue {job_id}")
    wait_for(lambda: remote.lab.queue()[job_id] == "PENDING")
    remote.lab.sh("head", f"sleep 2; scontrol update job={job_id} StartTime=now")
    wait_for(lambda: job_id not in remote.lab.queue())
    assert logs() == ["attempt 0\nattempt 1\n"]


def test_where_homes_are_private_the_run_is_kept_in_the_working_directory(remote):
    run = Submitted(remote, "echo", "hello", env={"XDG_STATE_HOME": "/users/trainer/private"})
    run.rankrun("wait", run.id)
    assert run.rankrun("logs", run.id).out == "hello\n"
    assert run.directory.parent == remote.directory / "rankrun-runs"
    said = remote.refuse("submit", "--until-done", "--run-dir", "/users/trainer/run", "true")
    assert "the nodes do not see the run directory" in said


def test_an_arrays_tasks_read_their_own_number(remote):
    remote.write("job.yaml", "command: echo task ${env.SLURM_ARRAY_TASK_ID}")
    run = Submitted(remote, "-f", "job.yaml", "--slurm-arg=--array=4-5")
    run.assert_queue_empties()
    run.rankrun("wait", run.id)
    assert (run.directory / "task-5/rank-0.log").read_text() == "task 5\n"
    assert run.rankrun("logs", f"{run.job_id}_4").out == "task 4\n"


def test_an_array_has_the_status_of_a_task_that_failed(remote):
    run = Submitted(
        remote, "--slurm-arg=--array=2-3", "sh", "-c", "exit $((SLURM_ARRAY_TASK_ID % 2 * 7))"
    )
    run.assert_queue_empties()
    assert "had ended already: failed" in run.rankrun("stop", run.id).out
    run.rankrun("wait", run.id, status=7)


def test_slurms_everyday_flags_and_a_dry_run(remote):
    flags = ["--job-name", "a", "--qos", "q", "--constraint", "c", "--mem", "1G", "--gres", "gpu:2"]
    request = remote.run("submit", "--dry-run", *flags, "--time", "1-02:03", "true").out.split()
    expected = [
        "--job-name=a",
        "--qos=q",
        "--constraint=c",
        "--mem=1G",
        "--gres=gpu:2",
        "--time=1563",
    ]
    assert set(expected) <= set(request)
    request = remote.run("submit", "--dry-run", "--gpus-per-node", 4, "--time", 90, "true").out
    assert {"--time=90", "--gpus-per-node=4", "--cpus-per-gpu=2"} <= set(request.split())
    assert not list(remote.directory.glob("*/rankrun/*"))
    assert remote.lab.queue() == {}


def test_a_rejected_request_leaves_nothing(remote):
    assert "invalid partition" in remote.refuse("submit", "--partition", "absent", "true")
    assert not list(remote.directory.glob("*/rankrun/*"))


def test_a_job_that_sbatch_has_queued_without_an_answer_starts_nothing(remote):
    remote.write(
        "bin/sbatch",
        '#!/bin/sh\n/usr/bin/sbatch --hold "$@" >id; echo Socket timed out >&2; exit 1',
    )
    path = {"PATH": f"{remote.directory}/bin:/usr/bin:/bin"}
    assert "safe to submit again" in remote.refuse("submit", "touch", "ran", env=path)
    remote.lab.sh("head", f"scontrol release {(remote.directory / 'id').read_text()}")
    wait_for(lambda: not remote.lab.queue())
    assert not (remote.directory / "ran").exists()


def test_nothing_is_queued_while_the_controller_does_not_answer(slurm_with):
    site = slurm_with("MessageTimeout=2")
    site.lab.sh("head", "kill -STOP $(cat /run/slurmctld.pid)")
    assert "nothing was queued" in site.refuse("submit", "true")
    site.lab.sh("head", "kill -CONT $(cat /run/slurmctld.pid)")
    assert site.lab.sh("head", "squeue -h -t all") == ""


@pytest.mark.parametrize("flag", ["--array", "--output"])
def test_another_flag_of_sbatch_gets_its_remedy(here, flag):
    assert f"--slurm-arg={flag}" in here.refuse("submit", flag, "1", "true")


def test_a_detached_run_has_no_process_on_the_login_node(remote):
    run = Submitted(
        remote,
        "--detach",
        "--time",
        "1h",
        "-N",
        2,
        "sh",
        "-c",
        "echo training; exec sleep 600",
        verb="run",
    )
    assert run.record["controller"]["host"] == "node1"
    assert "rankrun" not in remote.lab.sh("head", "ps -u trainer -o comm= || true")
    run.wait_for_log("training")
    assert "training" not in (run.directory / "rankrun.log").read_text()
    run.rankrun("stop", run.id)
    run.assert_queue_empties()


def test_a_run_whose_rankrun_was_killed_on_its_node_is_dead(remote):
    run = Submitted(remote, "sh", "-c", "echo up; exec sleep 600")
    run.wait_for_log("up")
    remote.lab.sh("head", f"scancel --full --signal=KILL {run.job_id}")
    run.assert_queue_empties()
    assert run.ps()["status"] in ("dead", "stopped", "failed")
    wait_for(lambda: "Pruned 1 of 1" in run.rankrun("prune", "--older-than", "1ms").out)


@pytest.mark.full
def test_after_a_dead_node_the_job_is_requeued_as_under_plain_sbatch(slurm_with):
    site = slurm_with("SlurmdTimeout=6")
    run = Submitted(site, "-N", 2, "--restarts", 3, *UNTIL_REQUEUED)
    run.wait_for_log("attempt 0")
    site.lab.cluster("crash", "node2")
    run.hurry_requeue(run.job_id)
    run.rankrun("wait", run.id)
    assert {rank["host"] for rank in run.record["plan"]["ranks"]} == {"node1", "node3"}
