"""submit --until-done, against real Slurm."""

import json
import re
import shutil
import time

import pytest
from harness import TOOLS, wait_for
from harness.programs import SOURCES
from harness.submitted import Submitted

PREEMPTION = [
    "PreemptType=preempt/partition_prio",
    "PreemptMode=REQUEUE",
    "PartitionName=urgent Nodes=ALL PriorityTier=9",
]
# It saves and exits with 0 when told to stop. Its argument is the attempt in which it is done.
# With a second argument, it has Slurm warn of the time limit as soon as it is ready to save.
# Slurm may signal the sleep before the shell, so the end of the sleep must not end the script.
# A sleep that has just been forked loses a signal, so each is short.
SAVER = """
    [ $RANKRUN_ATTEMPT = $1 ] && exit
    trap 'echo $RANKRUN_ATTEMPT >saved; exit 0' TERM USR1
    echo attempt $RANKRUN_ATTEMPT
    [ -z "$2" ] || scancel --batch --signal=URG $SLURM_JOB_ID &
    while :; do sleep 1 & wait; done
"""


def submit_saver(site, last, *options, **keywords):
    site.write("train.sh", SAVER)
    return Submitted(site, "--until-done", *options, "sh", "train.sh", last, **keywords)


def warn_of_time_limit(run):
    """As Slurm would. A limit of seconds might pass before the ranks have started."""
    run.site.lab.sh("head", f"scancel --batch --signal=URG {run.record['slurm']['job_id']}")


def test_it_goes_on_after_the_time_limit_until_it_is_done(remote):
    run = submit_saver(remote, 2, "--time", "1h", "--on-event", "cat >>told")
    follower = run.start("logs", "-f", run.id)
    for attempt in (0, 1):
        run.wait_for_log(f"attempt {attempt}")
        time.sleep(0.6)  # for running_s
        warn_of_time_limit(run)
    run.rankrun("wait", run.id)
    assert follower.wait(0).out == "attempt 0\nattempt 1\n"
    assert "attempt 1 began" in follower.err
    assert (
        run.record["attempts"],
        run.events().count("continued"),
        run.events().count("ended"),
    ) == (3, 2, 1)
    assert run.record["time"]["queued_s"] > 0 and run.record["time"]["running_s"] > 1
    run.assert_queue_empties()
    told = [json.loads(line)["event"] for line in (remote.directory / "told").open()]
    assert sorted(told) == sorted(run.events())


def test_a_program_that_exits_with_0_at_slurms_signal_is_not_done(remote):
    run = submit_saver(remote, 1)
    run.wait_for_log("attempt 0")
    remote.lab.sh("head", f"scancel --signal=USR1 {run.job_id}")
    run.rankrun("wait", run.id)
    assert run.record["attempts"] == 2
    run.assert_queue_empties()


def test_a_rank_that_slurm_signals_well_before_its_agent_is_not_done(remote):
    """A shell with slurmstepd's name stands in for one that is slow between two signals."""
    script = """
        [ $RANKRUN_ATTEMPT = 1 ] && exit
        trap 'exit 0' USR1; echo $$ $PPID >pids; echo up
        while :; do sleep 0.01; done
    """
    run = Submitted(remote, "--until-done", "-H", "node1", "sh", "-c", script)
    run.wait_for_log("up")
    rank, agent = (remote.directory / "pids").read_text().split()
    shutil.copy("/bin/sh", remote.directory / "slurmstepd")
    remote.write(
        "signal.sh",
        f"""
        await_end() {{ while [ -d /proc/$1 ]; do sleep 0.01; done; }}
        kill -USR1 {rank}; await_end {rank}; sleep 0.4
        kill -USR1 {agent}; await_end {agent}
        """,
    )
    remote.lab.sh("node1", f"cd {remote.directory} && ./slurmstepd signal.sh")
    run.rankrun("wait", run.id)
    assert run.record["attempts"] == 2
    run.assert_queue_empties()


@pytest.mark.parametrize("how", ["stop", "scancel"])
def test_stopping_leaves_no_successor(remote, how):
    run = submit_saver(remote, 9)
    run.wait_for_log("attempt 0")
    assert sorted(remote.lab.queue().values()) == ["PENDING", "RUNNING"]
    if how == "stop":
        run.rankrun("stop", run.job_id)
        assert "PENDING" not in remote.lab.queue().values()
    else:
        remote.lab.sh("trainer@head", f"scancel {run.job_id}")
    run.assert_queue_empties()
    assert (run.record["status"], run.record["attempts"]) == ("stopped", 1)
    assert (remote.directory / "saved").exists()
    assert "stopped before it was done" in run.rankrun("wait", run.id, status=143).err


def test_stop_works_and_warns_where_it_cannot_leave_its_file(remote):
    run = submit_saver(remote, 9)
    run.wait_for_log("attempt 0")
    (run.directory / ".rankrun-stop").symlink_to("missing/directory")
    assert "cannot create" in run.rankrun("stop", run.job_id).err
    run.assert_queue_empties()
    assert (run.record["status"], run.record["attempts"]) == ("stopped", 1)


def test_ranks_that_obey_scancel_before_rankrun_hears_of_it_have_not_succeeded(own_slurm):
    """A script stands in for a busy Slurm, which takes seconds to answer."""
    own_slurm.write(
        "bin/scontrol", '#!/bin/sh\n[ -e obey ] && sleep 4\nexec /usr/bin/scontrol "$@"'
    )
    script = "echo up; until [ -e obey ]; do sleep 0.01; done"
    env = {"PATH": f"{own_slurm.directory}/bin:/usr/bin:/bin"}
    run = Submitted(own_slurm, "-H", "node1", "sh", "-c", script, env=env)
    run.wait_for_log("up")
    own_slurm.lab.sh("node1", "kill -STOP $(cat /run/slurmd.pid)")  # so that no signal arrives
    own_slurm.lab.sh("trainer@head", f"scancel {run.job_id}")
    own_slurm.write("obey", "")
    assert wait_for(lambda: run.record["ended"] and run.record["status"]) == "stopped"


def test_cancelling_the_waiting_job_makes_this_allocation_the_last(remote):
    run = submit_saver(remote, 9)
    run.wait_for_log("attempt 0")
    remote.lab.sh("trainer@head", f"scancel -t PENDING -u trainer; scancel -b -s URG {run.job_id}")
    run.rankrun("wait", run.id, status=124)
    run.assert_queue_empties()


def test_a_failure_of_the_program_ends_the_run(remote):
    run = Submitted(remote, "--until-done", "sh", "-c", "exit 3")
    run.rankrun("wait", run.id, status=3)
    run.assert_queue_empties()
    assert run.record["attempts"] == 1
    assert "write 'rankrun submit'" in remote.refuse("--until-done", "true")


def test_three_allocations_without_progress_end_it(remote):
    run = submit_saver(remote, 9, "--time", "1s", "--progress-file", "checkpoint")
    assert "no progress in 3 allocations" in run.rankrun("wait", run.id, status=125).err
    # An allocation counts even if its time is up before the rank has started.
    assert (run.record["slurm"]["allocations"], run.record["cause"]["kind"]) == (3, "no-progress")
    run.assert_queue_empties()


@pytest.mark.parametrize(
    "settings",
    [
        "{chdir: ~/work, progress-file: saved, command: sh train.sh 3 warn}",
        "{chdir: work, progress-file: ~/work/saved, command: sh train.sh 3 warn}",
        "{progress-file: saved, roles: {a: {chdir: work, command: sh train.sh 3 warn}}}",
    ],
    ids=["chdir", "file", "role"],
)
def test_progress_is_looked_for_where_the_ranks_run(remote, settings):
    remote.write("work/train.sh", SAVER).parent.chmod(0o777)
    remote.write("job.yaml", settings)
    options = ["--until-done", "--time", "1h", "-f", "job.yaml"]
    run = Submitted(remote, *options, env={"HOME": remote.directory})
    run.rankrun("wait", run.id)
    assert run.record["attempts"] == 4
    run.assert_queue_empties()


@pytest.mark.full
def test_a_program_that_starts_anew_each_time_makes_no_progress(remote):
    script = "seq 100; scancel --batch --signal=URG $SLURM_JOB_ID & exec sleep 600"
    remote.write("work/train.sh", script)
    run = Submitted(remote, "--until-done", "--time", "1h", "--chdir", "work", "sh", "train.sh")
    assert "printed nothing new" in run.rankrun("wait", run.id, status=125).err
    assert run.record["attempts"] == 4


def limit_submissions(site):
    """A stand-in for a site that takes one job from each user. Real limits need slurmdbd."""
    site.write(
        "bin/sbatch",
        """
        #!/bin/sh
        [ -z "$(squeue -h)" ] && exec /usr/bin/sbatch "$@"
        echo "sbatch: error: QOSMaxSubmitJobPerUserLimit" >&2; exit 1
    """,
    )
    return {"PATH": f"{site.directory}/bin:/usr/bin:/bin"}


def test_where_no_second_job_is_allowed_it_is_requeued(remote):
    run = submit_saver(remote, 1, "--time", "1h", env=limit_submissions(remote))
    run.wait_for_log("attempt 0")
    warn_of_time_limit(run)
    run.hurry_requeue(run.job_id)
    run.rankrun("wait", run.id)
    assert run.record["slurm"]["jobs"] == [run.job_id]
    run.assert_queue_empties()
    assert "QOSMaxSubmitJobPerUserLimit" in run.said()


@pytest.mark.full
def test_where_a_requeue_is_forbidden_too_it_says_so(remote):
    env = limit_submissions(remote)
    remote.write(
        "bin/scontrol",
        '#!/bin/sh\n[ $1 != requeue ] && exec /usr/bin/scontrol "$@"\necho disabled >&2; exit 1',
    )
    run = submit_saver(remote, 1, "--time", "2s", env=env)
    run.rankrun("wait", run.id, status=124)
    run.assert_queue_empties()
    assert "Slurm refuses to requeue the job" in run.said()


@pytest.mark.full
def test_a_host_that_has_failed_is_avoided_though_it_is_back(slurm_with):
    site = slurm_with()
    run = submit_saver(site, 2, "-N", 2, "--grace", 1, "--lost-timeout", 2)
    run.wait_for_log("attempt 0")
    site.lab.cluster("crash", "node2")
    wait_for(lambda: "failed" in run.events(), "the loss")
    site.lab.cluster("boot", "node2")
    run.wait_for_log("attempt 1")
    assert {rank["host"] for rank in run.record["plan"]["ranks"]} == {"node1", "node3"}


def interrupt(run, kind):
    lab = run.site.lab
    hosts = [rank["host"] for rank in run.record["plan"]["ranks"]]
    if kind == "time limit":
        warn_of_time_limit(run)
    elif kind == "preemption":
        lab.sh("trainer@head", "srun -p urgent -N 3 --exclusive true")
    else:
        host = hosts[0 if kind == "first node" else -1]
        lab.cluster("crash", host)
        # Asked about one node, Slurm 22.05's sinfo may go on calling a dead node "mixed".
        wait_for(lambda: f"{host} down" in lab.sh("head", "sinfo -h -N -o '%N %T'"), "Slurm")
        lab.cluster("boot", host)


@pytest.mark.full
def test_real_training_ends_with_the_same_weights_after_ten_interruptions(slurm_with):
    site = slurm_with(*PREEMPTION, "SlurmdTimeout=10")
    program = site.write("train.py", (SOURCES / "checkpointed.py").read_text())
    options = ["-N", 2, "--grace", 2, "--venv", TOOLS / "torch"]
    expected = re.findall(
        r"weights \w+", site.run("--time", "1h", *options, program, "whole.pt").out
    )
    kinds = ["time limit", "preemption", "worker node", "time limit", "first node"] * 2
    site.write("hold", "10")
    run = Submitted(site, "--until-done", "--time", "1h", *options, program, "pieces.pt")
    for attempt, kind in enumerate(kinds):
        run.wait_for_log(f"held in attempt {attempt}.")
        interrupt(run, kind)
        wait_for(
            lambda attempt=attempt: run.record["attempts"] > attempt + 1, f"the end of a {kind}"
        )
        site.write("hold.new", str(20 + 10 * attempt)).rename(site.directory / "hold")
    (site.directory / "hold").unlink()
    run.rankrun("wait", run.id)
    assert re.findall(r"weights \w+", run.log(0) + run.log(1)) == expected
    (listed,) = json.loads(run.rankrun("ps", "--json").out)["runs"]
    assert (listed["status"], listed["attempts"]) == ("succeeded", 11)
    run.assert_queue_empties()
