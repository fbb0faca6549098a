"""The part of the hook that every Python rank runs at start-up. hook_server.h has the protocol.

Each line here is compiled at every start, so the other modules are compiled only on need.
"""

from __future__ import annotations

import _signal
import _socket
import _thread
import atexit
import faulthandler
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# These are Python programs that only start the rank's own Python.
TOOLS = ("conda", "mamba", "poetry", "pdm", "hatch", "pipenv")
PACKAGES: tuple[str, ...] = ("torch", "accelerate", "mpi4py", "jax", "tensorflow")
PACKAGES += ("lightning", "pytorch_lightning", "lightning_fabric", "transformers", "pdb")
PARTS = ("reporter", "collectives", "frameworks", "profile", "debugger")


class StackRequestHandler(int):
    """Equal to SIG_DFL, so the program finds the signal unused."""

    hook: Hook

    def __call__(self, _: int, frame: object) -> None:
        self.hook.call("rankrun_reporter", "answer", frame)


class Hook:
    def __init__(self, archive: str) -> None:
        self.fd = -1
        self.is_tool = os.path.basename(sys.argv[0]) in TOOLS
        self.archive = archive
        with open(archive, "rb") as file:
            self.socket_name, former_path, *flags = file.readline().split()
        self.expects_one_world = b"one-world" in flags
        self.expects_mpi_world = b"mpi-world" in flags
        self.modules: dict[str, Any] = {}
        loader: Any = globals()["__loader__"]
        self.sources = {f"rankrun_{name}": loader.get_data(f"rankrun_{name}.py") for name in PARTS}
        if not self.is_tool:
            self.restore_python_path(former_path)
            if archive.startswith("/proc/self/"):
                os.close(int(os.path.basename(archive)))

    def restore_python_path(self, former: bytes) -> None:
        """A wrapper's $PYTHONPATH:/lib would have begun with an empty entry, which means "."."""
        entries = os.environ["PYTHONPATH"].split(":")
        if former == b"set" or self.archive == "/proc/self/fd/3":
            entries.remove(self.archive)
        elif len(entries) > 1 and os.getcwd() not in sys.path:
            sys.path[sys.path.index(self.archive)] = os.getcwd()
        value = ":".join("" if entry == self.archive else entry for entry in entries)
        os.environ["PYTHONPATH"] = value
        if not value and former != b"empty":
            del os.environ["PYTHONPATH"]

    def compile(self, name: str) -> Any:
        if isinstance(self.sources[name], bytes):
            self.sources[name] = compile(self.sources[name], f"{self.archive}/{name}.py", "exec")
        return self.sources[name]

    def load(self, name: str) -> Any:
        if name not in self.modules:
            module: Any = type(sys)(name)
            module.hook = self
            exec(self.compile(name), vars(module))
            self.modules[name] = module
        return self.modules[name]

    def call(self, module: str, function: str, *arguments: object) -> Any:
        """Every entry into the hook passes through here, so no fault reaches the program."""
        try:
            return getattr(self.load(module), function)(*arguments) if self.fd >= 0 else None
        except Exception:
            return None

    def find_spec(self, name: str, path: object = None, target: object = None) -> Any:
        if name.partition(".")[0] in PACKAGES:
            return self.call("rankrun_frameworks", "find_spec", name, path, target)
        return None

    def on_uncaught(self, kind: Any, error: Any, traceback: Any) -> None:
        self.call("rankrun_reporter", "report_uncaught")
        self.former_excepthook(kind, error, traceback)

    def on_exit(self) -> None:
        if self.modules or hasattr(sys, "last_value"):
            self.call("rankrun_reporter", "finish")

    def disconnect(self) -> None:
        """In a forked child, such as a data loader's worker, which is no rank."""
        if self.is_connected():
            faulthandler.unregister(_signal.SIGURG)
            os.close(self.fd)
        self.fd = -1

    def is_connected(self) -> bool:
        """The program may have closed the descriptor, and opened a file of its own there."""
        try:
            return os.path.samestat(os.fstat(self.fd), self.identity)
        except OSError:
            return False

    def connect(self) -> None:
        socket = _socket.socket(_socket.AF_UNIX)
        try:
            socket.setblocking(False)
            socket.connect(b"\0" + self.socket_name)
            self.identity = os.fstat(socket.fileno())
            self.fd = socket.detach()
        finally:
            socket.close()

    def start(self) -> None:
        if self.is_tool or self.socket_name == b"-":
            return
        try:
            self.connect()
            os.register_at_fork(after_in_child=self.disconnect)
            faulthandler.register(_signal.SIGURG, self.fd)
        except Exception:
            return
        if _signal.getsignal(_signal.SIGWINCH) == _signal.SIG_DFL:
            StackRequestHandler.hook = self
            _signal.signal(_signal.SIGWINCH, StackRequestHandler())
            _signal.siginterrupt(_signal.SIGWINCH, False)
        self.main_thread = _thread.get_ident()
        self.former_excepthook = sys.excepthook
        sys.excepthook = self.on_uncaught
        if self.former_excepthook is sys.__excepthook__:  # libraries compare the two
            vars(sys)["__excepthook__"] = sys.excepthook
        atexit.register(self.on_exit)
        sys.meta_path.insert(0, self)
        if any(name in sys.modules for name in PACKAGES):  # as with --preload
            self.call("rankrun_frameworks", "attach_to_imported")
