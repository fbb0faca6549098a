"""The commands of examples/fine-tune/README.md, with the real model and the lab's Slurm."""

import json
import os
import re
import shlex
import shutil
import subprocess

import pytest
from harness import PATIENCE, REPO, TOOLS
from harness.submitted import Submitted

EXAMPLE = "examples/fine-tune"
TEXT = "docs/slurm.md"
CACHE = REPO / "build/huggingface"
DOWNLOAD = """
from huggingface_hub import snapshot_download
snapshot_download("distilbert/distilgpt2", allow_patterns=[
    "config.json", "generation_config.json", "tokenizer*", "vocab.json", "merges.txt",
    "model.safetensors"])
"""
NO_TELEMETRY = {"HF_HUB_DISABLE_TELEMETRY": "1"}
SLOW = 8 * PATIENCE


def readme_blocks():
    """The arguments of each command, block by block."""
    text = (REPO / EXAMPLE / "README.md").read_text().replace("\\\n", "")
    return [
        [shlex.split(line, comments=True)[1:] for line in block.splitlines()]
        for block in re.findall(r"```sh\n(.*?)\n```", text, re.DOTALL)
    ]


@pytest.fixture
def env(remote):
    """The lab reaches no network and cannot see into the checkout, so it gets copies."""
    subprocess.run(
        [TOOLS / "frameworks/bin/python", "-c", DOWNLOAD],
        env=os.environ | NO_TELEMETRY | {"HF_HOME": str(CACHE), "HF_HUB_CACHE": f"{CACHE}/hub"},
        check=True,
        timeout=SLOW,
    )
    shutil.copytree(CACHE / "hub", remote.directory / "huggingface/hub", symlinks=True)
    shutil.copytree(REPO / EXAMPLE, remote.directory / EXAMPLE)
    remote.write(TEXT, (REPO / TEXT).read_text())
    return NO_TELEMETRY | {
        "PATH": f"{TOOLS}/frameworks/bin:/usr/bin:/bin",
        "HF_HOME": remote.directory / "huggingface",
        "HF_HUB_OFFLINE": "1",
        "XDG_STATE_HOME": remote.directory / "state",
    }


def finish(site, command, env):
    job = site.start(*command, env=env)
    assert job.process.wait(SLOW) == 0, job.err
    return job.out


def assert_trained(out, steps, ranks):
    """Only ranks that have formed one world leave a random state each."""
    (checkpoint,) = out.glob("checkpoint-*")
    history = json.loads((checkpoint / "trainer_state.json").read_text())["log_history"]
    losses = {entry["step"]: entry["loss"] for entry in history if "loss" in entry}
    assert list(losses) == list(range(1, steps + 1))
    assert all(0 < loss < 8 for loss in losses.values()), "random weights would give 11"
    assert len(list(checkpoint.glob("rng_state*"))) == ranks
    assert (out / "model/model.safetensors").exists()


@pytest.mark.full
def test_on_a_laptop(remote, env):
    one, two = readme_blocks()[0]
    for command, name, ranks in [(one, "one", 1), (two, "two", 2)]:
        assert finish(remote, command, env).count("finished after 3 steps") == 1
        assert_trained(remote.directory / "tuned" / name, 3, ranks)
    again = finish(remote, one, env)
    assert "finished after 3 steps" in again
    assert "'loss'" not in again


@pytest.mark.full
def test_it_goes_on_from_its_checkpoint_in_a_new_allocation(remote, env):
    _, ((verb, *options),), following = readme_blocks()
    run = Submitted(remote, *options, verb=verb, env=env)
    # One wait for each stage, since together they can outlast the patience of one.
    for sign in ("Loading weights", " 0/6 ", "'loss'"):
        run.wait_for_log(sign)
    # The warning that Slurm would give before the time limit.
    remote.lab.sh("head", f"scancel --batch --signal=URG {run.job_id}")

    listed, top, _, log = (finish(remote, command, env) for command in following)
    assert "tune" in listed
    assert "loss" in top.lower()
    (saved, last) = map(int, re.findall(r"saved checkpoint-(\d+)", log))
    assert 0 < saved < last == 6
    assert re.findall(r"resuming from \S+-(\d+)", log) == [str(saved)]
    assert log.count("'loss'") == 6, "a step was lost or repeated"
    assert log.count("finished after") == 1
    assert_trained(remote.directory / "tuned/slurm", 6, 2)
    assert (run.record["status"], run.record["attempts"]) == ("succeeded", 2)
    assert len(run.record["slurm"]["jobs"]) >= 2
    run.assert_queue_empties()
