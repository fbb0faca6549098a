"""Finds what the imports have made that forked ranks would share, or lose."""

from __future__ import annotations

import contextlib
import os
import signal
import warnings
from collections.abc import Iterator

from rankrun_known_packages import HARMLESS_THREADS

HARMLESS_FILES = ("/dev/null", "/dev/zero", "/dev/random", "/dev/urandom")
DEVICES = ("/dev/nvidia", "/dev/kfd", "/dev/dri", "/dev/accel", "/dev/hl", "/dev/infiniband")


def list_open_files() -> dict[int, str]:
    files = {}
    for fd in os.listdir("/proc/self/fd"):
        with contextlib.suppress(OSError):
            files[int(fd)] = os.readlink(f"/proc/self/fd/{fd}")
    return files


def is_appended_to(fd: int) -> bool:
    with open(f"/proc/self/fdinfo/{fd}") as file:
        return bool(int(file.read().split()[3], 8) & os.O_APPEND)


def shares_memory() -> bool:
    with open("/proc/self/maps", "rb") as file:
        return any(line.split()[1] == b"rw-s" for line in file)


def has_children() -> bool:
    with contextlib.suppress(ChildProcessError):
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
        return True
    return False


def list_other_threads() -> list[str]:
    """Their names, which often tell the library that has started them."""
    names = []
    for thread in set(os.listdir("/proc/self/task")) - {os.readlink("/proc/self")}:
        with contextlib.suppress(OSError), open(f"/proc/self/task/{thread}/comm") as file:
            names.append(file.read().strip())
    return sorted(set(names) - set(HARMLESS_THREADS))


def list_lasting_threads() -> list[str]:
    if list_other_threads():  # OpenBLAS ends its own at a fork, and starts them again on need
        with warnings.catch_warnings():  # Python and JAX warn of a fork with threads
            warnings.simplefilter("ignore")
            os.waitpid(os.fork() or os._exit(0), 0)
    return list_other_threads()


def find_hazards(files_before: dict[int, str]) -> Iterator[str]:
    """Each text continues a sentence that begins "the imports of MODULE"."""
    files = list_open_files()
    for path in files.values():
        if path.startswith(DEVICES):
            yield f"have initialised a device ({path})"
    for fd, path in files.items():
        if path not in (*files_before.values(), *HARMLESS_FILES) and not is_appended_to(fd):
            name = path if path.startswith("/") else "a " + path.partition(":")[0]
            yield f"keep {name} open, which ranks would share"
    if shares_memory():
        yield "have made a lock or other shared memory, which ranks would share"
    if has_children():
        yield "have started a process, which ranks would share"
    if signal.getitimer(signal.ITIMER_REAL)[0]:
        yield "have set an alarm, which a fork would lose"
    if threads := list_lasting_threads():
        yield f"have started threads ({', '.join(threads[:3])}), which a fork would lose"
