"""Placement in real runs, read from the ranks' own masks and variables."""

import json
import os

import pytest
from harness import topology

MASK = ["python3", "-c", "import os; print(sorted(os.sched_getaffinity(0)))"]
ALLOWED = sorted(os.sched_getaffinity(0))


def masks(job):
    return [json.loads(job.log(rank)) for rank in range(job.record["plan"]["world_size"])]


@pytest.fixture
def two_cores():
    """Makes this machine's first two CPUs count as a socket each, whatever they really are."""
    assert len(ALLOWED) >= 2, "binding cannot be shown on one CPU"
    return {
        "HWLOC_THISSYSTEM": 1,
        "HWLOC_SYNTHETIC": f"pack:2 core:1 pu:1(indexes={ALLOWED[0]},{ALLOWED[1]})",
    }


def one_host(site):
    return ["-H", "node1"] if site.lab else []


def test_masks_are_those_of_the_plan(site):
    job = site.run(*one_host(site), "-n", 2, "--bind", "cores", *MASK)
    assert masks(job) == [rank["cpus"] for rank in job.record["plan"]["ranks"]]


def test_one_rank_per_socket_is_really_bound(site, two_cores):
    assert masks(site.run(*one_host(site), "--ranks-per-socket", 1, *MASK, env=two_cores)) == [
        [ALLOWED[0]],
        [ALLOWED[1]],
    ]


@pytest.mark.parametrize("options", ["-n 1", "-n 2 --bind none", "-n 3"])
def test_unbound_ranks(here, two_cores, options):
    job = here.run(*options.split(), *MASK, env=two_cores)
    assert {tuple(mask) for mask in masks(job)} == {tuple(ALLOWED)}
    assert job.whole_err.count("warning") == (options == "-n 3")


def test_ranks_stay_inside_the_callers_mask(here):
    confined = ["taskset", "-c", ALLOWED[-1]]
    assert (
        masks(here.run("-n", 2, "--bind", "cores", *MASK, wrapper=confined)) == [[ALLOWED[-1]]] * 2
    )
    assert "needs 2 physical cores, but the job may use 1" in here.refuse(
        "--cpus-per-rank", 2, "true", wrapper=confined
    )


def test_another_machines_topology_plans_but_does_not_bind(here):
    xml = topology.nvidia_server().save(here.directory / "machine.xml")
    job = here.run(
        "run",
        "--devices",
        "3,1",
        "sh",
        "-c",
        "echo $CUDA_VISIBLE_DEVICES $LOCAL_RANK  $OMP_NUM_THREADS",
        env={"HWLOC_XMLFILE": xml},
    )
    assert job.lines == [f"[{rank}] 3,1 {rank} 4" for rank in (0, 1)]
    assert "ranks are not bound" in job.err


def test_hosts_may_differ_but_not_in_having_devices(own):
    machines = {
        "node1": topology.nvidia_server(8),
        "node2": topology.nvidia_server(2),
        "node3": topology.two_sockets(),
    }
    for node, machine in machines.items():
        own.lab.write_home(
            node, ".bashrc", f"export HWLOC_XMLFILE={machine.save(own.directory / node)}\n"
        )
    for size in ([], ["-n", 10]):
        planned = json.loads(own.run("plan", "--json", "-H", "node[1-2]", *size).out)
        assert [rank["env"]["LOCAL_WORLD_SIZE"] for rank in planned["ranks"]] == ["8"] * 8 + [
            "2"
        ] * 2
    assert "node3: it has 0 cuda devices, and node1 has 8" in own.refuse("plan", "-H", "node[1-3]")


@pytest.mark.shows_command
def test_plan_starts_no_rank_and_leaves_no_record(site):
    options = [*site.ranks(2), "--log", "log", "touch", "ran"]
    job = site.run("plan", *options)
    assert not [name for name in ("ran", "log") if (site.directory / name).exists()]
    assert not (job.directory / "rankrun").exists()
    job.assert_nothing_left()
    table = job.out[job.out.index("\n\n") :]
    assert "/usr/bin/touch in" in table
    assert table in site.run("run", "-v", *options).err
    assert "command not found" in site.refuse("plan", *site.ranks(2), "absent", status=127)
