"""Checks in a rank that a module which was imported ahead of time still fits when it is asked for.

The program's source does not show what a package's function sets, or where a new path leads.
"""

from __future__ import annotations

import contextlib
import importlib.machinery
import os
import sys
import time
from typing import Any

from rankrun_hazards import list_open_files
from rankrun_imports import Outcome
from rankrun_known_packages import THREAD_VARIABLES
from rankrun_sources import read_proc_words

# Later, the program has done work that starting anew would lose.
LATEST_NEW_START = 60


class RankStart:
    def __init__(self, arguments: list[str], variables: list[str], directory: str) -> None:
        self.arguments = arguments
        self.variables = variables
        self.directory = directory
        self.environment = dict(os.environ)
        self.path = set(sys.path)
        self.time = time.monotonic()
        self.pid = os.getpid()  # a data loader's worker must not run the program again

    def find_misfit(self, outcome: Outcome) -> str | None:
        for name in {name for name, _ in self.environment.items() ^ os.environ.items()}:
            is_for_threads = outcome.has_compiled_code and name.startswith(THREAD_VARIABLES)
            if is_for_threads or outcome.reads(name):
                return f"{name} has changed"
        package = outcome.step.module.partition(".")[0]
        has_new_path = bool(set(sys.path) - self.path)
        spec = importlib.machinery.PathFinder.find_spec(package) if has_new_path else None
        if spec and spec.origin and spec.origin != getattr(sys.modules[package], "__file__", None):
            return f"sys.path has come to lead to {spec.origin}"
        return None

    def may_start_anew(self) -> bool:
        """The hook has one socket. With a second, peers may have counted this process in."""
        sockets = sum(path.startswith("socket:") for path in list_open_files().values())
        is_young = time.monotonic() - self.time < LATEST_NEW_START
        return sockets <= 1 and is_young and os.getpid() == self.pid

    def start_plainly(self) -> None:
        words = read_proc_words("cmdline")
        words[len(words) - len(self.arguments) :] = self.arguments
        env = dict(
            entry.partition("=")[::2] for entry in read_proc_words("environ") + self.variables
        )
        _, _, env["PYTHONPATH"] = env["PYTHONPATH"].partition(":")  # without the hook's archive
        if not env["PYTHONPATH"]:
            del env["PYTHONPATH"]
        os.chdir(self.directory)
        os.execve(sys.executable, words, env)

    def check(self, outcome: Outcome) -> None:
        misfit = self.find_misfit(outcome)
        if not misfit:
            return
        may_start_anew = self.may_start_anew()
        remedy = (
            "this rank starts anew, plainly" if may_start_anew else "drop --preload if that matters"
        )
        module = outcome.step.module
        os.write(2, f"rankrun: {misfit} since --preload imported {module}; {remedy}\n".encode())
        if may_start_anew:
            self.start_plainly()


def call_at_first_import(spec: Any, start: RankStart, outcome: Outcome) -> None:
    """Each import of a loaded module asks its spec whether the module is still initialising."""

    class WatchedSpec(importlib.machinery.ModuleSpec):
        @property
        def _initializing(self) -> bool:
            spec.__class__ = importlib.machinery.ModuleSpec
            with contextlib.suppress(Exception):
                start.check(outcome)
            return False

    spec.__class__ = WatchedSpec


def check_at_first_import(outcomes: list[Outcome], start: RankStart) -> None:
    early = [outcome for outcome in outcomes if outcome.step.changes]
    for outcome in early:
        spec = getattr(sys.modules.get(outcome.step.module), "__spec__", None)
        if type(spec) is importlib.machinery.ModuleSpec:
            call_at_first_import(spec, start, outcome)
