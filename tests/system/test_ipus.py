"""poprun and vipu, against stand-ins. The stand-in for poprun runs the real Open MPI."""

import json

import pytest
from harness.engines import POPLAR
from harness.programs import compile_allreduce, sums


def command(site, *options):
    plan = json.loads(site.run("plan", "--json", *site.ranks(4), *POPLAR, *options, "true").out)
    assert (plan["engine"], plan["accelerator"]) == ("poprun", "ipu")
    return " ".join(plan["engine_command"])


def test_instances_are_ranks_of_one_world(remote):
    program = compile_allreduce(remote, "openmpi4")
    show = f"echo $POPDIST_NUM_LOCAL_REPLICAS $IPUOF_VIPU_API_PARTITION_ID >&2; exec {program}"
    options = ["--replicas", 8, "--ipus-per-replica", 4, "--ipu-cache", "cache"]
    job = remote.run(*remote.ranks(4), *POPLAR, *options, "sh", "-c", show)
    assert job.lines == sums(4)
    assert job.err.count("] 2 p64") == 4
    assert (remote.directory / "cache").is_dir()


def test_poprun_is_told_what_was_found(remote):
    words = command(remote, "--replicas", 16, "--ipus-per-replica", 4)
    for expected in (
        "--host node1,node2 --num-instances 4 --num-replicas 16 --ipus-per-replica 4",
        "--vipu-server-host=10.77.0.253 --vipu-server-port=8090",
        "--vipu-partition=p64 --vipu-allocation=a1",
        "--update-partition=yes --reset-partition=no --remove-partition=no",
        "btl_tcp_if_include 10.77.0.0/24",
        "--executable-cache-path=/",
    ):
        assert expected in words


def test_the_users_word_wins(remote):
    options = ["--ipu-controller", "vipu9:81", "--ipu-partition", "new", "--ipu-allocation", "a2"]
    words = command(remote, *options, "--engine-arg=--reset-partition=yes")
    assert "host=vipu9 --vipu-server-port=81 --vipu-partition=new --vipu-allocation=a2" in words
    assert "--reset-partition=no" not in words


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("-n 4 --replicas 6", "--replicas 6 cannot be shared evenly among 4 ranks"),
        ("-n 3 --replicas 3", "3 ranks are not so spread over the 2 hosts"),
        ("--ipus-per-replica 3", "no power of two"),
        ("--ipu-partition p9", "no partition p9, only spare (ERROR), p64 (ACTIVE)"),
        ("--replicas 128 --engine-arg=--update-partition=no", "need 128, but partition p64 has 64"),
        ("--replicas 2 --engine ssh", "only poprun can launch on IPUs"),
    ],
)
def test_what_cannot_work_is_refused(remote, options, words):
    assert words in remote.refuse("-H", "node[1-2]", *POPLAR, *options.split(), "true")
