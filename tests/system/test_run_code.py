"""Which code a run has: its record, the notice of a change, --snapshot and rerun."""

import json
import subprocess

import pytest
from harness import wait_for
from harness.submitted import Submitted

# Each attempt waits to be told to end. The first one fails.
TRAIN = """
    import os, sys, time, model
    print(model.VERSION, os.getcwd(), open(os.path.dirname(model.__file__) + "/data/set").read())
    while not os.path.exists("../end-" + os.environ["RANKRUN_ATTEMPT"]):
        time.sleep(0.01)
    sys.exit(os.environ["RANKRUN_ATTEMPT"] == "0")
"""


def write_project(site):
    site.write("code/train.py", TRAIN)
    site.write("code/model.py", "VERSION = 'old'")
    site.write("code/data/set", "samples")
    site.write("code/.rankrunignore", "data/")
    site.cwd = site.directory / "code"
    site.cwd.chmod(0o777)


def wait_for_listing(job, attempt):
    """A helper lists the code in the background, and a short attempt would outrun that helper."""
    wait_for(lambda: job.out.count(" samples\n") > attempt, f"attempt {attempt}")
    wait_for((job.run_dir / ".rankrun-code").exists)
    wait_for(lambda: not any(b"code-record" in each.arguments for each in job.processes()))


def edit_between_attempts(site, *arguments):
    job = site.start("--restarts", 1, *arguments)
    wait_for_listing(job, 0)
    site.write("code/model.py", "VERSION = 'newer'")
    site.write("end-0", "")
    wait_for_listing(job, 1)
    site.write("end-1", "")
    return job.wait(0)


@pytest.mark.parametrize("options", [[], ["--chdir", "~/code"]])
def test_a_change_between_attempts_is_announced(here, options):
    write_project(here)
    job = edit_between_attempts(here, *options, "train.py")
    assert [line.split()[0] for line in job.out.splitlines()] == ["old", "newer"]
    assert "the code has changed since the attempt before: model.py" in job.err


def test_a_change_in_a_roles_own_directory_is_announced(here):
    write_project(here)
    here.write("settings/a.yaml", "rate: 1")
    role = {"command": ["train.py", "--config", "../settings/a.yaml"], "chdir": str(here.cwd)}
    job_file = here.write("jobs/job.yaml", json.dumps({"roles": {"learner": role}}))
    here.cwd = job_file.parent
    job = edit_between_attempts(here, "-f", job_file)
    assert f"since the attempt before: {here.directory}/code/model.py" in job.err
    recorded = json.loads(job.stored(".rankrun-code"))["files"]
    assert f"{here.directory}/settings/a.yaml" in recorded


@pytest.mark.parametrize(
    "program", [["train.py"], ["python3", "train.py"], ["-m", "train"], ["python3", "-m", "train"]]
)
def test_a_snapshot_keeps_the_code_and_the_working_directory(here, program):
    write_project(here)
    job = edit_between_attempts(here, "--snapshot", *program)
    assert job.lines == [f"old {here.cwd} samples"] * 2
    assert "has changed" not in job.err
    assert (job.run_dir / ".rankrun-snapshot/data").is_symlink()


def test_a_snapshot_is_taken_at_the_submission(remote):
    write_project(remote)
    remote.write("end-0", "")
    remote.write("end-1", "")
    run = Submitted(remote, "--snapshot", "--restarts", 1, "--slurm-arg=--hold", "train.py")
    remote.write("code/model.py", "VERSION = 'newer'")
    remote.lab.sh("head", f"scontrol release {run.job_id}")
    run.rankrun("wait", run.id)
    assert run.log().split()[::3] == ["old", "old"]
    assert "has changed since: model.py" in run.rankrun("rerun", "--dry-run", run.id).err


def test_a_snapshot_reaches_hosts_that_share_no_directory(remote):
    remote.write("code/train.py", "print(__file__)")
    remote.cwd = remote.directory / "code"
    env = {"XDG_STATE_HOME": f"/users/trainer/{remote.directory.name}"}
    assert (
        remote.run(*remote.ranks(2), "--snapshot", "train.py", env=env).out.count(
            "snapshot/train.py"
        )
        == 2
    )


def test_a_result_among_the_arguments_is_written_to_the_working_directory(here):
    write_project(here)
    here.write("code/old.yaml", "old")
    here.write("code/save.py", "import sys; open(sys.argv[2], 'w').write('new')")
    here.run("--snapshot", "save.py", "--out", "old.yaml")
    assert (here.cwd / "old.yaml").read_text() == "new"


def test_too_large_a_snapshot_is_refused(here):
    write_project(here)
    with (here.cwd / "huge.py").open("wb") as file:
        file.truncate(1 << 30)
    assert "--snapshot takes up to 200 MiB" in here.refuse("--snapshot", "train.py")


def test_prune_deletes_a_snapshot_but_not_what_the_job_wrote_there(here):
    write_project(here)
    here.write("code/save.py", "open(__file__ + '.pt', 'w')")
    job = here.run("--snapshot", "save.py")
    directory, env = job.run_dir, {"XDG_STATE_HOME": job.directory}
    subprocess.run(["chmod", "-R", "g+rX", directory], check=True)
    wait_for(lambda: "Pruned 1" in here.run("prune", "--older-than", "1ms", env=env).out)
    assert [path.name for path in directory.glob("*/*")] == ["save.py.pt"]
    assert (here.cwd / "data/set").exists()


def commit(site):
    script = "git init -q; git add .; git -c user.name=a -c user.email=a@a commit -qm a"
    script += "; git rev-parse HEAD"
    return subprocess.check_output(script, shell=True, cwd=site.cwd, text=True).strip()


def test_rerun_starts_the_same_job_and_says_what_differs(here):
    write_project(here)
    here.write("code/show.py", "import model, sys; print(model.VERSION, sys.argv[1:])")
    first = commit(here)
    env = {"XDG_STATE_HOME": here.directory / "state"}
    here.run("--name", "a", "--run-dir", "../first", "show.py", "b c", env=env)
    record = json.loads((here.directory / "first/run.json").read_text())
    assert record["git"] == {"commit": first, "is_clean": True}
    here.write("code/model.py", "VERSION = 'newer'")
    second = commit(here)
    here.cwd = here.directory
    job = here.run("rerun", "a", env=env)
    assert job.out == "newer ['b c']\n"
    assert f"at commit {first[:12]}, and this one is at {second[:12]}" in job.err
    assert "the code has changed since: model.py" in job.err


def test_rerun_does_not_guess_at_a_secret(here):
    env = {"XDG_STATE_HOME": here.directory / "state"}
    here.run("-e", "HF_TOKEN=abcdefgh", "true", env=env)
    assert "-e 'HF_TOKEN=***' true" in here.run("rerun", "latest", env=env, status=125).err
