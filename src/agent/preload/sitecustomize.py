"""Imports modules while Python starts, and then forks a rank for each request of the agent.

A rank returns from this module, and Python goes on to run the program as it always does. So its
__main__, stack, exit status and command line need no imitating. parent.h describes the talk.
"""

from __future__ import annotations

import array
import contextlib
import ctypes
import gc
import os
import random
import signal
import site
import socket
import sys
from collections.abc import Callable, Iterator

HOOK_FD = 3
CAPTURE_FDS = {1: 4, 2: 5}
HARMLESS_FILES = ("/dev/null", "/dev/zero", "/dev/random", "/dev/urandom")
DEVICES = ("/dev/nvidia", "/dev/kfd", "/dev/dri", "/dev/accel", "/dev/hl", "/dev/infiniband")
PR_SET_PDEATHSIG, PR_SET_PTRACER, MPOL_PREFERRED, MOST_NODES = 1, 0x59616D61, 1, 1024
OWN_FAILURE = 125


class Refusal(Exception):
    """Its arguments are the words of the report."""


def split(data: bytes) -> list[str]:
    return [os.fsdecode(word) for word in data.split(b"\0")[:-1]]


def read_to_end(fd: int) -> bytes:
    return b"".join(iter(lambda: os.read(fd, 1 << 16), b""))


def report(agent: socket.socket, *words: str) -> None:
    agent.sendall("".join(word + "\0" for word in words).encode(errors="backslashreplace"))
    agent.shutdown(socket.SHUT_WR)


def step_aside() -> None:
    """Takes this hook off the path, and runs those that it stood in front of."""
    hook, _, rest = os.environ.pop("PYTHONPATH").partition(":")
    if rest:
        os.environ["PYTHONPATH"] = rest
    sys.path.remove(hook)
    sys.path_importer_cache.pop(hook, None)
    os.close(HOOK_FD)
    del sys.modules[__name__]
    site.execsitecustomize()
    if site.ENABLE_USER_SITE:
        site.execusercustomize()


@contextlib.contextmanager
def programs_directory_on_path() -> Iterator[None]:
    """Python will put it there only after this hook."""
    real = os.path.realpath(sys.argv[0])
    directory = real if os.path.isdir(real) else os.path.dirname(real)
    directory = {"-m": os.getcwd(), "-c": "", "-": "", "": ""}.get(sys.argv[0], directory)
    is_wanted = not getattr(sys.flags, "safe_path", False)
    if is_wanted:
        sys.path.insert(0, directory)
    yield
    if is_wanted and directory in sys.path:
        sys.path.remove(directory)


@contextlib.contextmanager
def noting_calls(owner: object, name: str) -> Iterator[list[tuple[object, ...]]]:
    calls: list[tuple[object, ...]] = []
    original = getattr(owner, name)
    is_noting = True  # a module may keep the wrapper

    def wrapper(*arguments: object, **keywords: object) -> object:
        if is_noting:
            calls.append((*arguments, *keywords.values()))
        return original(*arguments, **keywords)

    setattr(owner, name, wrapper)
    yield calls
    setattr(owner, name, original)
    is_noting = False


def name_read(call: tuple[object, ...]) -> str:
    return os.fsdecode(call[1]) if isinstance(call[1], bytes) else str(call[1])


def import_modules(names: list[str]) -> None:
    for name in names:
        try:
            __import__(name)
        except BaseException as error:
            problem = f"cannot import {name}: {type(error).__name__}: {error}"
            raise Refusal("failed", problem[:1000].replace("\0", "")) from error


def list_open_files() -> dict[str, str]:
    files = {}
    for fd in os.listdir("/proc/self/fd"):
        with contextlib.suppress(OSError):
            files[fd] = os.readlink(f"/proc/self/fd/{fd}")
    return files


def is_appended_to(fd: str) -> bool:
    with open(f"/proc/self/fdinfo/{fd}") as file:
        return bool(int(file.read().split()[3], 8) & os.O_APPEND)


def count_threads() -> int:
    return len(os.listdir("/proc/self/task"))


def check_forking_is_safe(files_before: dict[str, str]) -> None:
    for fd, path in list_open_files().items():
        if path.startswith(DEVICES):
            raise Refusal("plain", f"the imports have initialised a device ({path})")
        if files_before.get(fd) != path and path not in HARMLESS_FILES and not is_appended_to(fd):
            name = path if path.startswith("/") else "a " + path.partition(":")[0]
            raise Refusal("plain", f"the imports keep {name} open, which ranks would share")
    if count_threads() > 1:  # OpenBLAS ends its own at a fork, and starts them again on need
        os.waitpid(os.fork() or os._exit(0), 0)
    if count_threads() > 1:
        raise Refusal("plain", "the imports have started threads, which a fork would lose")


def fork_orphan() -> int:
    """Like os.fork, but by the time that we return, the child has been adopted by a subreaper."""
    reader, writer = os.pipe()
    go_between = os.fork()
    if go_between == 0:
        try:
            if os.fork() == 0:
                os.setsid()
                os.write(writer, b"%d" % os.getpid())
                os.close(reader)
                os.close(writer)
                return 0
        except OSError:
            pass
        os._exit(0)
    os.close(writer)
    with contextlib.suppress(ChildProcessError):
        os.waitpid(go_between, 0)
    pid = read_to_end(reader)
    os.close(reader)
    return int(pid)


def check_adoption(agent_pid: int) -> None:
    reader, writer = os.pipe()
    pid = fork_orphan()
    if pid == 0:
        os.close(writer)
        os._exit(len(os.read(reader, 1)))
    with open(f"/proc/{pid}/stat", "rb") as file:
        adopter = int(file.read().rpartition(b")")[2].split()[1])
    os.close(reader)
    os.close(writer)
    if adopter != agent_pid:
        raise Refusal("plain", "a container or wrapper would keep the ranks from rankrun's agent")


def plan_reseeding(is_random_seeded: bool) -> list[Callable[[], object]]:
    """A generator that an import has seeded is alike in all ranks anyway. Others must differ."""
    steps: list[Callable[[], object]] = []
    state = random.getstate()
    if is_random_seeded:  # this one a fork reseeds
        steps.append(lambda: random.setstate(state))
    numpy = sys.modules.get("numpy.random")
    if numpy and getattr(getattr(numpy.mtrand._rand, "_bit_generator", None), "_seed_seq", True):
        steps.append(numpy.seed)
    generator = getattr(sys.modules.get("torch"), "default_generator", None)
    if generator and generator.initial_seed() >> 32:  # people choose smaller seeds
        steps.append(generator.seed)
    return steps


def receive_fds(agent: socket.socket) -> list[int]:
    fds = array.array("i")
    for _, _, data in agent.recvmsg(1, socket.CMSG_LEN(4 * fds.itemsize))[1]:
        fds.frombytes(data)
    return list(fds)


def await_birth(agent: socket.socket) -> list[int]:
    """Returns only in a rank, with its three streams and its cord."""
    while fds := receive_fds(agent):
        pid = fork_orphan()
        if pid == 0:
            return fds
        with contextlib.suppress(OSError):
            os.write(fds[3], b"%d" % pid)
        for fd in fds:
            os.close(fd)
    os._exit(0)


def take_streams(streams: list[int]) -> None:
    for number, fd in enumerate(streams):
        os.dup2(fd, number)
        os.close(fd)
    for number, fd in CAPTURE_FDS.items():
        with open(number, "wb", closefd=False) as stream:
            stream.write(os.pread(fd, os.fstat(fd).st_size, 0))
        os.close(fd)


def take_place(request: list[str], agent_pid: int, set_mempolicy: int) -> None:
    cpus, node, count, *rest = request
    libc, word = ctypes.CDLL(None), ctypes.c_ulong
    libc.prctl(PR_SET_PDEATHSIG, word(signal.SIGKILL))
    libc.prctl(PR_SET_PTRACER, word(agent_pid))
    if cpus:
        with contextlib.suppress(OSError):
            os.sched_setaffinity(0, map(int, cpus.split()))
    if node:
        nodes = (1 << int(node)).to_bytes(MOST_NODES // 8, "little")
        libc.syscall(word(set_mempolicy), word(MPOL_PREFERRED), nodes, word(MOST_NODES))
    for argv in (sys.argv, getattr(sys, "orig_argv", [])):
        argv[len(argv) - int(count) :] = rest[: int(count)]
    for entry in rest[int(count) :]:
        name, _, value = entry.partition("=")
        if name in os.environ:
            os.environ[name] = value


def serve(agent: socket.socket) -> None:
    agent_pid, set_mempolicy, *names = split(agent.recv(1 << 16))
    argument_count = len(sys.argv) - 1
    check_adoption(int(agent_pid))
    files = list_open_files()
    with noting_calls(type(os.environ), "__getitem__") as reads:
        with noting_calls(random, "seed") as seedings:
            step_aside()
            with programs_directory_on_path():
                import_modules(names)
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    reseeding = plan_reseeding(any(seed is not None for call in seedings for seed in call))
    check_forking_is_safe(files)
    sys.stdout.flush()
    sys.stderr.flush()
    gc.freeze()  # a collection in a rank would write to every page, and so copy it
    report(agent, "ready", str(argument_count), *{name_read(call) for call in reads})

    *streams, cord = await_birth(agent)
    agent.close()
    request = split(read_to_end(cord))
    os.close(cord)
    if not request:
        os._exit(0)
    take_streams(streams)
    take_place(request, int(agent_pid), int(set_mempolicy))
    for step in reseeding:
        step()
    signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def main() -> None:
    agent = socket.socket(fileno=os.dup(0))
    null = os.open(os.devnull, os.O_RDONLY)
    for number, fd in {0: null, **CAPTURE_FDS}.items():
        os.dup2(fd, number)
    os.close(null)
    for fd in CAPTURE_FDS.values():
        os.set_inheritable(fd, False)
    # Whatever happens, the parent itself must not go on to the program.
    try:
        serve(agent)
    except Refusal as refusal:
        try:
            report(agent, *refusal.args)
        finally:
            os._exit(0)
    except BaseException as error:
        try:
            os.write(2, f"{error!r}\n".encode())
        finally:
            os._exit(OWN_FAILURE)
    if __name__ not in sys.modules:  # as if there were no such module
        raise ImportError(name=__name__)


main()
