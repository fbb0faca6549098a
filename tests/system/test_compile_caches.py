"""Compile caches. A FUSE mount of the lab's common directory stands in for a network home."""

import pytest
from harness import PATIENCE, TOOLS

NAMES = ["TRITON_CACHE_DIR", "TORCH_EXTENSIONS_DIR", "TORCHINDUCTOR_CACHE_DIR"]
SHOW = ["env"]


def use_network(site):
    site.write("served/tmp/.keep", "")
    for node in site.lab.nodes:
        site.lab.sh(
            node, f"mkdir /run/net; bindfs --force-user=trainer {site.directory}/served /run/net"
        )
    return ["-e", "HOME=/run/net", "-e", "TMPDIR=/run/net/tmp"]


def moved(job):
    variables = dict(line.split("=", 1) for line in job.log(0).decode().splitlines() if "=" in line)
    return {name: variables[name] for name in NAMES if name in variables}


def test_only_a_default_on_the_network_is_moved(own):
    network = ["-H", "node1", *use_network(own)]
    assert moved(own.run("-H", "node1", *SHOW)) == {}
    assert list(moved(own.run(*network[:4], *SHOW))) == NAMES[:2]
    places = moved(own.run(*network, *SHOW))
    (private,) = {place.rsplit("/", 2)[0] for place in places.values()}
    assert (list(places), private.endswith("/tmp/rankrun-compile-4242")) == (NAMES, True)
    assert own.lab.sh("node1", f"stat -c %a {private}") == "700\n"

    own.write(
        "wrapper.sh",
        "#!/bin/sh\nexport TORCHINDUCTOR_CACHE_DIR=${TORCHINDUCTOR_CACHE_DIR:-/b}; env",
    )
    job = own.run(*network, "--unset", NAMES[1], "./wrapper.sh", env={NAMES[0]: "/a"})
    assert moved(job) == {NAMES[0]: "/a", NAMES[2]: "/b"}

    own.lab.sh("node2", f"mkdir -m 777 {private}")
    assert not moved(own.run("-H", "node2", *network[2:], *SHOW))[NAMES[0]].startswith(private)


def test_a_home_that_hangs_does_not_stop_the_agent(own):
    own.write("served/.keep", "")
    mount = f"bindfs -f --force-user=trainer {own.directory}/served /run/net </dev/null &>/dev/null"
    wait = "until mountpoint -q /run/net; do sleep 0.05; done"
    server = own.lab.sh("node1", f"mkdir /run/net; {mount} & {wait}; kill -STOP $!; echo $!")
    try:
        job = own.run("-H", "node1", "-e", "HOME=/run/net", "--start-timeout", 8, *SHOW)
    finally:
        own.lab.sh("node1", f"kill -CONT {server}")
    assert "has not answered for 2s, so the compile caches are not moved" in job.err
    assert moved(job) == {}


def test_a_restart_a_spare_and_the_next_job_find_what_was_compiled(own):
    program = """
        import os, pathlib, time
        cache = pathlib.Path(os.environ["TRITON_" + "CACHE_DIR"])
        print(os.environ["RANKRUN_HOST"], sorted(path.name for path in cache.glob("*")))
        cache.mkdir(exist_ok=True)
        (cache / "kernel").touch()
        (cache / "lock").touch()
        print("compiled")
        time.sleep(600 * (not os.path.exists("done")))
    """
    own.write("train.py", program)
    options = [*use_network(own), "--restarts", 1, "--lost-timeout", 3, "--grace", 0.5]
    job = own.start("-H", "node[1-3]", "--spares", 1, *options, "train.py")
    job.wait_for_output("compiled", 2)
    own.lab.cluster("crash", "node2")
    job.wait_for_output("compiled", 4)
    assert "node1 ['kernel', 'lock']" in job.out
    assert "node3 ['kernel']" in job.out
    job.signal(15).wait(143)
    own.write("done", "")
    own.lab.sh("node3", "rm -rf {/var,}/tmp/rankrun-compile-4242")
    assert "node3 ['kernel']" in own.run("-H", "node3", *options, "train.py").out


@pytest.mark.full
def test_pytorch_compiles_nothing_again_on_another_host(own):
    program = """
        import torch
        torch.compile(lambda x: (x * 2).sin().sum())(torch.ones(9))
        print("hits", torch._dynamo.utils.counters["inductor"]["fxgraph_cache_hit"])
    """
    own.write("train.py", program)
    options = [*use_network(own), "--venv", TOOLS / "frameworks", "train.py"]
    for hits, node in enumerate(("node1", "node2")):
        job = own.start("-H", node, *options)
        job.process.wait(5 * PATIENCE)  # the C++ compiler alone may take a minute
        assert job.wait().out == f"hits {hits}\n"
