"""Connects pdb to the agent, so that a breakpoint works on a rank that has no terminal."""

from __future__ import annotations

import _socket
import cmd
import contextlib
import io
import os
import select
import stat
import sys
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from collections.abc import Callable
    from types import FrameType

    from rankrun_hook import Hook

hook: Hook = globals()["hook"]  # Hook.load has put it there
reporter = hook.load("rankrun_reporter")


class Console(io.TextIOBase):
    """It has its own connection, which may block and which the hook's thread does not read."""

    def __init__(self) -> None:
        self.socket = _socket.socket(_socket.AF_UNIX)
        self.socket.setblocking(True)
        self.socket.connect(b"\0" + hook.socket_name)
        # Rank 0 may have been given commands on its standard input before it stopped.
        self.inputs = [self.socket.fileno()]
        with contextlib.suppress(OSError):
            self.inputs += [0] if stat.S_ISFIFO(os.fstat(0).st_mode) else []
        self.has_used_stdin = False

    def send(self, **fields: object) -> None:
        """The agent closes the connection when the job is to stop."""
        with contextlib.suppress(OSError):
            self.socket.sendall(f"{reporter.encode(fields)}\n".encode(), _socket.MSG_NOSIGNAL)

    def write(self, text: str) -> int:  # type: ignore[override]
        piece = reporter.LONGEST_MESSAGE
        for start in range(0, len(text), piece):
            self.send(printed=text[start : start + piece])
        return len(text)

    def readline(self, _: int = -1) -> str:  # type: ignore[override]
        """Reads byte by byte, as the rest of standard input is the program's."""
        self.send(prompting=True)
        line = b""
        while not line.endswith(b"\n"):
            waiting = select.poll()
            for each in self.inputs:
                waiting.register(each, select.POLLIN)
            fd = min(each for each, _ in waiting.poll())
            byte = os.read(fd, 1)
            if fd == 0 and not byte and not self.has_used_stdin:
                self.inputs.remove(0)
                continue
            self.has_used_stdin = self.has_used_stdin or fd == 0
            if not byte:
                break
            line += byte
        return line.decode(errors="replace")


console: Console | None = None


def connect(debugger: Any, frame: FrameType | None) -> Callable[[], None] | None:
    """Returns what undoes it. A debugger with a console of its own, such as ipdb, is left alone."""
    global console
    if not debugger.use_rawinput or type(debugger).cmdloop is not cmd.Cmd.cmdloop:
        return None
    own = console = console or Console()
    with contextlib.suppress(Exception):
        sys.stdout.flush()
    own.send(stopped="".join(reporter.describe_stack(frame)[:1]))
    former = debugger.stdin, debugger.stdout, debugger.use_rawinput
    debugger.stdin, debugger.stdout, debugger.use_rawinput = own, own, False
    # Many programs replace print on every rank but 0 with a function that prints nothing.
    debugger.message = lambda text, end="\n": own.write(f"{text}{end}")
    debugger.error = lambda text: own.write(f"*** {text}\n")

    def disconnect() -> None:
        debugger.stdin, debugger.stdout, debugger.use_rawinput = former
        vars(debugger).pop("message", None)
        vars(debugger).pop("error", None)
        own.send(resumed=True)

    return disconnect
