"""Slow ranks, with real PyTorch under Gloo."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from harness import TOOLS
from harness.programs import SOURCES

TRAINING = ["--run-dir", "run", "--venv", TOOLS / "frameworks", SOURCES / "lagging.py"]
FAKETIME = next(Path("/usr/lib").glob("*/faketime/libfaketime.so.1"), None)


def test_a_slow_loader_is_named_though_its_hosts_clock_is_behind(own):
    """By the clocks alone, the slow rank would be the early one."""
    profile = (own.lab.home("node2") / ".bashrc").read_text()
    own.lab.write_home("node2", ".bashrc", f"{profile}export LD_PRELOAD={FAKETIME} FAKETIME=-90\n")
    program = shutil.copy(TRAINING[-1], own.directory)  # the hosts may not see the checkout
    job = own.start(
        "-H", "node[1-2]", "--on-event", "cat >>told", *TRAINING[:-1], program, "loader"
    )
    job.wait_for_output("step 0 ").wait_for_output(" is slow: ")
    words = r"rank 1 on node2 is slow: the other ranks wait \d+ ms for it at a time, which is \d+% "
    assert re.search(words + r"of their time; it is in its data loader for \d+%", job.err)
    (straggler,) = json.loads(own.run("ps", "--json", "run").out)["health"]["stragglers"]
    assert (straggler["rank"], straggler["host"]) == (1, "node2")
    assert 50 < straggler["lag_ms"] < 200
    assert re.search(r"NOTE\n1 +node2 .* slow\n0 +node1 ", own.run("top", "run").out)
    own.run("stop", "run")
    job.wait(143)
    told = [json.loads(line) for line in (own.directory / "told").open()]
    assert [each["rank"] for each in told if each["event"] == "straggler"] == [1]


@pytest.mark.full
@pytest.mark.parametrize(
    ("reason", "words"),
    [("garbage", "in Python's garbage collector"), ("line", "more of the time at /")],
)
def test_the_reason_is_given(here, reason, words):
    job = here.start("-n", 2, *TRAINING, reason).wait_for_output(" is slow: ")
    assert re.search(f"rank 1 on .* is slow: .*{words}", job.err)


NVML = """
    int nvmlInit_v2(void) { return 0; }
    int nvmlShutdown(void) { return 0; }
    int nvmlDeviceGetHandleByUUID(const char *uuid, long *gpu) { *gpu = uuid[4] - '0'; return 0; }
    int nvmlDeviceGetCurrentClocksThrottleReasons(long gpu, unsigned long long *reasons)
    { *reasons = gpu ? 0x20 : 0x4; return 0; }
    int nvmlDeviceGetClockInfo(long gpu, int kind, unsigned *mhz)
    { *mhz = gpu ? 600 : 1800; return 0; }
    int nvmlDeviceGetMaxClockInfo(long gpu, int kind, unsigned *mhz) { *mhz = 1980; return 0; }
"""


@pytest.mark.full
def test_a_slowed_gpu_is_the_reason(here):
    """The driver's files and NVML are stand-ins, and the ranks train on CPUs."""
    library = here.directory / "libnvidia-ml.so.1"
    subprocess.run(
        ["cc", "-shared", "-fPIC", "-o", library, here.write("nvml.c", NVML)], check=True
    )
    for minor in range(2):
        text = f"GPU UUID: \t GPU-{minor}\nDevice Minor: \t {minor}\n"
        here.write(f"root/proc/driver/nvidia/gpus/0000:1{minor}:00.0/information", text)
        here.write(f"root/dev/nvidia{minor}", "")
    for cpu in range(2):
        here.write(f"root/sys/devices/system/cpu/cpu{cpu}/topology/core_cpus", f"{1 << cpu}\n")
    here.write("root/sys/devices/system/cpu/online", "0-1\n")
    here.write("root/proc/cpuinfo", "")
    env = {"HWLOC_FSROOT": here.directory / "root", "LD_LIBRARY_PATH": here.directory}
    job = here.start("run", *TRAINING, "line", env=env).wait_for_output(" is slow: ")
    assert "its GPU is slowed to 600 of 1980 MHz, by its temperature" in job.err
