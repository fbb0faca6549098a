"""Real PyTorch, over Gloo."""

import re
import shutil

import pytest
from harness import PATIENCE, REPO, TOOLS

TORCH = ["--venv", TOOLS / "torch"]


@pytest.mark.heavy
def test_the_example_learns_and_its_ranks_agree(site):
    script = shutil.copy(REPO / "examples/ddp/train.py", site.directory)
    job = site.run(*site.ranks(4), *TORCH, script, "--steps", "100")
    losses = [float(loss) for loss in re.findall(r"loss (\S+)", job.out)]
    assert losses[0] > 1
    assert losses[-1] < 0.2
    weights = re.findall(r"weights (\w+)", job.out)
    assert (len(weights), len(set(weights))) == (4, 1)


@pytest.mark.heavy
def test_the_rank_that_raises_is_named_not_its_victims(site):
    site.write(
        "train.py",
        """
        import torch, torch.distributed as dist
        dist.init_process_group("gloo")
        for step in range(1000000):
            if step == 5 and dist.get_rank() == 2:
                raise ValueError("bad batch")
            dist.all_reduce(torch.ones(8))
        """,
    )
    job = site.start(*site.ranks(4), *TORCH, "train.py")
    assert job.process.wait(PATIENCE) in (1, 134), "PyTorch may abort on its way out"
    cause = job.record["cause"]
    assert (cause["rank"], cause["host"]) == (2, site.host_of(2, 4))
    assert any("ValueError: bad batch" in line for line in cause["last_lines"])
    job.assert_nothing_left()
