"""Connects pdb to the agent, so that a breakpoint works on a rank that has no terminal."""

from __future__ import annotations

import _socket
import cmd
import contextlib
import io
import sys
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from collections.abc import Callable
    from types import FrameType

    from rankrun_hook import Hook

hook: Hook = globals()["hook"]  # Hook.load has put it there
reporter = hook.load("rankrun_reporter")

CTRL_D = b"\x04\n"


class Console(io.TextIOBase):
    """It has its own connection, which may block and which the hook's thread does not read."""

    def __init__(self) -> None:
        self.socket = _socket.socket(_socket.AF_UNIX)
        self.socket.setblocking(True)
        self.socket.connect(b"\0" + hook.socket_name)

    def send(self, **fields: object) -> None:
        """The agent closes the connection when the job is to stop."""
        with contextlib.suppress(OSError):
            self.socket.sendall(f"{reporter.encode(fields)}\n".encode(), _socket.MSG_NOSIGNAL)

    def write(self, text: str) -> int:
        piece = reporter.LONGEST_MESSAGE
        for start in range(0, len(text), piece):
            self.send(printed=text[start : start + piece])
        return len(text)

    def readline(self, _: int = -1) -> str:  # type: ignore[override]
        line = b""
        while not line.endswith(b"\n"):  # a long line comes in pieces, each after a request
            self.send(prompting=True)
            piece = self.socket.recv(1 << 20)
            if not piece:
                break
            line += piece
        return "" if line == CTRL_D else line.decode(errors="replace")


console: Console | None = None


def connect(debugger: Any, frame: FrameType | None) -> Callable[[], None] | None:
    """Returns a function that disconnects. ipdb and its like keep their own consoles."""
    global console
    if not debugger.use_rawinput or type(debugger).cmdloop is not cmd.Cmd.cmdloop:
        return None
    own = console = console or Console()
    with contextlib.suppress(Exception):
        sys.stdout.flush()
    frames = reporter.describe_stack(frame)
    users = [each for each in frames if "/torch/distributed/" not in each]
    own.send(stopped="".join(users[:1]))
    former = debugger.stdin, debugger.stdout, debugger.use_rawinput, sys.stdin
    sys.stdin = own  # for interact, and for the questions that pdb asks with input()
    debugger.stdin, debugger.stdout, debugger.use_rawinput = own, own, False
    # Many programs replace print on every rank but 0 with a function that prints nothing.
    debugger.message = lambda text, end="\n": own.write(f"{text}{end}")
    debugger.error = lambda text: own.write(f"*** {text}\n")

    def disconnect() -> None:
        debugger.stdin, debugger.stdout, debugger.use_rawinput, sys.stdin = former
        vars(debugger).pop("message", None)
        vars(debugger).pop("error", None)
        own.send(resumed=True)

    return disconnect
