"""Programs and images that tests run, made from local files."""

import re
import shutil
import subprocess
from pathlib import Path

from . import REPO, TOOLS

SOURCES = REPO / "tests/system/programs"


def compile_allreduce(site, mpi):
    """`mpi` is openmpi4, or a directory of build/tools."""
    program = site.directory / "allreduce"
    command = ["mpicc.openmpi", SOURCES / "allreduce.c", "-o", program]
    if mpi != "openmpi4":
        # Intel's runtime comes without headers, and has MPICH's interface.
        headers = TOOLS / mpi.replace("intel-mpi", "mpich") / "include"
        libraries = TOOLS / mpi / "lib"
        command[0] = "gcc"
        command += [f"-I{headers}", f"-L{libraries}", f"-Wl,-rpath,{libraries}", "-lmpi"]
    subprocess.run(command, check=True)
    return program


def build_nvml(site, count):
    """Returns the directory of a stand-in for NVIDIA's library."""
    library = site.directory / "libnvidia-ml.so.1"
    source = REPO / "tests/stand-ins/nvml.c"
    subprocess.run(
        ["cc", "-shared", "-fPIC", f"-DCOUNT={count}", "-o", library, source], check=True
    )
    return site.directory


def sums(count):
    total = count * (count + 1) // 2
    return [f"[{rank}] rank {rank} of {count} sum {total}" for rank in range(count)]


def build_image(site, name="image"):
    """Of BusyBox and the C library, with variables of its own that contradict a job's."""
    kind = [] if name.endswith(".sif") else ["--sandbox"]
    subprocess.run(
        ["apptainer", "-q", "build", *kind, site.directory / name, gather_files(site)],
        env={"PATH": f"{TOOLS}/apptainer/bin:/usr/bin:/bin", "HOME": site.directory / "builder"},
        check=True,
    )
    return site.directory / name


def gather_files(site, content="inside"):
    image = site.directory / "files"
    shutil.rmtree(image, ignore_errors=True)
    for name in ("bin", "etc", "tmp", "proc", "sys", "dev", "var/tmp", "data"):
        (image / name).mkdir(parents=True)
    for name in ("passwd", "group", "hosts", "resolv.conf"):
        (image / "etc" / name).touch()
    libraries = re.findall(r"/\S+", subprocess.check_output(["ldd", "/bin/busybox"], text=True))
    others = "libm.so.6", "libdl.so.2", "libpthread.so.0", "librt.so.1", "libutil.so.1"
    beside_libc = next(Path(each).parent for each in libraries if "libc.so" in each)
    for path in [*map(Path, libraries), *(beside_libc / name for name in others)]:
        copy = image / path.relative_to("/")
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, copy)
    shutil.copy("/bin/busybox", image / "bin")
    for name in set(subprocess.check_output(["busybox", "--list"], text=True).split()) - {
        "busybox"
    }:
        (image / "bin" / name).symlink_to("busybox")
    (image / "etc/image").write_text(f"{content}\n")
    site.write(
        "files/.singularity.d/env/91-environment.sh",
        "export RANK=9 MINE=image OWN=image LD_LIBRARY_PATH=/own/lib\n",
    )
    return image
