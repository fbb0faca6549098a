"""The examples: the launches that they plan, and their small programs trained for real.

The expected launches are those that the original scripts gave to recording stand-ins, but for the
differences that each README lists.
"""

import json
import re
import shutil

import pytest
from harness import REPO, TOOLS
from harness.engines import APPTAINER, INTEL_MPI, POPLAR
from harness.programs import build_image
from harness.topology import GAUDI, frontier, nvidia_server, two_sockets

EXAMPLES = REPO / "examples"


def gaudi_server():
    topology = two_sockets()
    for device in range(8):
        topology.attach(("Package", device // 4), 0x10 + device, GAUDI)
    return topology


def plan(site, example, machine, *options, env=None):
    xml = machine.save(site.directory / "machine.xml")
    job_file = EXAMPLES / example / "job.yaml"
    return json.loads(
        site.run("plan", "--json", "--topology", xml, "-f", job_file, *options, env=env).out
    )


def assignments(**values):
    return [word for name, value in values.items() for word in ("--set", f"{name}={value}")]


@pytest.mark.parametrize(
    ("values", "ranks", "engine", "ending"),
    [
        ({}, 4, "openmpi", "bf16 --distributed --batch_size=16 --epoch 125 --train_engine=hpu"),
        (
            {"dtype": "fp32", "workers": 8},
            8,
            "openmpi",
            "fp32 --distributed --batch_size=16 --epoch 125 --train_engine=hpu",
        ),
        (
            {"dtype": "amp", "accelerator": "gpu", "batch": 4, "workers": 2},
            2,
            "horovod",
            "fp32 --distributed --batch_size=4 --epoch 125 --train_engine=gpu --loss_type=2",
        ),
        (
            {"dtype": "fp32", "accelerator": "cuda", "data": "/d"},
            4,
            "horovod",
            "fp32 --distributed --batch_size=16 --epoch 125 --train_engine=gpu --loss_type=2",
        ),
    ],
)
def test_segnet_plans(here, values, ranks, engine, ending):
    on_gpus = engine == "horovod"
    found = plan(
        here, "segnet", nvidia_server() if on_gpus else gaudi_server(), *assignments(**values)
    )
    data = values.get("data", "/home/dataset1")
    assert (found["world_size"], found["engine"]) == (ranks, engine)
    assert " ".join(found["ranks"][0]["argv"]) == (
        f"python3 -u -m keras_segmentation train --train_images={data}/images_prepped_train/"
        f" --train_annotations={data}/annotations_prepped_train/"
        f" --val_images={data}/images_prepped_test/"
        f" --val_annotations={data}/annotations_prepped_test/ --n_classes=12 --input_height=320"
        f" --input_width=640 --model_name=vgg_segnet --data_type={ending}"
    )
    mixed = found["ranks"][0]["env"].get("TF_ENABLE_AUTO_MIXED_PRECISION")
    assert mixed == ("1" if on_gpus and values["dtype"] == "amp" else None)
    assert found.get("hcl_config", {}).get("HCL_COUNT") == (None if on_gpus else ranks)


@pytest.mark.parametrize("options", [["--accelerator", "cpu"], ["--set", "small=true"]])
def test_segnet_is_told_to_train_on_cpus(here, options):
    found = plan(here, "segnet", two_sockets(), *options)
    told = [word for word in found["ranks"][0]["argv"] if re.match("--train_engine|--loss", word)]
    assert (found["engine"], told) == ("horovod", ["--train_engine=cpu", "--loss_type=2"])


def test_segnet_refuses_mixed_precision_on_gaudi(here):
    xml = gaudi_server().save(here.directory / "machine.xml")
    options = ["--topology", xml, "-f", EXAMPLES / "segnet/job.yaml", "--set", "dtype=amp"]
    said = here.refuse("plan", *options)
    assert "amp" in said
    assert "bf16" in said


@pytest.mark.parametrize(
    ("nodes", "per_socket", "batch", "ranks", "intra", "openmp"),
    [(2, 1, 64, 4, 20, 10), (1, 2, 32, 4, 10, 5), (2, 4, 128, 16, 5, 2)],
)
def test_resnet50_on_cpus_plans(here, nodes, per_socket, batch, ranks, intra, openmp):
    options = [
        "-H",
        "myNode[0-1]",
        "-N",
        nodes,
        "--ranks-per-socket",
        per_socket,
        "--set",
        f"batch={batch}",
    ]
    found = plan(here, "resnet50-cpu", two_sockets(), *options)
    assert (found["world_size"], found["engine"]) == (ranks, "hydra")
    for rank in found["ranks"]:
        assert {
            f"--batch_size={batch}",
            "--num_batches=60",
            f"--num_intra_threads={intra}",
            "--num_inter_threads=2",
            "--mkl=TRUE",
        } < set(rank["argv"])
        assert (
            rank["argv"][0],
            sum(word.startswith("--") for word in rank["argv"][rank["argv"].index("python") :]),
        ) == ("apptainer", 17)
        assert (
            rank["env"].items()
            >= {
                "OMP_NUM_THREADS": str(openmp),
                "I_MPI_FABRICS": "shm:ofi",
                "I_MPI_OFI_PROVIDER": "verbs",
                "I_MPI_DEBUG": "5",
                "HOROVOD_FUSION_THRESHOLD": "134217728",
            }.items()
        )


@pytest.mark.parametrize(
    ("nodes", "devices", "batch", "dtype", "ranks", "words"),
    [
        (1, "0", 32, "fp32", 1, "--gpus 0 --batch-size 32 "),
        (2, "0,1,2,3", 256, "fp16", 8, "--gpus 0,1,2,3 --batch-size 2048 "),
        (4, "0,1", 128, "fp32", 8, "--gpus 0,1 --batch-size 1024 "),
    ],
)
def test_resnet50_for_mxnet_plans(here, nodes, devices, batch, dtype, ranks, words):
    options = ["-H", "n[1-4]", *assignments(nodes=nodes, devices=devices, batch=batch, dtype=dtype)]
    found = plan(
        here, "resnet50-mxnet", nvidia_server(), *options, env={"DATA_DIR": "/d", "PORT": 2222}
    )
    line = " ".join(found["ranks"][-1]["argv"])
    assert (found["world_size"], words in line, "--wd 3.0517578125e-05" in line) == (
        ranks,
        True,
        True,
    )
    assert (
        "--dtype float16 --amp" if dtype == "fp16" else "--dtype float32 --input-layout NHWC"
    ) in line
    assert found["ranks"][0]["env"]["HOROVOD_CYCLE_TIME"] == "0.1"
    assert re.search("--start-timeout 600 .*--ssh-port 2222", " ".join(found["engine_command"]))


def test_the_pod_plans(here):
    options = ["-H", "pod[1-4]", "--ipu-partition", "p64", "--ipu-allocation", "a1"]
    found = plan(here, "ipu-pod", two_sockets(), *options, env={"USER": "ada"})
    line = " ".join(found["engine_command"])
    assert (
        "--host pod1,pod2,pod3,pod4 --num-instances 16 --num-replicas 16 --ipus-per-replica 4"
        in line
    )
    assert "--print-topology=yes --vipu-server-timeout=500" in line
    flags = found["ranks"][15]["env"]["TF_POPLAR_FLAGS"]
    assert flags == "--executable_cache_path=/localdata/ada/exec_cache"


def plan_continual(site, *options):
    env = {"INSITUML": "/src", "USER": "ada"}
    return plan(
        site,
        "continual",
        frontier(),
        "--site",
        "frontier",
        "--account",
        "csc621",
        *options,
        env=env,
    )


@pytest.mark.parametrize("gpus", [8, 2])
def test_continual_learning_plans_a_full_or_partial_node(here, gpus):
    found = plan_continual(here, "--set", f"gpus_per_node={gpus}")
    assert (found["world_size"], found["engine"]) == (gpus, "slurm")
    assert all(len(rank["cpus"]) == 14 and len(rank["devices"]) == 1 for rank in found["ranks"])
    assert found["ranks"][0]["env"]["MIOPEN_USER_DB_PATH"] == "/mnt/bb/ada"
    assert " ".join(found["ranks"][0]["argv"]).endswith(
        "/io_config_frontier_offline.py --type_streamer offline"
    )


def test_a_producer_gets_half_of_each_node_beside_its_gpus(here):
    ranks = plan_continual(here, "-N", 2, "--set", "source=producer")["ranks"]
    assert [rank["role"] for rank in ranks] == ["trainer"] * 8 + ["producer"] * 8
    assert ranks[0]["argv"][-1] == "streaming"
    first_cores = {"4": 0, "5": 8, "2": 16, "3": 24, "6": 32, "7": 40, "0": 48, "1": 56}
    on_node1 = {rank["devices"][0]: rank["cpus"][:7] for rank in ranks if rank["host"] == "node1"}
    assert on_node1 == {gpu: list(range(core, core + 7)) for gpu, core in first_cores.items()}


def test_continual_learning_plans_for_hemera(here):
    found = plan(here, "continual", nvidia_server(), "--site", "hemera", env={"INSITUML": "/src"})
    assert (found["world_size"], found["engine"]) == (1, "openmpi")
    settings = {each["name"]: each["value"] for each in found["settings"]}
    assert (settings["partition"], settings["io_config"]) == ("gpu", "io_config_hemera.py")


def small(site, example, *options):
    """The lab's user cannot see into the checkout, so it gets a copy."""
    copy = shutil.copytree(EXAMPLES, site.directory / "examples", dirs_exist_ok=True)
    return ["-f", copy / example / "job.yaml", "--set", "small=true", *options]


def train(site, options):
    job = site.start(*options)
    assert job.process.wait(600) == 0, job.err
    return job


def assert_loss_falls(job, factor):
    losses = [float(loss) for loss in re.findall(r"loss:? ([\d.]+)", job.out)]
    assert losses[-1] < losses[0] / factor, losses


def assert_two_ranks_have_a_throughput(text):
    assert sorted(re.findall(r"rank (\d) of 2", text)) == ["0", "1"]
    assert min(map(float, re.findall(r"total images/sec: (\S+)", text))) > 0


@pytest.mark.full
def test_the_pod_from_trust_to_training(own):
    own.lab.estrange("secret")
    own.lab.sh(
        "trainer@head", f"mkdir public_examples sdks venvs; cp -a {TOOLS}/torch venvs/poplar"
    )
    options = small(
        own, "ipu-pod", "-H", "node[1-2]", "-n", 4, *POPLAR, "--ipu-controller", "10.77.0.253:22"
    )
    with own.write("password", "secret\n").open() as password:
        own.run("trust", *options, "--yes", stdin=password)
    assert own.run("sync", *options).out.count("node1,node2: ") == 3
    assert " 0 errors" in own.run("check", *options).out
    assert_loss_falls(train(own, options), 5)


HOROVOD_ON_TWO_HOSTS = ["-H", "node[1-2]", "--venv", TOOLS / "horovod"]


@pytest.mark.full
def test_segnet_trains(remote):
    job = train(remote, small(remote, "segnet", *HOROVOD_ON_TWO_HOSTS))
    assert job.record["plan"]["engine"] == "horovod"
    assert_loss_falls(job, 4)


def sweep(site, options):
    """Over one host and two, as the job file says."""
    job = train(site, ["bench", "--json", "--repeat", 1, *options])
    cases = json.loads(job.out)["cases"]
    assert [(case["nodes"], case["failed"]) for case in cases] == [(1, 0), (2, 0)]
    assert cases[1]["speedup"] == pytest.approx(cases[1]["median"] / cases[0]["median"])
    return job


@pytest.mark.full
def test_resnet50_is_swept_under_horovodrun(remote):
    sweep(remote, small(remote, "resnet50-mxnet", *HOROVOD_ON_TWO_HOSTS))
    log = remote.directory / "logs/ngc/mxnet/resnet50/bz2/2n1g/r50_b2_fp32_1.log"
    assert_two_ranks_have_a_throughput(log.read_text())


@pytest.mark.full
def test_resnet50_is_swept_under_intel_mpi_in_apptainer(remote):
    """Horovod is built for MPICH, whose interface Intel's library has."""
    profile = remote.write(
        "lab.yaml",
        f"""
        params: {{image: {build_image(remote)}, intel_mpi: {TOOLS}/intel-mpi, provider: tcp}}
        mount: {TOOLS}
        env: {{LD_PRELOAD: {TOOLS}/intel-mpi/lib/libmpi.so.12}}
        """,
    )
    options = ["--site", profile, *HOROVOD_ON_TWO_HOSTS, *APPTAINER, *INTEL_MPI]
    job = sweep(remote, small(remote, "resnet50-cpu", *options))
    (path,) = job.run_dir.glob("02-*/run-1")
    text = "".join(log.read_text() for log in path.glob("rank-*.log"))
    assert "Intel(R) MPI Library" in text
    assert_two_ranks_have_a_throughput(text)


@pytest.mark.full
@pytest.mark.parametrize("source", ["producer", "files"])
def test_continual_learning_trains_under_slurm(remote, source):
    options = [
        "-N",
        2,
        "--set",
        "producer.nodes=1",
        "--venv",
        TOOLS / "openpmd",
        "--set",
        f"source={source}",
    ]
    job = train(remote, small(remote, "continual", *options))
    assert [role["engine"] for role in job.record["plan"]["roles"]] == ["slurm", "slurm"]
    assert "[producer:0] wrote 30 steps" in job.out
    assert job.out.count("[trainer:0] step") == 30
    assert_loss_falls(job, 5)
