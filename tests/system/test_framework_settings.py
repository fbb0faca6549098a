"""What rankrun tells a framework must not beat the script, nor send it to the wrong device."""

import json

import pytest
from harness import TOOLS
from harness.topology import nvidia_server, two_sockets


def first_rank(site, machine, *options, env=None):
    described = machine.save(site.directory / "machine.xml")
    job = site.run("plan", "--json", "--topology", described, *options, env=env)
    return json.loads(job.out)["ranks"][0]


def test_a_scripts_own_thread_count_wins(here):
    script = """
        import os
        if os.environ["RANK"] == "1":
            os.environ["OMP_NUM_THREADS"] = "1"
        import torch
        print(torch.get_num_threads())
    """
    here.write("train.py", script)
    options = ["-n", 2, "--bind", "none", "--threads", 2, "--venv", TOOLS / "torch"]
    job = here.run(*options, "train.py", env={"MKL_DYNAMIC": "false"})
    assert job.lines == ["[0] 2", "[1] 1"]


def test_a_variables_older_name_is_the_users_word_too(here):
    rank = first_rank(here, two_sockets(), env={"NCCL_ASYNC_ERROR_HANDLING": 0})
    assert "TORCH_NCCL_ASYNC_ERROR_HANDLING" not in rank["env"]


@pytest.mark.parametrize(
    ("machine", "options", "uses_cpus"),
    [
        (nvidia_server, "--accelerator none", False),
        (nvidia_server, "--accelerator none -e CUDA_VISIBLE_DEVICES=", True),
        (nvidia_server, "--accelerator cpu", True),
        (two_sockets, "--accelerator none", True),
    ],
)
def test_frameworks_and_containers_follow_the_accelerator(here, machine, options, uses_cpus):
    more = ["--framework", "accelerate", "--container", "image", "train.py"]
    rank = first_rank(here, machine(), *options.split(), *more)
    assert ("ACCELERATE_USE_CPU" in rank["env"]) == uses_cpus
    assert ("--nv" in rank["argv"]) != uses_cpus


@pytest.mark.parametrize(
    ("framework", "name", "value"),
    [("lightning", "CUDA_VISIBLE_DEVICES", "-1"), ("jax", "JAX_PLATFORMS", "cpu")],
)
def test_only_cpu_keeps_a_framework_from_the_gpus(here, framework, name, value):
    options = ["--framework", framework, "--accelerator"]
    assert first_rank(here, nvidia_server(), *options, "cpu")["env"][name] == value
    assert name not in first_rank(here, nvidia_server(), *options, "none")["env"]


@pytest.mark.parametrize("line", ["torchrun", "horovodrun -np 1", "deepspeed --num_gpus 1"])
def test_other_launchers_lines_leave_devices_to_the_program(here, line):
    job = here.run(*line.split(), "--explain", "train.py")
    words = (job.out + job.err).split()
    assert words[words.index("--accelerator") + 1] == "none"
