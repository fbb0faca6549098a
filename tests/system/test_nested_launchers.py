"""A launcher inside rankrun, and rankrun inside a launcher. Each offered line is pasted and run."""

import re
import shutil

import pytest
from harness import TOOLS
from harness.ports import choose_port
from harness.programs import SOURCES, compile_allreduce, sums

WORKER = """
    import os, sys
    print(os.environ["RANK"], "of", os.environ["WORLD_SIZE"], *sys.argv[1:])
"""
TORCH = {"PATH": f"{TOOLS}/torch/bin:/usr/bin:/bin"}


def paste(site, said, env=None):
    """Starts the line that a refusal offers, as a shell reads it."""
    (line,) = re.findall(r"^ +rankrun (.*)", said, re.MULTILINE)
    return site.start(wrapper=["sh", "-c", f'exec "$0" {line}'], env=env)


def world(size, rest=""):
    return [f"[{rank}] {rank} of {size}{rest}" for rank in range(size)]


@pytest.mark.parametrize(
    "launcher",
    [
        ["torchrun", "--nproc_per_node", "2", "train.py", "a b"],
        [
            "env",
            "A=1",
            "python3",
            "-m",
            "torch.distributed.run",
            "--nproc-per-node=2",
            "train.py",
            "a b",
        ],
        ["bash", "-c", "cd . && torchrun --standalone --nproc_per_node 2 train.py 'a b'"],
        ["accelerate", "launch", "--num_processes", "4", "train.py", "a b"],
    ],
)
def test_the_offered_line_makes_one_world(remote, launcher):
    remote.write("train.py", WORKER)
    said = remote.refuse(*remote.ranks(2), "--grace", "1.5", *launcher)
    assert paste(remote, said).wait().lines == world(4, " a b")


def test_the_line_offered_for_mpirun_makes_one_world(here):
    said = here.refuse("nice", "mpirun", "-np", 2, compile_allreduce(here, "openmpi4"))
    assert paste(here, said).wait().lines == sums(2)


@pytest.mark.parametrize("verb", ["plan", "submit", "bench", "submit bench"])
def test_every_command_that_runs_a_job_refuses(here, verb):
    said = here.refuse(
        *verb.split(), "-n", 2, "-e", "HF_TOKEN=hunter22", "-m", "torch.distributed.run", "t.py"
    )
    assert f"  rankrun {verb} -n 2 -e HF_TOKEN t.py\n" in said
    assert "hunter22" not in said


def test_a_role_is_offered_keys_that_work(here):
    here.write("train.py", WORKER)
    start = "roles:\n  first: {command: 'true'}\n  second:\n"
    here.write("job.yaml", f"{start}    command: deepspeed --num_gpus 2 train.py\n")
    said = here.refuse("-f", "job.yaml")
    assert "in the role second" in said
    keys = re.findall(r"^ +([\w-]+: .*)", said, re.MULTILINE)
    here.write("job.yaml", start + "".join(f"    {key}\n" for key in keys))
    assert "1 of 2 --local_rank=1" in here.run("-f", "job.yaml").out


@pytest.mark.parametrize(
    ("variable", "below"),
    [("HF_HOME", "."), ("XDG_CACHE_HOME", "huggingface"), ("HOME", ".cache/huggingface")],
)
def test_accelerate_stays_where_it_has_saved_settings(here, variable, below):
    line, env = ["-n", 2, "accelerate", "launch", "train.py"], {variable: str(here.directory)}
    assert "--framework accelerate train.py" in here.refuse(*line, env=env)
    settings = here.directory / below / "accelerate/default_config.yaml"
    settings.parent.mkdir(parents=True)
    settings.write_text("distributed_type: FSDP\n")
    assert "exec accelerate launch --num_machines" in here.refuse(*line, env=env)


def test_exec_may_run_a_launcher(here):
    assert (
        "hello" in here.run("exec", "mpirun", "--allow-run-as-root", "-np", 1, "echo", "hello").out
    )


PODS = {
    "trainer": "PET_NNODES=2 PET_NODE_RANK={node} PET_MASTER_ADDR=127.0.0.1 PET_MASTER_PORT={port}",
    "pytorch-job": "WORLD_SIZE=2 RANK={node} MASTER_ADDR=127.0.0.1 MASTER_PORT={port}",
    "sagemaker": 'SM_HOSTS=["127.0.0.1","other"] SM_CURRENT_HOST=any',
}


@pytest.mark.parametrize("platform", PODS)
def test_pods_are_offered_a_line_that_joins_them(here, platform):
    here.write("train.py", WORKER)
    port = choose_port()
    pods = [
        dict(entry.split("=") for entry in PODS[platform].format(node=node, port=port).split())
        for node in range(2)
    ]
    jobs = [paste(here, here.refuse("-n", 2, "train.py", env=pod), pod) for pod in pods]
    assert sorted(line for job in jobs for line in job.wait().lines) == world(4)
    assert here.run("--engine", "local", "-n", 2, "train.py", env=pods[1]).lines == world(2)


def test_copies_that_another_rankrun_starts_are_refused(here):
    here.write("inner.sh", f"#!/bin/sh\nexec {here.binary} -n 2 true\n")
    assert "has started 2 copies of rankrun" in here.run("-n", 2, "./inner.sh", status=125).err


def test_a_sweeps_job_file_is_refused(here):
    here.write("job.yaml", "command: mpirun -np 2 ./solver\n")
    assert "command: ./solver\n" in here.refuse("bench", "-f", "job.yaml")


# The line is one write, because torchrun's --tee labels each piece that it finds.
LINGERER = """
    import os, time
    os.write(1, "{RANK} of {WORLD_SIZE}\\n".format(**os.environ).encode())
    while not os.path.exists("enough"):
        time.sleep(0.02)
"""


# Debian's torchrun fails without these.
STREAMS = "--redirects 1 --tee 1"


def test_a_launcher_that_is_one_step_of_shell_text_is_judged_when_it_runs(here):
    here.write("prepare.py", "")
    here.write("train.py", LINGERER)
    text = f"python3 prepare.py && torchrun {STREAMS} --standalone --nproc_per_node 2 train.py"
    rest = ["-e", f"TMPDIR={here.directory}", "sh", "-c", text]
    assert "have each started" in here.run("-n", 2, *rest, env=TORCH, status=125).err
    job = here.start("-n", 1, *rest, env=TORCH).wait_for_output(" of 2\n", 2)
    here.write("enough", "")
    assert job.wait().out.count(" of 2") == 2


def start_script(site, line):
    site.write("train.py", LINGERER)
    site.write("train.sh", f"#!/bin/sh\nLAUNCHER=torchrun\n{line}\n")
    return site.start(*site.ranks(2), "-e", f"TMPDIR={site.directory}", "./train.sh", env=TORCH)


@pytest.mark.parametrize(
    ("line", "advice"),
    [
        ("$LAUNCHER --standalone --nproc_per_node 2 train.py", "--ranks-per-node 2"),
        (f"PET_NNODES=1 $LAUNCHER {STREAMS} --nproc_per_node 2 train.py", "--ranks-per-node 2"),
        ("mpirun --oversubscribe -np 2 python3 train.py", "-n 2 --mpi"),
    ],
)
def test_a_script_that_starts_a_launcher_on_each_rank_is_stopped(remote, line, advice):
    job = start_script(remote, line).wait(125)
    assert "two ranks, on node1 and node2, have each started" in job.err
    assert f"give rankrun: {advice}" in job.err
    job.assert_nothing_left()


@pytest.mark.parametrize(
    ("flags", "size"),
    [
        ("--nnodes 2 --rdzv_backend c10d --rdzv_endpoint $MASTER_ADDR:$MASTER_PORT train.py", 2),
        pytest.param("--standalone train.py --seed $RANK", 1, marks=pytest.mark.full),
    ],
)
def test_launchers_that_meet_or_do_different_work_may_run(here, flags, size):
    job = start_script(here, f"$LAUNCHER {STREAMS} {flags}").wait_for_output(f" of {size}\n", 2)
    here.write("enough", "")
    job.wait()


@pytest.mark.full
@pytest.mark.parametrize("flags", ["--cpu", "--config_file config.yaml"])
def test_the_line_offered_for_accelerate_trains_one_model(remote, flags):
    remote.write(
        "config.yaml",
        "compute_environment: LOCAL_MACHINE\ndistributed_type: MULTI_CPU\nuse_cpu: true\n",
    )
    script = shutil.copy(SOURCES / "frameworks/with_accelerate.py", remote.directory)
    launcher = ["nice", "accelerate", "launch", "--num_processes", 2, *flags.split(), script]
    said = remote.refuse("-H", "node[1-2]", "--venv", TOOLS / "frameworks", *launcher)
    results = re.findall(r"world (\d+) weights (\S+)", paste(remote, said).wait().out)
    assert results == [("2", results[0][1])] * 2


@pytest.mark.full
def test_the_line_offered_for_fabric_keeps_its_settings(here):
    here.write(
        "train.py",
        """
        from lightning.fabric import Fabric
        fabric = Fabric()
        print(f"{fabric.world_size} {type(fabric.strategy.precision).__name__}")
        """,
    )
    launcher = "fabric run --accelerator cpu --devices 2 --precision 64-true train.py"
    said = here.refuse("--venv", TOOLS / "frameworks", *launcher.split())
    assert paste(here, said).wait().out.count("2 DoublePrecision") == 2
