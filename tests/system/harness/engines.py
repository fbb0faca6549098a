"""What it takes to run on each engine in the lab. All are real, but for poprun."""

from dataclasses import dataclass

from . import TOOLS
from .lab import STAND_INS


def on_path(name):
    return ("--prepend", f"PATH={TOOLS / name / 'bin'}")


OPEN_MPI_5 = on_path("openmpi5")
MPICH = on_path("mpich")
INTEL_MPI = (
    "--setup",
    f"CONDA_PREFIX={TOOLS}/intel-mpi; PATH=$CONDA_PREFIX/bin:$PATH;"
    " . $CONDA_PREFIX/etc/conda/activate.d/mpivars.activate.sh",
)
MPI_LOADERS = {"openmpi4": (), "openmpi5": OPEN_MPI_5, "mpich": MPICH, "intel-mpi": INTEL_MPI}
# Last on PATH, it leaves Python alone, and finds Open MPI. test_horovod.py has its MPICH.
HOROVOD = ("--setup", f"PATH=$PATH:{TOOLS}/horovod/bin")
APPTAINER = on_path("apptainer")
PY_SPY = on_path("py-spy")
POPLAR = ("--prepend", f"PATH={STAND_INS}")


@dataclass(frozen=True)
class Engine:
    name: str  # as the plan gives it
    options: tuple = ()
    in_allocation: bool = False
    has_mpi: bool = False
    takes_uneven_hosts: bool = True
    preloads: bool = False


ENGINES = {
    "local": Engine("local"),
    "ssh": Engine("ssh"),
    "slurm": Engine("slurm", in_allocation=True),
    "preload": Engine("local", preloads=True),
    "preload-slurm": Engine("slurm", in_allocation=True, preloads=True),
    "slurm-mpi": Engine("slurm", ("--mpi", *MPICH), in_allocation=True, has_mpi=True),
    "openmpi4": Engine("openmpi", ("--engine", "openmpi"), has_mpi=True),
    "openmpi5": Engine("openmpi", ("--engine", "openmpi", *OPEN_MPI_5), has_mpi=True),
    "mpich": Engine("hydra", ("--engine", "hydra", *MPICH), has_mpi=True),
    "intel-mpi": Engine("hydra", ("--engine", "hydra", *INTEL_MPI), has_mpi=True),
    "horovod": Engine("horovod", ("--engine", "horovod", *HOROVOD), has_mpi=True),
    "poprun": Engine(
        "poprun", ("--engine", "poprun", *POPLAR), has_mpi=True, takes_uneven_hosts=False
    ),
}
