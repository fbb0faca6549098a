"""Other launchers' command lines. Those marked full are compared with the real launcher."""

import json
import random
import re
import shlex
import shutil
import subprocess

import pytest
from harness import PATIENCE, REPO, TOOLS

FRAMEWORKS = TOOLS / "frameworks/bin"
WORKER = """
    #!/usr/bin/env python3
    import json, os, sys
    rank = next(filter(None, map(os.getenv, ["RANK", "PMI_RANK", "OMPI_COMM_WORLD_RANK"])))
    with open(f"{os.environ['SEEN']}/{rank}", "w") as file:
        json.dump({**os.environ, "argv": sys.argv[1:]}, file)
"""
OF_TORCHRUN = (
    "argv|(LOCAL_|GROUP_|ROLE_)?(RANK|WORLD_SIZE)|ROLE_NAME|OMP_NUM_THREADS"
    "|TORCH_NCCL_ASYNC_ERROR_HANDLING|TORCHELASTIC_(RESTART_COUNT|MAX_RESTARTS)"
)
OF_DEEPSPEED = "argv|RANK|WORLD_SIZE|(LOCAL|CROSS)_(RANK|SIZE)|MASTER_PORT|CUDA_VISIBLE_DEVICES"
OF_HOROVODRUN = "argv|HOROVOD_(?!SECRET|GLOO_IFACE).*|NCCL_IB_DISABLE"
CONFIG = """
    controller: mpi
    params: {fusion_threshold_mb: 32, cycle_time_ms: 2.5, hierarchical_allreduce: true}
    autotune: {enabled: true, log_file: a.csv, warmup_samples: 5}
    stall_check: {warning_time_seconds: 120}
    library_options: {mpi_threads_disable: false}
    logging: {level: INFO, with_timestamp: true}
"""


def explain(here, line, **options):
    return here.run(*shlex.split(line.replace(" ", " --explain ", 1)), **options).out.strip()


def observe(here, launcher, lines, names, env):
    """What each worker has seen, when one command for each line runs at once."""
    seen = here.directory / f"seen-{len(list(here.directory.glob('seen-*')))}"
    seen.mkdir()
    here.write("worker.py", WORKER)
    env = {"HOME": here.directory, "SEEN": seen, **env}
    commands = [
        subprocess.Popen([*launcher, *shlex.split(line)], cwd=here.directory, env=env)
        for line in lines
    ]
    assert [command.wait(3 * PATIENCE) for command in commands] == [0] * len(lines)
    return {
        path.name: {
            name: value
            for name, value in json.loads(path.read_text()).items()
            if re.fullmatch(names, name)
        }
        for path in seen.iterdir()
    }


def compare(here, real, lines, names, env=None):
    lines = [
        line.replace("PORT", str(port))
        for port in [random.randrange(30000, 32700)]
        for line in lines
    ]
    env = {"PATH": f"{real.parent}:/usr/bin:/bin", "DS_ACCELERATOR": "cpu", **(env or {})}
    theirs = observe(here, [real], lines, names, env)
    assert theirs
    assert observe(here, [here.binary, real.name], lines, names, env) == theirs


@pytest.mark.full
@pytest.mark.parametrize(
    ("lines", "more", "env"),
    [
        (["worker.py 'a b' --nnodes 3"], "|TORCHELASTIC_RUN_ID", {}),
        (["--standalone --nproc_per_node=3 --max_restarts 2 --role x -m worker -t"], "", {}),
        (
            ["--nproc-per cpu --nnode=1:1 --rdzv-id 7 --no-python ./worker.py"],
            "|TORCHELASTIC_RUN_ID",
            {},
        ),
        (
            ["--master-addr 127.0.0.1 --master_port PORT worker.py"],
            "|MASTER_.*",
            {"PET_NPROC_PER_NODE": "2", "OMP_NUM_THREADS": "3"},
        ),
        (
            [
                f"--nnodes 2 --node-rank {node} --nproc-per-node {2 + node} --master-port"
                f" PORT worker.py {node}"
                for node in range(2)
            ],
            "|MASTER_PORT",
            {},
        ),
        (
            [
                "--nnodes 2 --nproc-per-node 2 --rdzv-backend c10d --rdzv-endpoint"
                " 127.0.0.1:PORT --local-addr 127.0.0.1 --rdzv-id a worker.py"
            ]
            * 2,
            "|TORCHELASTIC_RUN_ID",
            {},
        ),
    ],
)
def test_workers_see_what_the_real_torchrun_gives_them(here, lines, more, env):
    compare(here, FRAMEWORKS / "torchrun", lines, OF_TORCHRUN + more, env)


@pytest.mark.full
@pytest.mark.parametrize(
    "line",
    [
        "--num_gpus 2 worker.py --deepspeed a.json",
        "--include localhost:0 --no_local_rank --module worker a",
        "-H hostfile -e localhost:1 --no_python ./worker.py a",
    ],
)
def test_workers_see_what_the_real_deepspeed_gives_them(here, line):
    here.write("hostfile", "# one\nlocalhost slots=3\n")
    line = f"--no_ssh_check --master_addr 127.0.0.1 --master_port PORT {line}"
    compare(here, FRAMEWORKS / "deepspeed", [line], OF_DEEPSPEED)


@pytest.mark.full
@pytest.mark.parametrize(
    "options",
    [
        "--fusion-threshold-mb 64 --no-stall-check --tcp --timeline-filename t"
        " --timeline-mark-cycles"
        " --autotune-log-file unused --log-hide-timestamp --no-hierarchical-allgather",
        "--config-file config.yaml --cache-capacity 9 --fusion-threshold-mb 1 -H localhost:2",
    ],
)
def test_workers_see_what_the_real_horovodrun_gives_them(here, options):
    here.write("config.yaml", CONFIG)
    compare(
        here,
        TOOLS / "horovod/bin/horovodrun",
        [f"-np 2 {options} python worker.py a"],
        OF_HOROVODRUN,
    )


@pytest.mark.parametrize(
    ("line", "parts"),
    [
        ("torchrun a.py -h", ["--engine local", "--ranks-per-node=1", "--label none -- a.py -h"]),
        ("torchrun a.py -e key=a --sort-key b", ["a.py -e key=a --sort-key b"]),
        ("torchrun --nproc_per_node 2 --local-ranks-filter 1,2 a.py", ["--show-ranks 1 "]),
        ("torchrun --nnodes 2 --rdzv-conf timeout=9 a.py", ["--start-timeout 9"]),
        ("torchrun --nproc_per_node gpu -t3 -m a", ["--accelerator gpu", "--label rank -m a"]),
        ("torchrun -r 3 --shutdown-timeout 5 a", ["--show-ranks none --grace 5 -- python3 -u a"]),
        (
            "torchrun --nnodes 4 --node_rank 3 --master_addr n1 a.py",
            ["--engine join --nodes=4 --node-rank=3", "--link-addr n1 --link-port 29500"],
        ),
        (
            "torchrun --nnodes 2 --rdzv-backend c10d --rdzv-endpoint [::1]:9"
            " --rdzv-conf join_timeout=9,timeout=5 a.py",
            ["--link-addr ::1 --link-port 9 --start-timeout 9"],
        ),
        (
            "horovodrun -np 4 -H a:2,b:2 -p 22 --mpi-args='-x A' a",
            ["-n 4 -H a:2,b:2 --ssh-port 22", "--engine-arg=-x --engine-arg=A -- a"],
        ),
        (
            "horovodrun -np 1 --config-file config.yaml a",
            ["HOROVOD_FUSION_THRESHOLD=33554432", "HOROVOD_STALL_CHECK_DISABLE=0"],
        ),
        (
            "deepspeed -H hostfile a.py",
            [
                "CUDA_VISIBLE_DEVICES=0,1,2,3 -H a:2,b:4",
                "-e 'A=b c' -e HF_TOKEN -e MY_KEY --setup 'export P=",
            ],
        ),
        ("deepspeed -H hostfile -i b:1@a:1 a.py", ["CUDA_VISIBLE_DEVICES=1 -H a:1,b:1"]),
        (
            "deepspeed -H hostfile --no_ssh --node_rank 1 --master_addr a a.py",
            ["--engine join --node-rank 1 --ranks-per-node 4"],
        ),
    ],
)
def test_explain_prints_the_native_command(here, line, parts):
    here.write("config.yaml", CONFIG)
    here.write("hostfile", "a slots=2\r\nb slots=4\r\n")
    here.write(".deepspeed_env", 'A="b c"\r\n\r\nHF_TOKEN=hush\r\nexport MY_KEY=$a\r\nP=/o:$P')
    said = explain(here, line)
    assert [part for part in parts if part not in said] == [], said


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("torchrun --nnodes 4:1 a.py", "--nnodes '4:1': the fewest hosts, 4, are more"),
        ("torchrun --rdzv-backend etcd a.py", "--rdzv-backend etcd cannot be honoured"),
        ("torchrun --logs_specs x a.py", "--logs-specs cannot be honoured"),
        ("torchrun -r 0:1 a.py", "--redirects 0:1 cannot be honoured"),
        ("torchrun a.py ${local_rank}", "cannot be honoured"),
        ("torchrun --nproc-per-node 0 a.py", "expected a whole number from 1"),
        ("torchrun --nproc-per-nod3 2 a.py", "did you mean --nproc-per-node?"),
        ("torchrun --master a a.py", "may be --master-addr or --master-port"),
        ("torchrun --nnodes", "--nnodes needs a value"),
        ("torchrun --nnodes= a.py", "--nnodes is empty"),
        ("torchrun", "no program to run"),
        ("torchrun --nnodes 2 --master-port 70000 a.py", "--master-port '70000'"),
        ("torchrun --nnodes 2 --rdzv-backend c10d --master-addr a a.py", "meet at --rdzv-endpoint"),
        ("torchrun --explain --max_restarts x a.py", "--max-restarts 'x': expected"),
        ("torchrun --explain --master-port 70000 a.py", "--master-port '70000'"),
        ("torchrun --start-method vfork a.py", "give one of: spawn fork forkserver"),
        ("torchrun --monitor-interval x a.py", "--monitor-interval x cannot be honoured"),
        (
            "torchrun --nnodes 2 --rdzv-backend c10d"
            " --rdzv-endpoint 127.0.0.1 --rdzv-conf is_host=0 a",
            "is_host=0 cannot",
        ),
        ("horovodrun -np x a", "--num-proc 'x': expected"),
        ("deepspeed --launcher mvapich a.py", "--launcher mvapich cannot be honoured"),
        ("horovodrun -np 2 --min-np 1 a", "--min-np cannot be honoured"),
        ("horovodrun -np 2 --gloo a", "--gloo cannot be honoured"),
        ("horovodrun a", "needs -np"),
        ("horovodrun -np 1 --config-file hostfile a", "hostfile:1:1: expected sections"),
        ("deepspeed --elastic_training a.py", "--elastic_training cannot be honoured"),
        ("deepspeed -H nowhere a.py", "nowhere"),
        ("deepspeed -H hostfile -i c a.py", "has no host 'c'"),
        ("deepspeed -H hostfile -i a:2 a.py", "a has no slot '2'"),
        ("deepspeed -H hostfile -i a:0@b:1 a.py", "other GPUs on b"),
        ("deepspeed -i localhost:0 --num_gpus 1 a.py", "exclude each other"),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name(here, line, words):
    here.write("hostfile", "a slots=2\nb slots=4\n")
    assert words in here.refuse(*line.split())


def test_called_by_a_launchers_name_it_runs_what_it_explains(here):
    (here.directory / "deepspeed").symlink_to(here.binary)
    line = f"--num_gpus 2 --master_port {random.randrange(30000, 32700)} worker.py 'a b'"
    native = explain(here, f"deepspeed {line}").removeprefix("rankrun ")
    env = {"PATH": "/usr/bin:/bin"}
    seen = observe(here, [here.directory / "deepspeed"], [line], OF_DEEPSPEED, env)
    assert seen == observe(here, [here.binary], [native], OF_DEEPSPEED, env)
    assert (seen["1"]["argv"], seen["1"]["LOCAL_SIZE"]) == (["--local_rank=1", "a b"], "2")


def test_horovodruns_line_runs_over_two_hosts(remote):
    line = "horovodrun -np 3 -H node1:2,node2:1 --cache-capacity 9 sh -c"
    job = remote.run(*line.split(), "echo $OMPI_COMM_WORLD_RANK $HOROVOD_CACHE_CAPACITY")
    assert job.lines == ["[0] 0 9", "[1] 1 9", "[2] 2 9"]


def test_torchruns_line_trains_under_srun(remote):
    script = shutil.copy(REPO / "examples/ddp/train.py", remote.directory)
    remote.allocate("--nodelist=node[1-2]", "--nodes=2")
    line = (
        "torchrun --nnodes 2 --nproc-per-node 2 --rdzv-backend c10d"
        f" --rdzv-endpoint node1:{random.randrange(30000, 32700)}"
    )
    env = {"PYTHON_EXEC": TOOLS / "torch/bin/python", "RANKRUN_JOIN_KEY": "hush"}
    job = remote.run(*line.split(), script, "--steps", 20, wrapper=["srun"], env=env)
    weights = re.findall(r"weights (\w+)", job.out)
    assert (len(weights), len(set(weights))) == (4, 1)
    job.wait_until_nothing_left()
