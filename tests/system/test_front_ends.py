"""Other launchers' command lines. Those marked full are compared with the real launcher."""

import json
import random
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest
from harness import PATIENCE, REPO, TOOLS
from harness.ports import choose_port
from harness.programs import SOURCES, compile_allreduce, sums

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
OF_ACCELERATE = (
    "argv|(LOCAL_)?(RANK|WORLD_SIZE)|OMP_NUM_THREADS|CUDA_VISIBLE_DEVICES"
    "|(ACCELERATE|FSDP|MEGATRON_LM|PARALLELISM_CONFIG)_(?!USE_CPU).*"
)
LAUNCHER = re.compile(r"torchrun|horovodrun|deepspeed|mpi(run|exec\S*)|launch\b|distributed\.run")
ACCELERATE_FILES = {
    "fsdp.yaml": """
        compute_environment: LOCAL_MACHINE
        debug: false
        distributed_type: FSDP
        downcast_bf16: 'no'
        dynamo_config: {dynamo_backend: INDUCTOR, dynamo_use_dynamic: true}
        fsdp_config:
          fsdp_auto_wrap_policy: TRANSFORMER_BASED_WRAP
          fsdp_transformer_layer_cls_to_wrap: A,B
          offload_params: true
          fsdp_version: 2
          fsdp_backward_prefetch_policy: BACKWARD_PRE
        parallelism_config: {parallelism_config_dp_shard_size: 2}
        machine_rank: 0
        mixed_precision: bf16
        num_machines: 1
        num_processes: 2
        rdzv_backend: static
        tpu_env: []
        use_cpu: false
    """,
    "zero.yaml": """
        distributed_type: DEEPSPEED
        deepspeed_config:
          zero_stage: 3
          gradient_accumulation_steps: auto
          gradient_clipping: 1.0
          offload_param_device: none
          zero3_init_flag: true
          deepspeed_multinode_launcher: standard
        mixed_precision: fp16
        num_processes: 8
    """,
    "plain.json": '{"distributed_type": "MULTI_GPU", "num_processes": 3, "gpu_ids": "0,1,2"}',
}
CONFIG = """
    controller: mpi
    params: {fusion_threshold_mb: 32, cycle_time_ms: 2.5, hierarchical_allreduce: true}
    autotune: {enabled: true, log_file: a.csv, warmup_samples: 5}
    stall_check: {warning_time_seconds: 120}
    library_options: {mpi_threads_disable: false}
    logging: {level: INFO, with_timestamp: true}
"""


def explain(here, line, **options):
    """The line, and then the options that copy the other launcher's defaults."""
    line = LAUNCHER.sub(r"\g<0> --explain", line, count=1)
    job = here.run(*shlex.split(line), **options)
    return job.out.strip(), job.err.partition("add: ")[2].partition("\n")[0]


def observe(here, launcher, lines, names, env):
    """What each worker has seen, when one command for each line runs at once."""
    seen = here.directory / f"seen-{len(list(here.directory.glob('seen-*')))}"
    seen.mkdir()
    here.write("worker.py", WORKER)
    # Each mpirun makes and removes one directory in TMPDIR, which other tests must not share.
    env = {"HOME": here.directory, "TMPDIR": here.directory, "SEEN": seen, **env}
    # Hydra dies of SIGPIPE if it passes on the end of its input after the workers have ended.
    options = {"cwd": here.directory, "env": env, "stdin": subprocess.PIPE}
    commands = [subprocess.Popen([*launcher, *shlex.split(line)], **options) for line in lines]
    assert [command.wait(3 * PATIENCE) for command in commands] == [0] * len(lines)
    for command in commands:
        command.stdin.close()
    return {
        path.name: {
            name: value
            for name, value in json.loads(path.read_text()).items()
            if re.fullmatch(names, name)
        }
        for path in seen.iterdir()
    }


def compare(here, real, lines, names, env=None):
    port = choose_port()
    lines = [line.replace("PORT", str(port)) for line in lines]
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


@pytest.mark.full
@pytest.mark.parametrize("venv", ["frameworks", "torch"])
@pytest.mark.parametrize(
    "line", ["run worker.py a", "launch worker.py a", "launch --use_env -m worker"]
)
def test_workers_see_what_pytorchs_modules_give_them(here, venv, line):
    flags = " --nproc_per_node 2 --master_port PORT -r 1 -t 1 "  # Debian's fails without -r and -t
    line = "-m torch.distributed." + line.replace(" ", flags, 1)
    compare(
        here, TOOLS / venv / "bin/python", [line], "argv|(LOCAL_)?(RANK|WORLD_SIZE)|MASTER_PORT"
    )


@pytest.mark.full
@pytest.mark.parametrize(
    "options",
    [
        "--multi_gpu --num_processes 2 --mixed_precision fp16 --dynamo_backend eager --debug",
        "--config_file fsdp.yaml",
        "--config_file fsdp.yaml --fsdp_offload_params False --num_processes 3",
        "--use_fsdp --num_processes 2 --num_cpu_threads_per_process 2",
        "--config_file zero.yaml --num_processes 2 --gradient_clipping 0.5",
        "--use_deepspeed --num_processes 2 --deepspeed_config_file a.json",
        "--use_megatron_lm --num_processes 2 --megatron_lm_tp_degree 2",
        "",
    ],
)
def test_workers_see_what_the_real_accelerate_gives_them(here, options):
    for name, text in ACCELERATE_FILES.items():
        here.write(name, text)
    if not options:
        (here.directory / ".cache/huggingface/accelerate").mkdir(parents=True)
        here.write(
            ".cache/huggingface/accelerate/default_config.yaml", ACCELERATE_FILES["plain.json"]
        )
    line = f"launch --main_process_port PORT {options} worker.py --cpu"
    compare(here, FRAMEWORKS / "accelerate", [line], OF_ACCELERATE)


@pytest.mark.parametrize(
    ("real", "line"),
    [
        (
            "/usr/bin/mpirun",
            "--allow-run-as-root -oversubscribe -np 3 -bind-to none -map-by slot -x A=1 -x B -x C"
            " -mca pml ob1 --mca btl ^openib ./worker.py -np 'a b'",
        ),
        (
            TOOLS / "mpich/bin/mpiexec.hydra",
            "-hosts localhost -genv A 'a b' -genv C=3 -n 2 -ppn 2 ./worker.py",
        ),
    ],
)
def test_workers_see_what_the_real_mpirun_gives_them(here, real, line):
    compare(here, Path(real), [line], "argv|[ABC]|OMPI_MCA_(pml|btl)", {"B": "2"})


def test_explain_may_stand_among_rankruns_own_options(here):
    line = ["torchrun", "--nproc-per-node", 2, "a.py", "--explain"]
    for before in (["--explain", "-e", "A=1"], ["run", "-e", "A=1", "--explain"]):
        assert (
            here.run(*before, *line).out == "rankrun run --ranks-per-node 2 -e A=1 a.py --explain\n"
        )
    assert "rankrun plan" in here.refuse("--explain", "true")


def test_accelerates_num_processes_are_one_world_on_cpus(here):
    line = "accelerate launch --cpu --num_processes 2 --no_python sh -c"
    job = here.run(*line.split(), "echo $RANK/$WORLD_SIZE $ACCELERATE_USE_CPU")
    assert job.lines == ["0/2 true", "1/2 true"]


@pytest.mark.full
def test_accelerates_partial_state_forms_one_world_on_cpus(here):
    here.write("a.py", "from accelerate import PartialState\nprint(PartialState().num_processes)")
    line = "accelerate launch --num_processes 2 a.py"
    assert here.run("--venv", TOOLS / "frameworks", *line.split()).lines.count("2") == 2


def test_torchruns_labels_and_shown_ranks(here):
    show = ["--nproc-per-node", 3, "--no-python", "sh", "-c", "echo $ROLE_NAME"]
    job = here.run("torchrun", "--role", "a%:", "--tee", "0:3,2:3", "-r", 3, *show)
    assert job.lines == ["[a%:0]:a%:", "[a%:2]:a%:"]
    env = {"TORCHELASTIC_LOG_LINE_PREFIX_TEMPLATE": "${role_name}/$rank ${other} "}
    job = here.run("torchrun", "--tee", 3, "--local-ranks-filter", 1, *show, env=env)
    assert job.lines == ["default/1 ${other} default"]


def test_each_joined_host_has_its_own_role(here):
    port = choose_port()
    lines = [
        f"--nnodes 2 --node-rank {node} --role n{node} --master-port {port} worker.py"
        for node in range(2)
    ]
    seen = observe(here, [here.binary, "torchrun"], lines, "ROLE_NAME", {"PATH": "/usr/bin:/bin"})
    assert seen == {"0": {"ROLE_NAME": "n0"}, "1": {"ROLE_NAME": "n1"}}


def test_each_joined_host_puts_the_local_rank_after_its_own_script(here):
    here.write("wrapper", '#!/bin/sh\nexec python3 "$@"')
    port = choose_port()
    lines = [
        f"--nnodes 2 --node_rank {node} --master_port {port} worker.py n{node}" for node in range(2)
    ]
    launcher = [here.binary, "python3", "-m", "torch.distributed.launch"]
    for python in ("/usr/bin/python3", f"{here.directory}/wrapper"):
        env = {"PATH": "/usr/bin:/bin", "PYTHON_EXEC": python}
        seen = observe(here, launcher, lines, "argv", env)
        for node in "01":
            assert re.fullmatch(f"--local.rank=0 n{node}", " ".join(seen[node]["argv"]))


def test_the_local_ranks_argument_passes_wrappers_and_the_interpreter(here):
    here.write("a.py", "import sys; print(*sys.argv[1:])")
    line = "--local-rank-flag=--r env A=1 python3 -X utf8 a.py b"
    assert here.run(*line.split()).out == "--r=0 b\n"


def test_ps_shows_no_argument_of_a_line_that_is_being_submitted(here):
    secret = f"s{random.getrandbits(64)}"
    here.write(
        "bin/sbatch", f"#!/bin/sh\ncat /proc/[0-9]*/cmdline >{here.directory}/listed; exit 1"
    )
    line = f"submit torchrun --nproc-per-node 2 a.py --token {secret}"
    here.refuse(*line.split(), env={"PATH": f"{here.directory}/bin:/usr/bin:/bin"})
    listed = (here.directory / "listed").read_bytes()
    assert b"\0submit\0" in listed
    assert secret.encode() not in listed


def test_ps_shows_no_secret_of_either_part_of_the_line(here):
    line = "-e A_TOKEN=hush1 mpirun -np 1 -x B_TOKEN=hush2 -genv C_TOKEN hush3 sh -c"
    show = "echo $A_TOKEN$B_TOKEN$C_TOKEN >seen; cat /proc/[0-9]*/cmdline >listed 2>/dev/null; true"
    here.run(*line.replace("hush", secret := f"s{random.getrandbits(64)}").split(), show)
    assert (here.directory / "seen").read_text() == f"{secret}1{secret}2{secret}3\n"
    assert secret.encode() not in (here.directory / "listed").read_bytes()


@pytest.mark.parametrize(
    ("line", "wanted"),
    [
        ("torchrun --standalone --nproc_per_node=8 a.py -h", "run --ranks-per-node 8 a.py -h"),
        ("python3 -m torch.distributed.run --nproc_per_node 2 -m a", "run --ranks-per-node 2 -m a"),
        (
            "-H a,b --restarts 2 torchrun --nnodes 2 --node_rank 0 --master_addr a a.py",
            "run --ranks-per-node 1 -N 2 -H a,b --restarts 2 a.py",
        ),
        (
            "submit --time 2h torchrun --nnodes 2:4 --nproc-per-node auto --rdzv-backend c10d a.py",
            "submit -N 2:4 --time 2h a.py",
        ),
        (
            "submit accelerate launch --num_machines 2 --num_processes 16"
            " --mixed_precision bf16 a.py",
            "submit --ranks-per-node 8 --framework accelerate -N 2"
            " -e ACCELERATE_MIXED_PRECISION=bf16 a.py",
        ),
        (
            "plan -H a,b deepspeed --num_gpus 4 --no_local_rank a.py",
            "plan --framework deepspeed --ranks-per-node 4 --prepend PYTHONPATH=. -H a,b a.py",
        ),
        (
            "mpirun -np 8 -H a:2,b:2 -oversubscribe -mca plm_rsh_args '-p 22 -q -o A=b' a",
            "run --mpi -n 8 -H a:4,b:4 --ssh-port 22 --ssh-option A=b a",
        ),
        (
            "mpirun -np 1 -x MASTER_ADDR=a -x MASTER_PORT=29777 a",
            "run --mpi -n 1 --master-addr a --master-port 29777 a",
        ),
        ("-H c mpirun -np 1 -x MASTER_ADDR=a a", "run --mpi -n 1 -H c a"),
        ("mpirun -np 7 -H a:8,b:2 --map-by node a", "run --mpi -n 7 -H a:5,b:2 a"),
        ("-H c,d mpirun -np 8 -H a:4,b:4 a", "run --mpi -n 8 -H c,d a"),
        ("torchrun --nproc-per-node gpu -r 0:3 a.py", "run --accelerator gpu a.py"),
        (
            "--gpus-per-node 8 /absent/torchrun --nnodes 2 --local-ranks-filter 0,8 a.py",
            "run --ranks-per-node 1 -N 2 --show-ranks 0,8 --gpus-per-node 8 /absent/python -u a.py",
        ),
        (
            "mpirun -n 4 --map-by ppr:2:socket:PE=3 --bind-to core --prefix /o a",
            "run --mpi -n 4 --ranks-per-socket 2 --cpus-per-rank 3 --prepend PATH=/o/bin"
            " --prepend LD_LIBRARY_PATH=/o/lib a",
        ),
    ],
)
def test_explain_prints_the_line_that_one_would_write(here, line, wanted):
    assert explain(here, line)[0] == f"rankrun {wanted}"


@pytest.mark.parametrize(
    ("line", "parts"),
    [
        ("torchrun a.py -h", ["--engine local", "--ranks-per-node 1 a.py -h", "--label none"]),
        ("torchrun a.py -e key=a --sort-key b", ["a.py -e key=a --sort-key b"]),
        ("torchrun --nproc_per_node 2 --local-ranks-filter 1,2 a.py", ["--show-ranks 1 "]),
        ("torchrun --rdzv_conf rdzv_backend=c10d,rdzv_endpoint=a:1 a.py", ["a.py"]),
        ("torchrun --nnodes 2 --rdzv-conf timeout=9 a.py", ["--start-timeout 9"]),
        ("torchrun --nproc_per_node gpu -t3 -m a", ["--accelerator gpu", "--label rank", "-m a"]),
        ("torchrun -r 3 --shutdown-timeout 5 a", ["--show-ranks none --grace 5 python3 -u a"]),
        (
            "torchrun --nnodes 4 --node_rank 3 --master_addr n1 a.py",
            ["--engine join -N 4 --node-rank 3", "--link-addr n1 --link-port 29500"],
        ),
        (
            "torchrun --nnodes 2 --rdzv-backend c10d --rdzv-endpoint [::1]:9"
            " --rdzv-conf join_timeout=9,timeout=5 a.py",
            ["--link-addr ::1 --link-port 9 --start-timeout 9"],
        ),
        (
            "torchrun --nnodes 2 --rdzv-backend c10d --rdzv-endpoint a"
            " --rdzv-conf timeout=5,keep_alive_interval=2 a.py",
            ["--start-timeout 10m --lost-timeout 6s"],
        ),
        ("mpiexec -n 8 --ppn 4 --depth=8 --cpu-bind depth a", ["--cpus-per-rank 8 a"]),
        (
            "horovodrun -np 4 -H a:2,b:2 -p 22 --mpi-args='-x A' a",
            ["-n 4 -H a:2,b:2 --ssh-port 22", "--engine-arg=-x --engine-arg A a"],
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
    said = " ".join(explain(here, line))
    assert [part for part in parts if part not in said] == [], said


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("torchrun --nnodes 4:1 a.py", "--nnodes '4:1': the fewest hosts, 4, are more"),
        ("torchrun --rdzv-backend etcd a.py", "--rdzv-backend etcd cannot be honoured"),
        ("torchrun --logs_specs x a.py", "--logs-specs x cannot be honoured"),
        ("torchrun -r 0:4 a.py", "--redirects '0:4': expected"),
        ("mpirun a", "needs -np"),
        ("mpirun -np 1 a : -np 1 b", "a job file with roles"),
        ("mpirun -np 1 -mca a", "-mca needs a name and a value"),
        ("mpirun -np 1 --map-by dist a", "-map-by dist cannot be honoured"),
        ("mpirun -np 1 -hetero a", "knows no option -hetero of mpirun"),
        ("accelerate launch --tpu a.py", "neither TPUs nor SageMaker"),
        ("accelerate launch --config_file hostfile a.py", "hostfile:1:1: expected settings"),
        ("accelerate launch --num_machines 2 --num_processes 3 a.py", "shared evenly"),
        ("accelerate launch --num_machines 2 a.py", "need --main_process_ip"),
        ("submit deepspeed -H hostfile a.py", "where rankrun chooses the hosts"),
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
    line = f"--num_gpus 2 --master_port {choose_port()} worker.py 'a b'"
    native, defaults = explain(here, f"deepspeed {line}")
    native = native.replace("rankrun run", f"run {defaults}")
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
        f" --rdzv-endpoint node1:{choose_port()}"
    )
    env = {"PYTHON_EXEC": TOOLS / "torch/bin/python", "RANKRUN_JOIN_KEY": "hush"}
    job = remote.run(*line.split(), script, "--steps", 20, wrapper=["srun"], env=env)
    weights = re.findall(r"weights (\w+)", job.out)
    assert (len(weights), len(set(weights))) == (4, 1)
    job.wait_until_nothing_left()


@pytest.mark.full
@pytest.mark.parametrize("flags", ["--cpu", "--config_file config.yaml"])
def test_accelerates_line_trains_one_model_on_two_hosts(remote, flags):
    remote.write("config.yaml", "distributed_type: MULTI_CPU\nuse_cpu: true\n")
    script = shutil.copy(SOURCES / "frameworks/with_accelerate.py", remote.directory)
    launcher = ["accelerate", "launch", "--num_processes", 2, *flags.split(), script]
    job = remote.run("-H", "node[1-2]", "--venv", TOOLS / "frameworks", *launcher)
    results = re.findall(r"world (\d+) weights (\S+)", job.out)
    assert results == [("2", results[0][1])] * 2


def test_mpiruns_line_makes_one_world(here):
    program = compile_allreduce(here, "openmpi4")
    assert here.run("mpirun", "-np", 2, "--tag-output", program).lines == sums(2)


def test_submit_queues_a_launchers_line(remote):
    line = "submit --json torchrun --nnodes 2 --nproc-per-node 2 --master-addr gone --no-python"
    queued = json.loads(remote.run(*line.split(), "sh", "-c", "echo $RANK/$WORLD_SIZE").out)
    remote.run("wait", queued["run_dir"])
    said = remote.run("logs", queued["run_dir"]).out
    assert sorted(re.findall(r"\d/\d", said)) == ["0/4", "1/4", "2/4", "3/4"]


def test_a_launchers_line_runs_on_the_hosts_that_rankrun_names(remote):
    line = "-H node1,node2 --label rank torchrun --nproc-per-node 2 --master-addr gone --no-python"
    job = remote.run(*line.split(), "sh", "-c", "echo $RANKRUN_HOST $WORLD_SIZE")
    assert job.lines == ["[0] node1 4", "[1] node1 4", "[2] node2 4", "[3] node2 4"]
    line = "mpiexec.hydra -hosts node1,node2 -genv A b -np 2 -ppn 1 sh -c"
    assert remote.run(*line.split(), "echo $RANKRUN_HOST $A").lines == ["node1 b", "node2 b"]


@pytest.mark.parametrize(("launcher", "is_passed"), [("pdsh", True), ("impi", False)])
def test_deepspeed_passes_the_local_rank_only_through_its_own_launcher(here, launcher, is_passed):
    here.write("hosts", "a slots=1\nb slots=1\n")
    native, _ = explain(here, f"deepspeed --hostfile hosts --launcher {launcher} a.py")
    assert ("local_rank" in native or "local-rank" in native) == is_passed
