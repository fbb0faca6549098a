"""rankrun plan, for machines that are only described."""

import json

import pytest
from harness import topology
from harness.topology import FRONTIER_GPUS, frontier, nvidia_server, two_sockets, uuid


def arguments(site, machine, options):
    return ["plan", "--topology", machine.save(site.directory / "machine.xml"), *options.split()]


def plan(site, machine, options="", **env):
    return json.loads(site.run(*arguments(site, machine, f"--json {options}"), env=env).out)


def column(plan, key):
    return [rank[key] for rank in plan["ranks"]]


def variable(plan, name):
    return [rank["env"].get(name) for rank in plan["ranks"]]


def cores(first, count, total):
    return [*range(first, first + count), *range(total + first, total + first + count)]


@pytest.mark.parametrize("ranks", [8, 4])
def test_frontier_gets_olcfs_map(here, ranks):
    planned = plan(here, frontier(), f"-n {ranks} --bind cores")
    assert column(planned, "devices") == [[str(gpu)] for gpu in range(ranks)]
    assert column(planned, "cpus") == [
        cores(8 * FRONTIER_GPUS.index(gpu), 8, 64) for gpu in range(ranks)
    ]
    assert column(planned, "nic") == [f"hsn{gpu // 2}" for gpu in range(ranks)]


def test_by_default_a_rank_has_its_devices_numa_node_and_few_threads(here):
    planned = plan(here, frontier())
    nodes = [FRONTIER_GPUS.index(gpu) // 2 for gpu in range(8)]
    assert column(planned, "numa") == nodes
    assert column(planned, "cpus") == [cores(16 * node, 16, 64) for node in nodes]
    assert column(planned, "threads") == [4] * 8
    assert variable(planned, "ROCR_VISIBLE_DEVICES") == ["0,1,2,3,4,5,6,7"] * 8


def test_one_rank_per_socket(here):
    planned = plan(here, two_sockets(), "-H a,b --ranks-per-socket 1 --inter-op 3 train.py --lr 1")
    assert (planned["format"], planned["engine"], planned["world_size"]) == (1, "ssh", 4)
    assert planned["engine_command"][0] == "ssh"
    assert column(planned, "host") == ["a", "a", "b", "b"]
    assert column(planned, "cpus") == [cores(0, 20, 40), cores(20, 20, 40)] * 2
    assert column(planned, "argv")[3] == ["python3", "-u", "train.py", "--lr", "1"]
    for name in ("OMP_NUM_THREADS", "TF_NUM_INTRAOP_THREADS"):
        assert variable(planned, name) == ["20"] * 4
    assert variable(planned, "TF_NUM_INTEROP_THREADS") == ["3"] * 4


def test_a_total_may_leave_hosts_unused(here):
    planned = plan(here, two_sockets(), "-H a,b,c --ranks-per-socket 1 -n 3")
    assert column(planned, "host") == ["a", "a", "b"]
    assert column(planned, "threads") == [20] * 3
    assert variable(planned, "GROUP_WORLD_SIZE") == ["2"] * 3


@pytest.mark.parametrize(
    ("options", "env", "threads", "mkl"),
    [
        ("-n 4", {}, 10, None),
        ("-n 1", {}, 40, None),
        ("-n 4 --bind none", {}, 10, None),
        ("-n 4 --cpus-per-rank 3", {}, 3, None),
        ("-n 4", {"OMP_NUM_THREADS": 6}, 6, None),
        ("-n 4", {"MKL_NUM_THREADS": 6}, 10, None),
        ("-n 4", {"MKL_NUM_THREADS": ""}, 10, None),
        ("-n 4 --threads 5", {"OMP_NUM_THREADS": 6, "MKL_NUM_THREADS": 6}, 5, "5"),
        ("-n 4 --threads 5 -e OMP_NUM_THREADS=7", {}, 7, None),
    ],
)
def test_threads(here, options, env, threads, mkl):
    rank = plan(here, two_sockets(), options, **env)["ranks"][0]
    assert (rank["threads"], rank["env"].get("MKL_NUM_THREADS")) == (threads, mkl)
    assert rank["bound"] == (options not in ("-n 1", "-n 4 --bind none"))


def test_more_ranks_than_cores_warn_once(here):
    planned = plan(here, two_sockets(), "-H n[1-9] --ranks-per-node 50 --bind cores")
    assert (
        here.jobs[0].whole_err == "rankrun: warning: n1 and 8 more hosts: 50 ranks share 40 cores\n"
    )
    assert len({tuple(cpus) for cpus in column(planned, "cpus")}) == 40
    assert set(column(planned, "threads")) == {1}


def test_each_gpu_counts_once_and_no_display_adapter(here):
    machine = nvidia_server().attach(("Package", 0), 3, topology.GEFORCE, "card1")
    planned = plan(here, machine)
    assert column(planned, "devices") == [["0"], ["1"], ["2"], ["3"]]
    assert column(planned, "nic") == ["mlx5_0", "mlx5_0", "mlx5_1", "mlx5_1"]
    assert variable(planned, "CUDA_DEVICE_ORDER") == ["PCI_BUS_ID"] * 4
    workstation = two_sockets().attach(("Package", 0), 3, topology.GEFORCE, "card1", "cuda0")
    assert plan(here, workstation)["accelerator"] == "cuda"


@pytest.mark.parametrize(
    ("inherited", "options", "visible", "nodes"),
    [
        ("3,0", "", "3,0", [1, 0]),
        (None, "--devices 2,1", "2,1", [1, 0]),
        ("3,2,0", "--devices 0,3", "0,3", [0, 1]),
        (f"{uuid(2)},GPU-00aa", "", f"{uuid(2)},GPU-00aa", [1, 0]),
        (f"{uuid(2)},{uuid(1)}", "--devices 1,2", f"{uuid(1)},{uuid(2)}", [0, 1]),
        ("0,3,-1,2", "", "0,3", [0, 1]),
        (None, "--ranks-per-socket 1", "0,2,1,3", [0, 1]),
    ],
)
def test_the_given_order_and_ids_are_kept(here, inherited, options, visible, nodes):
    planned = plan(
        here, nvidia_server(), options, **({"CUDA_VISIBLE_DEVICES": inherited} if inherited else {})
    )
    assert variable(planned, "CUDA_VISIBLE_DEVICES") == [visible] * 2
    assert variable(planned, "LOCAL_RANK") == ["0", "1"]
    assert column(planned, "numa") == nodes


def test_each_rank_sees_its_own_mig_instance(here):
    for planned in (
        plan(here, nvidia_server(), "", CUDA_VISIBLE_DEVICES="MIG-a/1/0,MIG-b"),
        plan(here, nvidia_server(), "--devices MIG-a/1/0,MIG-b"),
    ):
        assert variable(planned, "CUDA_VISIBLE_DEVICES") == ["MIG-a/1/0", "MIG-b"]
        assert variable(planned, "LOCAL_RANK") == ["0", "0"]
        assert variable(planned, "RANKRUN_LOCAL_RANK") == ["0", "1"]


@pytest.mark.parametrize("name", ["rsmi{}", "opencl0d{}"])
def test_each_partition_of_an_amd_gpu_is_a_device(here, name):
    machine = two_sockets()
    for socket in (0, 1):
        names = [name.format(3 * socket + partition) for partition in range(3)]
        machine.attach(("Package", socket), 0x10 + socket, topology.INSTINCT, *names)
    planned = plan(here, machine, "")
    assert column(planned, "devices") == [[str(number)] for number in range(6)]
    assert column(planned, "numa") == [0, 0, 0, 1, 1, 1]


def test_hidden_or_unwanted_devices_make_a_cpu_job(here):
    for planned in (
        plan(here, nvidia_server(), "-n 8", CUDA_VISIBLE_DEVICES=""),
        plan(here, nvidia_server(), "-n 8 --accelerator cpu"),
    ):
        assert (planned["accelerator"], column(planned, "threads")) == ("cpu", [5] * 8)
        assert variable(planned, "CUDA_VISIBLE_DEVICES") == [None] * 8


def test_the_callers_visibility_is_not_sent_and_that_is_said(here):
    assert plan(here, nvidia_server(), "-H a", CUDA_VISIBLE_DEVICES="1")["world_size"] == 4
    assert "other hosts do not get it" in here.jobs[0].err
    assert (
        plan(here, nvidia_server(), "-H a -e CUDA_VISIBLE_DEVICES", CUDA_VISIBLE_DEVICES="1")[
            "world_size"
        ]
        == 1
    )


def test_several_devices_per_rank_and_isolation(here):
    shared = plan(here, nvidia_server(), "--devices-per-rank 2")
    assert column(shared, "devices") == [["0", "1"], ["2", "3"]]
    assert variable(shared, "RANKRUN_DEVICES") == ["0,1", "2,3"]
    isolated = plan(here, nvidia_server(), "--devices-per-rank 2 --isolate-devices")
    assert variable(isolated, "CUDA_VISIBLE_DEVICES") == ["0,1", "2,3"]
    assert variable(isolated, "RANKRUN_DEVICES") == ["0,1", "0,1"]
    assert (variable(isolated, "LOCAL_RANK"), variable(isolated, "RANKRUN_LOCAL_RANK")) == (
        ["0", "0"],
        ["0", "1"],
    )
    assert "peer-to-peer" in isolated["warnings"][0]


def test_hips_list_counts_within_rocrs(here):
    planned = plan(here, frontier(), ROCR_VISIBLE_DEVICES="6,4,2", HIP_VISIBLE_DEVICES="2,0")
    assert column(planned, "devices") == [["2"], ["6"]]
    assert (
        variable(planned, "ROCR_VISIBLE_DEVICES")[0],
        variable(planned, "HIP_VISIBLE_DEVICES")[0],
    ) == ("2,6", "0,1")


@pytest.mark.parametrize(
    "names",
    [
        ["GPU_DEVICE_ORDINAL"],
        ["GPU_DEVICE_ORDINAL", "ROCR_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES"],
    ],
)
def test_the_variables_that_slurm_sets_for_amd(here, names):
    assert column(plan(here, frontier(), **dict.fromkeys(names, "2,3")), "devices") == [
        ["2"],
        ["3"],
    ]


def small_server():
    """Two cores and four GPUs on each socket. Two GPUs' ids start alike."""
    machine = topology.Topology("pack:2 [numa] core:2 pu:1")
    for gpu in range(8):
        machine.attach(
            ("Package", gpu // 4),
            0x10 + gpu,
            topology.NVIDIA,
            f"nvml{gpu}",
            NVIDIAUUID=f"GPU-{gpu // 2}-{gpu}",
        )
    return machine


def test_spare_devices_are_chosen_by_the_cores_beside_them(here):
    planned = plan(here, small_server(), "-n 4 --bind cores")
    assert (column(planned, "devices"), planned["warnings"]) == ([["0"], ["1"], ["4"], ["5"]], [])
    assert "2 devices' ids start with" in here.refuse(
        *arguments(here, small_server(), "--devices GPU-1")
    )


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--devices 0,1,2", "3 ranks share 2 cores"),
        ("--devices 0,1,2 --bind cores", "NUMA node of device 2"),
        ("--devices 0,1 --ranks-per-socket 1", "one socket gets 2"),
        ("-n 2 -e CUDA_DEVICE_ORDER=FASTEST_FIRST", "gives way to PCI_BUS_ID"),
        ("-n 2 --cpus-per-rank 1 --threads 9", "9 threads"),
    ],
)
def test_a_poor_placement_is_warned_of(here, options, words):
    (warning,) = plan(here, small_server(), options)["warnings"]
    assert words in warning


def test_extra_cores_come_from_the_devices_socket(here):
    machine = topology.Topology("pack:2 group:2 [numa] core:2 pu:1").attach(
        ("Group", 3), 1, topology.NVIDIA
    )
    assert column(plan(here, machine, "--cpus-per-rank 4"), "cpus") == [[4, 5, 6, 7]]


def test_gaudi(here):
    machine = two_sockets()
    for device in range(8):
        machine.attach(("Package", device // 4), 0x20 + device, topology.GAUDI)
    one = plan(here, machine, "-n 3 --hcl-config")
    assert variable(one, "HABANA_VISIBLE_MODULES") == ["0,1,2"] * 3
    assert variable(one, "HLS_MODULE_ID") == ["0", "1", "2"]
    assert one["hcl_config"] == {"HCL_PORT": 53432, "HCL_TYPE": "HLS1", "HCL_COUNT": 3}
    chosen = plan(here, machine, "-H a,b --devices 6,2")
    assert variable(chosen, "HABANA_VISIBLE_MODULES")[0] == "6,2,0,1,3,4,5,7"
    two = plan(here, machine, "-n 3 -H a,b --hcl-config", HCL_PORT=5332)
    assert variable(two, "HABANA_VISIBLE_MODULES") == ["0,1,2,3,4,5,6,7"] * 3
    assert two["hcl_config"] == {"HCL_PORT": 5332, "HCL_TYPE": "HLS1", "HCL_RANKS": ["a", "a", "b"]}


def test_the_table_folds_like_hosts_and_gives_its_sources(here):
    text = here.run(
        *arguments(here, nvidia_server(), "-H n[001-500],odd:2 --bind cores --threads 3")
    ).out
    assert "2002 ranks on 501 hosts" in text
    assert "n[001-500]: each 4 ranks on 40 cores of 2 sockets" in text
    assert "  3           30-39,70-79  1     3        3        mlx5_1\n" in text
    for words in (
        "odd: 2 ranks",
        "one per device",
        "the host's slots",
        "from --bind cores",
        "threads:  --threads",
        "command:  ssh ",
    ):
        assert words in text
    assert len(text.splitlines()) < 35


@pytest.mark.parametrize(
    ("options", "env", "words"),
    [
        ("-H a,b -n 10", {}, "a,b: 5 ranks would need 5 cuda devices, but the host has 4"),
        (
            "-H a --devices-per-rank 5",
            {},
            "a: 1 rank would need 5 cuda devices, but the host has 4",
        ),
        ("-H a -n 3 --devices 0,1", {}, "3 cuda devices, but --devices gives 2"),
        ("-H a --devices 0,7", {}, "a: --devices names device 7, but the host has 4"),
        ("--devices GPU-ffff", {}, "names device GPU-ffff"),
        ("--devices 1,1", {}, "names device 1 twice"),
        ("--devices 1,GPU-11aa", {}, "twice"),
        ("--devices GPU-", {}, "names device GPU-"),
        ("--devices 0-3", {}, "expected numbers or ids"),
        ("--devices 0", {"CUDA_VISIBLE_DEVICES": "2,3"}, "--unset CUDA_VISIBLE_DEVICES"),
        ("", {"CUDA_VISIBLE_DEVICES": "0,9"}, "CUDA_VISIBLE_DEVICES names device 9"),
        ("--accelerator gpu", {"CUDA_VISIBLE_DEVICES": ""}, "CUDA_VISIBLE_DEVICES leaves 0"),
        (
            "-H a --accelerator rocm",
            {},
            "a: the job needs at least 1 rocm device, and the host has 0",
        ),
        (
            "-H a --cpus-per-rank 11",
            {},
            "a: --cpus-per-rank 11 for 4 ranks needs 44 physical cores, but the job may use 40",
        ),
        ("--ranks-per-socket 1 -n 3", {}, "3 ranks, but there are only 2 slots"),
        ("--hcl-config", {}, "is for Gaudi"),
        ("--bind none --cpus-per-rank 1", {}, "keep one"),
        ("--accelerator cpu --devices 0", {}, "contradicts"),
    ],
)
def test_what_does_not_fit_is_refused(here, options, env, words):
    assert words in here.refuse(*arguments(here, nvidia_server(), options), env=env)


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda xml: xml.replace(" complete_cpuset=", " other="), "not XML as hwloc"),
        (lambda xml: "", "not XML as hwloc writes it"),
        (lambda xml: xml[: len(xml) // 2], "ends before </topology>"),
        (lambda xml: xml.replace('version="2.0"', 'version="3.0"'), "format 3"),
        (lambda xml: xml.replace('type="Machine"', 'type="Toaster"'), "not XML as hwloc writes it"),
    ],
)
def test_unreadable_xml(here, damage, words):
    path = two_sockets().save(here.directory / "machine.xml")
    path.write_text(damage(path.read_text()))
    said = here.refuse("plan", "--topology", path)
    assert words in said
    assert str(path) in said


@pytest.mark.parametrize("newline", [b"\r\n", b"\r"])
def test_xml_that_an_editor_has_saved(here, newline):
    path = two_sockets().save(here.directory / "machine.xml")
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", newline))
    assert "40 cores of 2 sockets" in here.run("plan", "--topology", path).out


def test_a_topology_is_not_for_running(here):
    assert "rankrun plan" in here.refuse("--topology", "any.xml", "true")


def test_an_allocation_to_be_obtained_includes_the_spares(here):
    planned = plan(here, two_sockets(), "--partition p -N 2 --spares 1 --restarts 1 true")
    assert column(planned, "host") == ["node1", "node2"]


def test_apptainer_is_not_shown_for_another_runtime(here):
    planned = plan(here, two_sockets(), "--container docker://x --container-runtime podman true")
    assert column(planned, "argv") == [["true"]]
