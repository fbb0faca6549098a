"""Real Horovod, which conda-forge builds with MPICH."""

import json
import shutil

import pytest
from harness import TOOLS
from harness.programs import SOURCES

HOROVOD = ["--venv", TOOLS / "horovod", "--engine", "horovod"]


@pytest.mark.full
def test_a_keras_model_trains_on_two_hosts_behind_another_ssh_port(own):
    for node in ("node1", "node2"):
        own.lab.start_sshd(node, 2222)
        own.lab.firewall(node, "tcp dport 22 reject")
    script = shutil.copy(SOURCES / "horovod_keras.py", own.directory)
    job = own.run(*own.ranks(2), *HOROVOD, "--ssh-port", 2222, script)
    ranks = [line.split()[1:] for line in job.lines]
    assert [rank[:2] for rank in ranks] == [["0", "2"], ["1", "2"]]
    assert float(ranks[0][3]) < float(ranks[0][2]) / 100
    assert ranks[0][4] == ranks[1][4]
    job.assert_nothing_left()


def test_the_start_timeout_and_the_ssh_port_are_passed_on(remote):
    """Only a Horovod over MPICH is spared the port, so this plans for one over Open MPI."""
    horovodrun = remote.write("bin/horovodrun", "#!/bin/sh\n")
    options = ["--prepend", f"PATH={horovodrun.parent}", "--ssh-port", 22, "--start-timeout", "10m"]
    job = remote.run("plan", "--json", *remote.ranks(3), "--engine", "horovod", *options, "true")
    words = " ".join(json.loads(job.out)["engine_command"])
    assert "-np 3 -H node1:2,node2:1" in words
    assert "--start-timeout 600 --network-interface eth0 --ssh-port 22" in words


def test_without_its_launcher_it_is_refused(here):
    script = SOURCES / "horovod_keras.py"
    assert "imports horovod" in here.refuse("-n", 2, "--venv", TOOLS / "horovod", script)
