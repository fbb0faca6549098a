"""Watches what the imports read, and which values of their own process they keep."""

from __future__ import annotations

import _imp
import builtins
import contextlib
import ctypes
import gc
import importlib.machinery
import io
import os
import random
import re
import shutil
import socket
import subprocess
import sys
import tempfile
import urllib.parse
import weakref
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any, NoReturn

from rankrun_generators import Generators
from rankrun_getenv_trace import GetenvTrace
from rankrun_known_packages import HARMLESS_IDS, RENEWALS
from rankrun_sources import is_own, is_standard, read_signature
from rankrun_wrapping import attributes_of, unwrap_module_attributes, wrapping

ENTROPY_FILES = ("/dev/random", "/dev/urandom", "/proc/sys/kernel/random/uuid")
FILE_CHANGERS = ("link", "remove", "rename", "replace", "rmdir", "symlink", "unlink")
ONLY_SHOWING = re.compile(r"\b(print|write|debug|info|warning)\(")
DIGITS_OF_TIME = 4  # the fewest, as in 09-41
# These copy a string's text without calling any of its methods.
COPIERS = {"join", "dump", "dumps"}


def list_frames(most: int = 1000) -> Iterator[FrameType]:
    frame: FrameType | None = sys._getframe(1)
    while frame and (most := most - 1) >= 0:
        yield frame
        frame = frame.f_back


def find_caller() -> FrameType | None:
    """The innermost frame outside the standard library, unless that library acts for itself."""
    for frame in list_frames():
        if not is_standard(frame.f_code.co_filename):
            return frame
        if frame.f_code.co_name == "<module>" and frame.f_code.co_filename != "<string>":
            break
    return None


def module_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__"))


def place_of(frame: FrameType) -> str:
    name = frame.f_code.co_filename
    return f"{os.path.basename(name) if is_own(name) else module_of(frame)}:{frame.f_lineno}"


def find_unknown_caller() -> FrameType | None:
    frame = find_caller()
    is_known = frame and (module_of(frame) in RENEWALS or module_of(frame).startswith(HARMLESS_IDS))
    return None if is_known else frame


def find_own_caller() -> FrameType | None:
    frame = find_caller()
    return frame if frame and is_own(frame.f_code.co_filename) else None


def find_own_module() -> FrameType | None:
    """The frame of the user's module, if the call comes from its import, by whatever way."""
    frame = next((each for each in list_frames() if each.f_code.co_name == "<module>"), None)
    return frame if frame and is_own(frame.f_code.co_filename) else None


def is_own_library(path: str) -> bool:
    """A library without a directory is one that the system's loader has found."""
    return "/" in path and is_own(path)


def read_line(frame: FrameType) -> str:
    with contextlib.suppress(OSError, IndexError), io.FileIO(frame.f_code.co_filename) as file:
        return file.readall().splitlines()[frame.f_lineno - 1].decode(errors="replace")
    return ""


def may_copy_text(frame: FrameType) -> bool:
    is_part = frame.f_code.co_name.endswith(("comp>", "<genexpr>"))
    frames = [frame, frame.f_back] if is_part and frame.f_back else [frame]
    return any(COPIERS & set(each.f_code.co_names) for each in frames)


class ListedValue(str):
    """A rank's value, as a loop over all variables gets it. Most such loops only look past it."""

    on_use: Callable[[], None]

    def __bool__(self) -> bool:
        return bool(str.__len__(self))

    def __int__(self) -> int:
        return int(str(self))

    def __float__(self) -> float:
        return float(str(self))

    def __radd__(self, other: str) -> str:
        return other + str(self)


def make_noting_method(name: str) -> Callable[..., Any]:
    def method(value: ListedValue, *arguments: object, **keywords: object) -> Any:
        # The standard library encodes all variables for a child process.
        if name != "encode" or not is_standard(sys._getframe(1).f_code.co_filename):
            value.on_use()
        return getattr(str, name)(value, *arguments, **keywords)

    return method


for _name in set(vars(str)) - {"__new__", "__getattribute__", "__doc__", "maketrans"}:
    setattr(ListedValue, _name, make_noting_method(_name))


def replace_with_text(value: ListedValue) -> None:
    """YAML and pickle would not take the subclass."""
    for holder in gc.get_referrers(value):
        if isinstance(holder, (dict, list)):
            for key in list(holder) if isinstance(holder, dict) else range(len(holder)):
                if holder[key] is value:
                    holder[key] = str(value)


class Effects:
    """Of one import statement."""

    def __init__(self) -> None:
        self.names_read: set[str] = set()
        self.names_written: set[str] = set()
        self.prefixes_sought: set[str] = set()  # by loops over all variables
        self.has_loaded_library = False  # with ctypes
        self.kept: list[str] = []  # says what ranks must not share
        self.rank_values_kept: dict[str, str] = {}  # the place, by variable
        self.temporary_paths: dict[str, str] = {}  # the place, by path
        self.pid_readers: dict[str, str] = {}  # the place, by module


class ImportTrace:
    def __init__(self, identity_names: list[str], memfd_create: int) -> None:
        self.identity_names = identity_names  # of the variables that differ between ranks
        self.getenv_trace = GetenvTrace(identity_names, memfd_create)
        self.loading_libraries: list[str] = []  # their paths, with the innermost last
        self.own_library = ""  # the path of the latest that is the user's
        self.is_watching = False
        self.effects = Effects()
        self.generators = Generators()
        self.paths_read: set[str] = set()  # by the user's modules
        self.source_signatures: dict[str, object] = {}  # of those modules, before they were read
        self.temporary_paths: list[str] = []
        self.is_tentative = False  # the import is of a module of the user's that `auto` has chosen
        self.own_directories: list[str] = []
        self.read_count = 0
        self.own_listed_values: list[tuple[weakref.ref[ListedValue], int]] = []  # with that count
        self.listed_names: dict[int, object] = {}
        self.listed_values: list[weakref.ref[ListedValue]] = []

    def on_listing(self, call: Callable[[], Iterator[object]], _: object) -> Iterator[object]:
        """Remembers the name objects, so that a lookup with one counts as part of the loop."""
        frame = find_caller()
        if frame:
            package = module_of(frame).partition(".")[0].upper()
            self.effects.prefixes_sought.add("" if is_own(frame.f_code.co_filename) else package)
        names = list(call())
        self.listed_names.update({id(name): name for name in names})
        return iter(names)

    def note_collected_values(self) -> None:
        """A value that is still referenced two reads later has been collected, not just seen."""
        self.read_count += 1
        while self.own_listed_values and self.own_listed_values[0][1] < self.read_count - 2:
            if (value := self.own_listed_values.pop(0)[0]()) is not None:
                value.on_use()

    def on_read(self, call: Callable[[], object], _: object, key: str | bytes) -> object:
        name, effects = os.fsdecode(key), self.effects
        is_listed = id(key) in self.listed_names
        if not is_listed:
            effects.names_read.add(name)
        value = call()
        self.note_collected_values()
        frame = find_unknown_caller() if name in self.identity_names else None
        if not frame or any(each.f_code.co_name == "__contains__" for each in list_frames(4)):
            return value
        own_module = find_own_module()
        place = place_of(own_module or frame)
        # Compiled code, such as pydantic's, reads a copy's values without leaving a trace.
        is_loop = any(each.f_code.co_name == "__iter__" for each in list_frames(4))
        is_handed_on = own_module and not (is_loop and is_own(frame.f_code.co_filename))
        if not is_listed or not isinstance(value, str) or is_handed_on or may_copy_text(frame):
            # The import will be given up, and might first go on to wait for other ranks.
            if own_module and self.is_tentative:
                self.stop_before(own_module, f"reads {name}")
            effects.rank_values_kept[name] = place
            return value
        listed = ListedValue(value)
        listed.on_use = lambda: self.effects.rank_values_kept.update({name: place})
        self.listed_values.append(weakref.ref(listed))
        if own_module:
            self.own_listed_values.append((weakref.ref(listed), self.read_count))
        return listed

    def on_write(self, call: Callable[[], None], _: object, key: str | bytes, *__: object) -> None:
        self.note_lookups()
        call()
        self.getenv_trace.take_lookups()  # setenv looks for the variable too
        self.effects.names_written.add(os.fsdecode(key))

    def on_entropy(self, call: Callable[[], bytes], *_: object) -> bytes:
        frame = find_unknown_caller()
        if frame:
            place = place_of(find_own_module() or frame)
            self.effects.kept.append(f"{place} makes a random id or generator")
        return call()

    def on_getpid(self, call: Callable[[], int]) -> int:
        """Packages and the standard library mostly keep the id in order to notice a fork."""
        frame = find_unknown_caller()
        if frame and not is_own(frame.f_code.co_filename):
            self.effects.pid_readers[module_of(frame)] = place_of(frame)
        elif (
            frame
            and "getpid" in frame.f_code.co_names
            and not ONLY_SHOWING.search(read_line(frame))
        ):
            self.effects.kept.append(f"{place_of(frame)} keeps the process id")
        return call()

    def stop_before(self, frame: FrameType, what: str) -> NoReturn:
        """The ranks will do this again, and must not find it done."""
        self.effects.kept.append(f"{place_of(frame)} {what}")
        raise SystemExit

    def on_change(self, call: Callable[[], object], *_: object) -> object:
        frame = find_own_module() if self.is_tentative else None
        if frame and not any(module_of(each) == "tempfile" for each in list_frames(8)):
            self.stop_before(frame, "changes a file")
        return call()

    def on_mkdir(self, call: Callable[[], object], path: str, *_: object) -> object:
        if isinstance(path, int) or os.path.lexists(path):
            return call()
        self.on_change(call)
        if find_own_module():
            self.own_directories.append(os.path.abspath(path))
        return None

    def check_appending(self, path: object) -> None:
        """Ranks may share a log, unless each would have named its own after the time."""
        name = os.fsdecode(path) if isinstance(path, (str, bytes, os.PathLike)) else ""
        has_time = sum(map(str.isdigit, os.path.basename(name))) >= DIGITS_OF_TIME
        if has_time and not os.path.lexists(name) and (frame := find_own_module()):
            self.stop_before(frame, "starts a log that may be named after the time")

    def on_descriptor(
        self, call: Callable[[], object], path: object, flags: int = 0, *_: object
    ) -> object:
        if flags & os.O_APPEND:
            self.check_appending(path)
        is_change = flags & (os.O_CREAT | os.O_TRUNC) and not flags & os.O_APPEND
        return self.on_change(call) if is_change else call()

    def on_path(
        self, call: Callable[[], object], path: object = ".", mode: object = "", *_: object
    ) -> object:
        if set(str(mode)[:2]) & set("wx") and not isinstance(path, int) and path != os.devnull:
            return self.on_change(call)
        if "a" in str(mode)[:2]:
            self.check_appending(path)
        is_read = isinstance(path, (str, bytes, os.PathLike)) and not set(str(mode)[:2]) & set(
            "wax"
        )
        frame = find_own_caller() if is_read else None
        name = os.path.abspath(os.fsdecode(path)) if frame else ""  # type: ignore[arg-type]
        if frame and name in ENTROPY_FILES:
            self.effects.kept.append(f"{place_of(frame)} makes a random id or generator")
        elif frame and not name.startswith(("/proc/", "/sys/", "/dev/")):
            self.paths_read.add(name)
        return call()

    def on_source(self, call: Callable[[], object], _: object, path: str) -> object:
        """The user may edit a module while the later imports are still running."""
        if is_own(path):
            self.source_signatures.setdefault(path, read_signature(path))
        return call()

    def on_temporary(self, call: Callable[[], Any], *_: object) -> object:
        made, frame = call(), find_unknown_caller()
        path = made[1] if isinstance(made, tuple) else made
        self.temporary_paths.append(path)
        if frame:
            self.effects.temporary_paths[path] = place_of(frame)
        return made

    def note_lookups(self) -> None:
        """Packages that copy all variables, as OpenMP's runtime does, keep none of a rank's.

        Between loads, the user's library may have been called, and may have made the copy.
        """
        lookups = self.getenv_trace.take_lookups()
        path = self.loading_libraries[-1] if self.loading_libraries else self.own_library
        if not lookups.has_listed_all or is_own_library(path):
            place = os.path.basename(path) if self.loading_libraries else ""
            self.effects.rank_values_kept.update(
                dict.fromkeys(lookups.names, place or "compiled code")
            )

    def call_compiled_code(self, call: Callable[[], object], path: str = "") -> object:
        """Notes the call's lookups separately, since a copy of all variables hides any others."""
        self.note_lookups()
        self.loading_libraries.append(path)
        if is_own_library(path):
            self.own_library = path
        try:
            return call()
        finally:
            self.note_lookups()
            self.loading_libraries.pop()

    def call_extension(self, call: Callable[[], object], name: object, path: str) -> object:
        """Gives the extension a frame, by which the handlers know the caller of os.getenv."""
        code, variables = compile("call()", path, "eval"), {"__name__": name, "call": call}
        return self.call_compiled_code(lambda: eval(code, variables), path)

    def on_other_process(self, call: Callable[[], object], *_: object) -> object:
        """Each rank might have got another answer."""
        if frame := find_own_caller():
            self.stop_before(frame, "would have started a process or a connection")
        return self.call_compiled_code(call)

    def on_url(self, call: Callable[[], object], *_: object) -> object:
        """PyTorch reads a rendezvous's URL, and then waits for ranks that are yet to be forked."""
        caller = find_caller()
        if caller and module_of(caller) == "torch.distributed.rendezvous":
            modules = (each for each in list_frames() if each.f_code.co_name == "<module>")
            self.stop_before(next(modules, caller), "joins the process group")
        return call()

    def on_library(
        self, call: Callable[[], object], _: object, path: object = None, *__: object
    ) -> object:
        self.effects.has_loaded_library |= bool(find_caller())
        return self.call_compiled_code(call, str(path) if find_own_caller() else "")

    def on_extension_load(
        self, call: Callable[[], object], spec: importlib.machinery.ModuleSpec, *_: object
    ) -> object:
        return self.call_extension(call, spec.name, str(spec.origin))

    def on_extension_run(self, call: Callable[[], object], module: object) -> object:
        attributes = attributes_of(module)
        return self.call_extension(
            call, attributes.get("__name__"), str(attributes.get("__file__"))
        )

    def on_seed(self, call: Callable[[], None], seed: object = None, *_: object) -> None:
        self.generators.has_drawn |= self.generators.is_random_drawn_from()
        call()
        self.generators.note_seeding(seed)

    def on_restore(self, call: Callable[[], None], state: object) -> None:
        call()
        self.generators.note_restoring(state)

    def on_bits(self, call: Callable[[], int], *_: object) -> int:
        is_harmless = not find_unknown_caller() and not self.generators.is_random_drawn_from()
        bits = call()
        if is_harmless and not self.generators.is_random_seeded:
            self.generators.note_seeding(None)
        return bits

    def on_own_seed(
        self, call: Callable[[], None], generator: random.Random, seed: object = None, *_: object
    ) -> None:
        call()
        frame = find_unknown_caller()
        # The generator of tempfile notices a fork by itself.
        if not any(module_of(each) == "tempfile" for each in list_frames(6)):
            self.generators.note_own_generator(generator, seed, place_of(frame) if frame else "")

    def install(self) -> contextlib.ExitStack:
        handlers: list[tuple[object, str, Callable[..., Any]]] = [
            (type(os.environ), "__iter__", self.on_listing),
            (type(os.environ), "__getitem__", self.on_read),
            (type(os.environ), "__setitem__", self.on_write),
            (os, "getpid", self.on_getpid),
            (os, "urandom", self.on_entropy),
            (random, "_urandom", self.on_entropy),
            (random, "getrandbits", self.on_bits),
            (random, "seed", self.on_seed),
            (random, "setstate", self.on_restore),
            (random.Random, "seed", self.on_own_seed),
            (builtins, "open", self.on_path),
            (io, "open", self.on_path),
            (os, "listdir", self.on_path),
            (os, "scandir", self.on_path),
            (os, "stat", self.on_path),
            (importlib.machinery.SourceFileLoader, "path_stats", self.on_source),
            (os, "mkdir", self.on_mkdir),
            (os, "open", self.on_descriptor),
            *((os, name, self.on_change) for name in FILE_CHANGERS),
            (tempfile, "mkdtemp", self.on_temporary),
            (tempfile, "_mkstemp_inner", self.on_temporary),
            (ctypes.CDLL, "__init__", self.on_library),
            (_imp, "create_dynamic", self.on_extension_load),
            (_imp, "exec_dynamic", self.on_extension_run),
            (urllib.parse, "urlparse", self.on_url),
            (os, "system", self.on_other_process),
            (socket.socket, "connect", self.on_other_process),
            (subprocess.Popen, "__init__", self.on_other_process),
        ]
        stack = contextlib.ExitStack()
        stack.callback(unwrap_module_attributes)
        stack.callback(self.getenv_trace.close)
        for owner, name, handler in handlers:
            stack.enter_context(wrapping(owner, name, handler, lambda: self.is_watching))
        return stack

    def remove_own_directories(self) -> None:
        """A module that is imported again may insist on making its directory."""
        for path in reversed(self.own_directories):
            with contextlib.suppress(OSError):
                os.rmdir(path)

    def remove_temporary_paths(self) -> None:
        """No rank uses these: each makes its own."""
        for path in self.temporary_paths:
            shutil.rmtree(path, ignore_errors=True)
            with contextlib.suppress(OSError):
                os.unlink(path)

    def note_what_is_left(self) -> None:
        effects = self.effects
        self.note_lookups()
        if any(reference() is not None for reference in self.listed_values):
            gc.collect()
        for value in (reference() for reference in self.listed_values):
            if value is not None:
                value.on_use()
                replace_with_text(value)
        self.listed_names, self.listed_values = {}, []
        for path, place in effects.temporary_paths.items():
            if os.path.exists(path):
                effects.kept.append(f"{place} makes a temporary file or directory")
        pid = re.compile(rf"(?<!\d){os.getpid()}(?!\d)")
        for module, place in effects.pid_readers.items():
            values = list(attributes_of(sys.modules.get(module)).values())
            if any(type(value) is str and pid.search(value) for value in values):
                effects.kept.append(f"{place} keeps the process id")

    @contextlib.contextmanager
    def watch(self, is_tentative: bool) -> Iterator[Effects]:
        self.effects = Effects()
        self.is_tentative, self.own_directories = is_tentative, []
        self.is_watching = True
        try:
            yield self.effects
        finally:
            self.is_watching = False
            self.note_what_is_left()
