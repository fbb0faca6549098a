"""Real NVIDIA GPUs. conftest.py collects this file only where nvidia-smi lists one."""

import json
import subprocess

from harness import REPO

CUDA_TORCH = ["--accelerator", "cuda", "--venv", REPO / "build/tools/cuda-torch"]


def listed_gpus():
    query = ["nvidia-smi", "--query-gpu=index,uuid", "--format=csv,noheader"]
    return dict(line.split(", ") for line in subprocess.check_output(query, text=True).splitlines())


def test_discovery_agrees_with_nvidia_smi(here):
    ranks = json.loads(here.run("plan", "--json").out)["ranks"]
    assert [rank["devices"] for rank in ranks] == [[index] for index in listed_gpus()]


def test_the_runtime_gives_each_rank_the_gpu_that_nvidia_smi_numbers_so(here):
    here.write(
        "which.py",
        """
        import os, torch
        print(torch.cuda.get_device_properties(int(os.environ["LOCAL_RANK"])).uuid)
        """,
    )
    backwards = dict(reversed(listed_gpus().items()))
    for isolation in ([], ["--isolate-devices"]):
        job = here.run("run", *CUDA_TORCH, *isolation, "--devices", ",".join(backwards), "which.py")
        for rank, uuid in enumerate(backwards.values()):
            assert uuid.removeprefix("GPU-").encode() in job.log(rank)


def test_an_nccl_all_reduce(here):
    here.write(
        "sum.py",
        """
        import os, torch, torch.distributed as dist
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
        dist.init_process_group("nccl")
        total = torch.tensor([dist.get_rank() + 1], device="cuda")
        dist.all_reduce(total)
        print("sum", total.item())
        dist.destroy_process_group()
        """,
    )
    count = len(listed_gpus())
    assert (
        here.run("run", *CUDA_TORCH, "sum.py").out.count(f"sum {count * (count + 1) // 2}\n")
        == count
    )
