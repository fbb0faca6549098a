"""Imports modules while Python starts, and then forks a rank for each request of the agent.

A rank returns from `run`, and Python goes on to run the program as it always does. So its
__main__, stack, exit status and command line need no imitating. fork_server.h has the protocol.
"""

from __future__ import annotations

import array
import atexit
import contextlib
import ctypes
import gc
import io
import itertools
import os
import select
import signal
import socket
import sys
from collections.abc import Iterable

from rankrun_hazards import is_appended_to, list_open_files
from rankrun_import_check import RankStart, check_at_first_import
from rankrun_import_trace import ImportTrace
from rankrun_imports import Imports, Limits, Refusal
from rankrun_known_packages import renew_all

FIRST_RANKS_FDS = {1: 4, 2: 5}
PR_SET_PDEATHSIG, PR_SET_PTRACER, MPOL_PREFERRED, MOST_NODES = 1, 0x59616D61, 1, 1024
OWN_FAILURE, MOST_AT_ONCE = 125, 64
OUTERMOST_CODE = ("<module>", "_run_module_as_main")


def split(data: bytes) -> list[str]:
    return [os.fsdecode(word) for word in data.split(b"\0")[:-1]]


def read_to_end(fd: int) -> bytes:
    return b"".join(iter(lambda: os.read(fd, 1 << 16), b""))


def report(agent: socket.socket, *words: str) -> None:
    text = "".join(word[:1000].replace("\0", "") + "\0" for word in words)
    agent.sendall(text.encode(errors="backslashreplace"))
    agent.shutdown(socket.SHUT_WR)


def add_programs_directory() -> None:
    """Python would put it on the path only after this hook."""
    real = os.path.realpath(sys.argv[0])
    directory = real if os.path.isdir(real) else os.path.dirname(real)
    sys.path.insert(0, {"-m": os.getcwd(), "-c": "", "-": "", "": ""}.get(sys.argv[0], directory))


def undo_next_addition() -> None:
    """Python is about to add that directory again, in front of what the imports have added."""
    length = len(sys.path)

    def on_call(*_: object) -> None:
        if len(sys.path) > length:
            del sys.path[0]
            sys.setprofile(None)

    sys.setprofile(on_call)


def fork_orphans(count: int) -> int | list[int]:
    """Returns its index in each child, and here the ids of those that a subreaper has adopted."""
    reader, writer = os.pipe()
    go_between = os.fork()
    if go_between == 0:
        with contextlib.suppress(OSError):
            for index in range(count):
                if (pid := os.fork()) == 0:
                    os.setsid()
                    os.close(reader)
                    os.close(writer)
                    return index
                os.write(writer, b"%d " % pid)
        os._exit(0)
    os.close(writer)
    with contextlib.suppress(ChildProcessError):
        os.waitpid(go_between, 0)
    pids = read_to_end(reader)  # ends once each child has its own session
    os.close(reader)
    return [int(pid) for pid in pids.split()]


def check_adoption(agent_pid: int) -> None:
    reader, writer = os.pipe()
    pids = fork_orphans(1)
    if isinstance(pids, int):
        os.close(writer)
        os._exit(len(os.read(reader, 1)))
    with open(f"/proc/{pids[0]}/stat", "rb") as file:
        adopter = int(file.read().rpartition(b")")[2].split()[1])
    os.close(reader)
    os.close(writer)
    if adopter != agent_pid:
        raise Refusal("plain", "a container or wrapper would keep the ranks from rankrun's agent")


def receive_fds(agent: socket.socket) -> list[int]:
    fds = array.array("i")
    for _, _, data in agent.recvmsg(1, socket.CMSG_LEN(4 * fds.itemsize))[1]:
        fds.frombytes(data)
    return list(fds)


def receive_requests(agent: socket.socket) -> list[list[int]]:
    """A fork of a large process is slow, so the ranks that are asked for at once share a step."""
    requests = [receive_fds(agent)]
    while (
        requests[-1] and len(requests) < MOST_AT_ONCE and select.select([agent], [], [], 0.001)[0]
    ):
        requests.append(receive_fds(agent))
    return requests


def await_fork_request(agent: socket.socket, imports: Imports) -> list[int]:
    """Returns only in a rank, with its three streams and a socket to the agent."""
    while all(requests := receive_requests(agent)) and not imports.is_outdated():
        forked = fork_orphans(len(requests))
        own = requests.pop(forked) if isinstance(forked, int) else []
        for pid, fds in zip([] if isinstance(forked, int) else forked, requests):  # noqa: B905
            with contextlib.suppress(OSError):
                os.write(fds[3], b"%d" % pid)
        for fd in itertools.chain(*requests):
            os.close(fd)
        if own:
            return own
    os._exit(0)


def let_go_of_streams(files_before: dict[int, str]) -> dict[int, int]:
    """Returns the stream that each descriptor stood for: an import may have copied or moved one."""
    sys.stdout.flush()
    sys.stderr.flush()
    numbers = {files_before[number]: number for number in FIRST_RANKS_FDS}
    aliases = {fd: numbers[path] for fd, path in list_open_files().items() if path in numbers}
    null = os.open(os.devnull, os.O_WRONLY)
    take_streams(aliases, [null] * 3)
    return {**aliases, 0: 0}


def take_streams(aliases: dict[int, int], streams: list[int]) -> None:
    for fd, number in aliases.items():
        os.dup2(streams[number], fd, os.get_inheritable(fd))
    for fd in set(streams):
        os.close(fd)


def take_place(cpus: str, node: str, agent_pid: int, set_mempolicy: int) -> None:
    libc, word = ctypes.CDLL(None), ctypes.c_ulong
    libc.prctl(PR_SET_PDEATHSIG, word(signal.SIGKILL))
    libc.prctl(PR_SET_PTRACER, word(agent_pid))
    if cpus:
        with contextlib.suppress(OSError):
            os.sched_setaffinity(0, map(int, cpus.split()))
    if node:
        nodes = (1 << int(node)).to_bytes(MOST_NODES // 8, "little")
        libc.syscall(word(set_mempolicy), word(MPOL_PREFERRED), nodes, word(MOST_NODES))


def take_identity(arguments: list[str], variables: list[str], names_written: set[str]) -> None:
    for argv in (sys.argv, getattr(sys, "orig_argv", [])):
        argv[len(argv) - len(arguments) :] = arguments
    for entry in variables:
        name, _, value = entry.partition("=")
        if name in os.environ and name not in names_written:
            os.environ[name] = value


def flush_files() -> None:
    """A compressed file is whole only once it is closed."""
    # Frozen objects are not listed, and the only files among them are those for appending.
    if any(map(is_appended_to, list_open_files())):
        gc.unfreeze()
    files = [each for each in gc.get_objects() if issubclass(type(each), io.IOBase)]
    texts = [each for each in files if isinstance(each, io.TextIOBase)]
    packers = [each for each in files if type(each).__module__ != "_io" and each not in texts]
    for file in [*texts, *packers, *files, sys.stdout, sys.stderr]:
        with contextlib.suppress(Exception):
            (file.close if file in packers else file.flush)()
    ctypes.CDLL(None).fflush(None)


def exit_at_once_after_failure() -> None:
    """Python takes a second to dismantle PyTorch, while the peers and the restart wait."""
    traceback = getattr(sys, "last_traceback", None)
    outermost = traceback and traceback.tb_frame
    # pytest too sets last_traceback, and goes on.
    is_uncaught = outermost and not outermost.f_back and outermost.f_code.co_name in OUTERMOST_CODE
    has_failed = is_uncaught and isinstance(getattr(sys, "last_value", None), Exception)
    if has_failed and os.environ.get("TORCHELASTIC_MAX_RESTARTS", "0") != "0":
        flush_files()
        os._exit(1)
    gc.unfreeze()  # or a module's files would never be flushed


def serve(agent: socket.socket, has_directory: bool) -> Iterable[int]:
    """Returns only in a rank, with the signals that it is to block."""
    words = split(agent.recv(1 << 16))
    agent_pid, set_mempolicy, memfd_create, identity, modules, *found_out = words
    argument_count = len(sys.argv) - 1
    check_adoption(int(agent_pid))
    files, directory = list_open_files(), os.getcwd()
    limits = Limits(int(found_out[0]), int(found_out[1]), found_out[2]) if found_out else Limits()
    atexit.register(exit_at_once_after_failure)  # the first to be registered runs last
    imports = Imports(modules.split(), limits, ImportTrace(identity.split(), int(memfd_create)))
    imports.run(add_programs_directory if has_directory else lambda: None)
    effects = [outcome.effects for outcome in imports.outcomes]
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    reseeding = imports.trace.generators.plan_reseeding()
    aliases = let_go_of_streams(files)
    names_kept = {name for each in effects for name in each.rank_values_kept}
    free_arguments = 0 if imports.reads_arguments else argument_count
    report(agent, "ready", str(free_arguments), imports.reason or "", *names_kept)

    *streams, rank_socket = await_fork_request(agent, imports)
    agent.close()
    request = split(read_to_end(rank_socket))
    os.close(rank_socket)
    if not request:
        os._exit(0)
    cpus, node, count, *rest = request
    take_streams(aliases, streams)
    take_place(cpus, node, int(agent_pid), int(set_mempolicy))
    arguments, variables = rest[: int(count)], rest[int(count) :]
    take_identity(arguments, variables, {name for each in effects for name in each.names_written})
    for step in reseeding:
        step()
    start = RankStart(arguments, variables, directory)
    try:
        renew_all()
    except Exception as error:
        why = f"--preload cannot give the rank its own values in a package: {error!r}"
        os.write(2, f"rankrun: this rank starts plainly, as {why}\n".encode())
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        start.start_plainly()
    check_at_first_import(imports.outcomes, start)
    return mask


def run() -> None:
    agent = socket.socket(fileno=os.dup(0))
    for number, fd in {0: os.open(os.devnull, os.O_RDONLY), **FIRST_RANKS_FDS}.items():
        os.dup2(fd, number)
        os.close(fd)
    has_directory = not getattr(sys.flags, "safe_path", False)
    # Whatever happens, the parent itself must not go on to the program.
    try:
        mask = serve(agent, has_directory)
    except Refusal as refusal:
        try:
            report(agent, *refusal.args)
        finally:
            os._exit(0)
    except BaseException as error:
        try:
            os.write(2, f"rankrun: --preload: {error!r}\n".encode())
        finally:
            os._exit(OWN_FAILURE)
    signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    if has_directory:
        undo_next_addition()
