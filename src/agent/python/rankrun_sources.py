"""Finds the source of the program, and of the user's own modules, without running any."""

from __future__ import annotations

import contextlib
import functools
import importlib.machinery
import importlib.util
import os
import re
import sys

from rankrun_import_plan import Source

STANDARD_PLACES = (os.path.dirname(os.__file__) + "/", "<", "/proc/self/fd/")
planned_sources: dict[str, Source | None] = {}  # by path, so that no file is parsed again


def is_installed(path: str) -> bool:
    return "/site-packages/" in path or "/dist-packages/" in path


def is_standard(path: str) -> bool:
    return path.startswith(STANDARD_PLACES) and not is_installed(path)


def is_own(path: str) -> bool:
    return not is_standard(path) and not is_installed(path)


def read_signature(path: str) -> tuple[int, ...] | None:
    with contextlib.suppress(OSError, ValueError):
        status = os.stat(path)
        return (status.st_ino, status.st_size, status.st_mtime_ns)
    return None


def read_source(package: str, path: str) -> Source | None:
    """A file that cannot be read here will fail in the rank, with Python's own words."""
    try:
        with open(path, "rb") as file:
            return Source(package, path, file.read())
    except (OSError, SyntaxError, ValueError, RecursionError):
        return None


@functools.lru_cache(None)
def find_spec(module: str) -> importlib.machinery.ModuleSpec | None:
    package, _, name = module.rpartition(".")
    try:
        if not package:
            return importlib.util.find_spec(module)
        parent = find_spec(package)
        places = list(parent and parent.submodule_search_locations or [])
        # With the whole name, a directory without __init__.py would need its package loaded.
        spec = importlib.machinery.PathFinder.find_spec(name, places)
        if spec:
            spec.name = module
            spec.submodule_search_locations = spec.submodule_search_locations and list(
                spec.submodule_search_locations
            )
        return spec
    except (ImportError, ValueError):
        return None


@functools.lru_cache(None)
def find_own(module: str) -> Source | None:
    spec = find_spec(module)
    if spec and spec.origin and spec.origin.endswith(".py") and is_own(spec.origin):
        planned_sources[spec.origin] = read_source(spec.parent or "", spec.origin)
        return planned_sources[spec.origin]
    return None


def read_imported_source(path: str) -> Source | None:
    return planned_sources.get(path) or read_source("", path)


def read_proc_words(name: str) -> list[str]:
    with open(f"/proc/self/{name}", "rb") as file:
        return [os.fsdecode(word) for word in file.read().split(b"\0")[:-1]]


def find_program() -> Source | None:
    if sys.argv[0] not in ("-c", "-m"):
        path = os.path.abspath(sys.argv[0])
        path += "/__main__.py" if os.path.isdir(path) else ""
        return read_source("", path) if sys.argv[0] and os.path.isfile(path) else None
    word = re.sub(r"^-\w*?[cm]", "", read_proc_words("cmdline")[-len(sys.argv)])
    if sys.argv[0] == "-c":
        try:
            return Source("", "-c", word)
        except (SyntaxError, ValueError):
            return None
    spec = find_spec(f"{word}.__main__") or find_spec(word)
    return read_source(spec.parent or "", spec.origin) if spec and spec.origin else None
