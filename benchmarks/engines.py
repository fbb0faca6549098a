"""What rankrun adds to each engine, with four no-op ranks on two hosts of the lab cluster."""

import functools
import subprocess
from pathlib import Path

from lab import STAND_INS, TOOLS, running_lab, time_on_head
from launchers import Row, medians, milliseconds

ALLOCATION = ("salloc", "-Q", "--nodes=2", "--ntasks-per-node=2")
SLOTS = "node1:2,node2:2"
HOSTS = f"-H {SLOTS} --ssh-persist 0"
SUBNET = "10.77.0.0/24"

# What is put on PATH, the bare command, and rankrun's options.
CASES = {
    "srun": ("", "srun", ""),
    "srun with PMI": ("mpich", "srun --mpi=pmi2", "--mpi"),
    "Open MPI 4": (
        "",
        f"mpirun.openmpi --mca oob_tcp_if_include {SUBNET} --bind-to none -H {SLOTS}",
        f"--engine openmpi {HOSTS}",
    ),
    "Open MPI 5": (
        "openmpi5",
        f"mpirun --prefix {TOOLS}/openmpi5 --prtemca prte_if_include {SUBNET} -H {SLOTS}",
        f"--engine openmpi {HOSTS}",
    ),
    "Hydra": ("mpich", f"mpiexec -iface eth0 -hosts {SLOTS} -n 4", f"--engine hydra {HOSTS}"),
    "horovodrun": (
        "horovod",
        f"horovodrun -np 4 -H {SLOTS} --network-interface eth0 --mpi-args='-iface eth0'",
        f"--engine horovod {HOSTS}",
    ),
    "the poprun stand-in": (
        "",
        f"poprun --host node1,node2 --num-instances 4 --num-replicas 4"
        f" --mpi-global-args='--mca oob_tcp_if_include {SUBNET}'",
        f"--engine poprun {HOSTS}",
    ),
}


def time_case(lab: Path, engine: str, who: str) -> float | None:
    tools, bare, options = CASES[engine]
    command = bare if who == "bare" else f"/shared/rankrun -q {options}"
    path = f"{TOOLS / tools}/bin:{STAND_INS}:$PATH"
    wrapper = ALLOCATION if "srun" in engine else ()
    try:
        return time_on_head(lab, f"PATH={path} {command} /bin/true", *wrapper)
    except subprocess.CalledProcessError:
        if who == "bare":  # mpirun hangs now and then
            return None
        raise


def compare(lab: Path, engine: str) -> Row:
    once = functools.partial(time_case, lab, engine)
    once("rankrun")
    took = medians(["bare", "rankrun"], 3 if engine == "horovodrun" else 11, once)
    added = took["rankrun"] - took["bare"]
    return Row(
        f"4 ranks on 2 hosts through {engine}",
        {"rankrun": milliseconds(took["rankrun"])},
        f"{added * 1000:+.0f} ms ({added / took['bare']:+.0%}) on its {milliseconds(took['bare'])}",
    )


def engines(scratch: Path) -> list[Row]:
    with running_lab(scratch, "2", "--slurm") as lab:
        return [compare(lab, engine) for engine in CASES]
