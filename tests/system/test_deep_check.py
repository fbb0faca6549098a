"""check --deep, with real PyTorch under Gloo.

Other tests share the cores, so a sound host may well be named too. The benchmarks count how often.
"""

import json

import pytest
from harness import TOOLS

TORCH = ["--venv", TOOLS / "torch"]


def deep_findings(job):
    return {
        host: each["message"]
        for each in json.loads(job.out)["findings"]
        if each["check"] == "deep"
        for host in each["hosts"]
    }


@pytest.mark.full
def test_a_slow_link_is_named(own):
    own.lab.sh("node2", "tc qdisc add dev eth0 root tbf rate 200mbit burst 64k latency 50ms")
    job = own.run("check", "--deep", "--json", "-H", "node[1-3]", *TORCH, status=1)
    assert "times as long" in deep_findings(job)["node2"]
    assert "matrix product" in [each["subject"] for each in json.loads(job.out)["facts"]]
    job.assert_nothing_left()


def test_without_pytorch_no_host_is_condemned(here):
    here.write("torch.py", "raise ImportError('not here')")
    assert "cannot import PyTorch: not here" in here.run("check", "--deep").out


def test_a_failure_that_nothing_explains_finds_the_broken_host(remote):
    """On node2 the matrix product is made to go wrong, as on a device that corrupts data."""
    remote.write(
        "broken/sitecustomize.py",
        "import torch\ntorch.Tensor.__matmul__ = lambda a, b: a + 1\n",
    )
    setup = f"[ $(hostname) != node2 ] || export PYTHONPATH={remote.directory}/broken"
    script = """
        [ $RANKRUN_ATTEMPT = 1 ] && exit
        echo "RuntimeError: [gloo/transport/tcp/pair.cc:598] Connection closed by peer" >&2; exit 1
    """
    options = ["-H", "node[1-3]", "--spares", 1, "--restarts", 1, "--setup", setup, *TORCH]
    job = remote.run(*options, "sh", "-c", script)
    assert "node2: its PyTorch fails, where that of others works: a matrix product" in job.err
    assert "node2" not in [rank["host"] for rank in job.record["plan"]["ranks"]]
    assert ("node2", "deep-check") in [
        (each["host"], each["kind"]) for each in job.record["bad_hosts"]
    ]
    job.assert_nothing_left()
