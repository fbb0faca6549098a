"""Finding accelerators and quotas. HWLOC_FSROOT leads to stand-ins for the kernel's files."""

import json

import pytest
from harness.engines import APPTAINER
from harness.programs import build_image, build_nvml


class Root:
    def __init__(self, site):
        self.site = site
        self.path = site.directory / "root"
        self.env = {"HWLOC_FSROOT": self.path}
        for cpu in range(8):
            self.write(f"sys/devices/system/cpu/cpu{cpu}/topology/core_cpus", f"{1 << cpu:x}\n")
        self.write("sys/devices/system/cpu/online", "0-7\n")
        self.write("proc/cpuinfo", "")

    def write(self, name, text=""):
        return self.site.write(f"root/{name}", text)

    def plan(self, *options, **env):
        return json.loads(self.site.run("plan", "--json", *options, env=self.env | env).out)[
            "ranks"
        ]


@pytest.fixture
def root(here):
    return Root(here)


def test_nvidia_counts_by_bus_those_that_may_be_opened(root):
    root.env["LD_LIBRARY_PATH"] = build_nvml(root.site, 2)
    # Bus, minor, excluded. Minor 1 has no device file, as in a container that was not given it.
    for bus, minor, excluded in (
        ("b1", 0, "No"),
        ("3b", 2, "No"),
        ("1a", 1, "No"),
        ("c0", 3, "Yes"),
    ):
        text = f"Model: \t\t Stand-in\nGPU UUID: \t GPU-{bus}00\n"
        text += f"Device Minor: \t {minor}\nGPU Excluded:\t {excluded}\n"
        root.write(f"proc/driver/nvidia/gpus/0000:{bus}:00.0/information", text)
        if minor != 1:
            root.write(f"dev/nvidia{minor}")
    assert [rank["devices"] for rank in root.plan()] == [["0"], ["1"]]
    (rank,) = root.plan("--devices", "1", CUDA_VISIBLE_DEVICES="GPU-3b00,GPU-b100")
    assert rank["env"]["CUDA_VISIBLE_DEVICES"] == "GPU-b100"


def test_nvml_is_asked_where_the_driver_has_no_files(root):
    root.env["LD_LIBRARY_PATH"] = build_nvml(root.site, 3)
    root.write("dev/dxg")
    assert len(root.plan()) == 3
    (rank,) = root.plan("--devices", "2", CUDA_VISIBLE_DEVICES="GPU-n2")
    assert rank["env"]["CUDA_VISIBLE_DEVICES"] == "GPU-n2"


def test_nvml_is_asked_where_device_files_are_not_made_yet(root):
    root.env["LD_LIBRARY_PATH"] = build_nvml(root.site, 3)
    for minor in range(3):
        text = f"GPU UUID: \t GPU-????????\nDevice Minor: \t {minor}\n"
        root.write(f"proc/driver/nvidia/gpus/0000:1{minor}:00.0/information", text)
    assert [rank["devices"] for rank in root.plan()] == [["0"], ["1"], ["2"]]
    root.write("dev/nvidia0")
    assert len(root.plan()) == 3


def test_gpus_that_cannot_be_used_are_named(root):
    root.env["LD_LIBRARY_PATH"] = build_nvml(root.site, 0)
    root.write("proc/driver/nvidia/gpus/0000:10:00.0/information", "Device Minor: \t 0\n")
    assert "the ranks get no GPU" in root.site.run("true", env=root.env).err
    assert root.site.run("--accelerator", "cpu", "true", env=root.env).err == ""


@pytest.mark.parametrize("shift", [0, 28])
def test_the_kernels_partitions_of_an_amd_gpu_keep_its_place_on_the_bus(root, shift):
    """Kernels put the partition's number into the lowest bits of the location, or the highest."""
    nodes = "sys/class/kfd/kfd/topology/nodes"
    root.write(f"{nodes}/0/properties", "simd_count 0\n")
    for node, (bus, partition) in enumerate([(0xD1, 0), (0xD1, 1), (0x05, 0), (0x05, 1)], 1):
        location = bus << 8 | partition << shift
        text = f"simd_count 152\nlocation_id {location}\ndrm_render_minor {127 + node}\n"
        root.write(f"{nodes}/{node}/properties", text)
        root.write(f"dev/dri/renderD{127 + node}")
    assert root.plan()[0]["env"]["ROCR_VISIBLE_DEVICES"] == "2,3,0,1"


def test_rocm_smis_numbers_become_the_runtimes(root):
    nodes = "sys/class/kfd/kfd/topology/nodes"
    root.write(f"{nodes}/0/properties", "cpu_cores_count 8\nsimd_count 0\n")
    for node, (bus, memory) in enumerate(
        [(0xD1, 64 << 30), (0x05, 512 << 20), (0xC1, 64 << 30)], 1
    ):
        root.write(
            f"{nodes}/{node}/properties",
            f"simd_count 440\nlocation_id {bus << 8}\ndomain 0\ndrm_render_minor {127 + node}\n",
        )
        root.write(f"dev/dri/renderD{127 + node}")
        root.write(f"sys/bus/pci/devices/0000:{bus:02x}:00.0/class", "0x030000\n")
        root.write(f"sys/bus/pci/devices/0000:{bus:02x}:00.0/mem_info_vram_total", f"{memory}\n")
    ranks = root.plan()
    assert [rank["devices"] for rank in ranks] == [["1"], ["2"]]
    assert ranks[0]["env"]["ROCR_VISIBLE_DEVICES"] == "2,0"
    for name in ("ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES"):
        assert [rank["devices"] for rank in root.plan(**{name: "0,2"})] == [["2"], ["1"]]


@pytest.mark.parametrize("is_contained", [False, True])
def test_gaudi_ranks_get_their_modules_and_an_hcl_file(root, is_contained):
    options = ["--devices", "2,0", "--hcl-config"]
    if is_contained:
        options += [*APPTAINER, "--container", build_image(root.site), "--container-arg=--userns"]
    for index, module in enumerate([6, 2, 4]):
        pci = f"sys/devices/pci0000:00/0000:{0x20 + index:02x}:00.0"
        for name, text in (("vendor", "0x1da3"), ("device", "0x1020"), ("module_id", str(module))):
            root.write(f"{pci}/{name}", text)
        root.write(f"sys/class/accel/accel{index}/dev").with_name("device").symlink_to(
            root.path / pci
        )
        root.write(f"dev/accel/accel{index}")
    show = 'echo $HABANA_VISIBLE_MODULES $HLS_MODULE_ID "$(cat "$HCL_CONFIG_PATH")"'
    job = root.site.run("run", *options, "sh", "-c", show, env=root.env)
    for rank, module in enumerate("46"):
        visible, own, config = job.log(rank).decode().split(" ", 2)
        assert (visible, own, json.loads(config)["HCL_COUNT"]) == ("4,6", module, 2)


@pytest.mark.parametrize(
    ("groups", "files"),
    [
        ("0::/pod/box\n", {"pod/cpu.max": "450000 100000\n", "pod/box/cpu.max": "max 100000\n"}),
        (
            "3:cpuset:/\n2:cpu,cpuacct:/docker/1\n",
            {"cpu/cpu.cfs_quota_us": "400000\n", "cpu/cpu.cfs_period_us": "100000\n"},
        ),
    ],
)
def test_a_cgroups_quota_lowers_the_threads(root, groups, files):
    assert [rank["threads"] for rank in root.plan("-n", 2)] == [4, 4]
    root.write("proc/self/cgroup", groups)
    for name, text in files.items():
        root.write(f"sys/fs/cgroup/{name}", text)
    assert [rank["threads"] for rank in root.plan("-n", 2)] == [2, 2]


def test_roles_divide_a_quota(root):
    root.write("proc/self/cgroup", "0::/\n")
    root.write("sys/fs/cgroup/cpu.max", "400000 100000\n")
    job = root.site.write("job.yaml", "roles: {a: {command: 'true'}, b: {command: 'true'}}")
    plan = json.loads(root.site.run("plan", "--json", "-f", job, env=root.env).out)
    assert [rank["threads"] for rank in plan["ranks"]] == [2, 2]


def test_a_variable_alone_is_believed_only_with_reason(root):
    assert [rank["devices"] for rank in root.plan(CUDA_VISIBLE_DEVICES="0,1")] == [[]]
    assert len(root.plan("--accelerator", "cuda", CUDA_VISIBLE_DEVICES="0,1")) == 2
    assert len(root.plan(CUDA_VISIBLE_DEVICES="GPU-8932f937,MIG-1")) == 2
    assert "at least 1 cuda device, and the host has 0" in root.site.refuse(
        "plan", "--accelerator", "cuda", env=root.env
    )


def test_open_mpis_local_rank_agrees_with_ours_where_devices_are_isolated(root):
    root.env["LD_LIBRARY_PATH"] = build_nvml(root.site, 2)
    root.env["TMPDIR"] = root.site.directory  # an ending mpirun removes a directory that all share
    root.write("dev/dxg")
    show = "echo $CUDA_VISIBLE_DEVICES $LOCAL_RANK $OMPI_COMM_WORLD_LOCAL_RANK"
    options = ["--engine", "openmpi", "--accelerator", "cuda", "--bind", "none", "-n", 2]
    for more, lines in (["--isolate-devices"], ["0 0 0", "1 0 0"]), ([], ["0 0", "1 1"]):
        job = root.site.run(*options, *more, "sh", "-c", show, env=root.env)
        assert [line[-len(lines[0]) :] for line in job.lines] == lines
