"""Puts a handler in front of a function for a while, and leaves no trace of it afterwards."""

from __future__ import annotations

import contextlib
import functools
import os
import sys
from collections.abc import Callable, Iterator
from typing import Any

# Handlers take these arguments by position, however the caller has given them.
KEYWORDS = ("a", "state", "file", "path", "flags", "mode")


class Wrapper:
    """`handler` gets a function that makes the call, and then the call's arguments."""

    def __init__(
        self, original: Any, handler: Callable[..., Any], is_active: Callable[[], bool]
    ) -> None:
        functools.update_wrapper(self, original)
        self.original = original
        self.handler = handler
        self.is_active = is_active

    def __call__(self, *arguments: object, **keywords: object) -> Any:
        call = functools.partial(self.original, *arguments, **keywords)
        named = [keywords[name] for name in KEYWORDS if name in keywords]
        return self.handler(call, *arguments, *named) if self.is_active() else call()

    def __get__(self, instance: object, _: object = None) -> Any:
        """In a class, a built-in function does not become a method, and so neither may this."""
        is_method = instance is not None and hasattr(type(self.original), "__get__")
        return functools.partial(self, instance) if is_method else self


@contextlib.contextmanager
def wrapping(
    owner: object, name: str, handler: Callable[..., Any], is_active: Callable[[], bool]
) -> Iterator[None]:
    original = getattr(owner, name)
    wrapper = Wrapper(original, handler, is_active)
    for abilities in (os.supports_fd, os.supports_dir_fd, os.supports_follow_symlinks):
        if original in abilities:
            abilities.add(wrapper)
    setattr(owner, name, wrapper)
    try:
        yield
    finally:
        if getattr(owner, name) is wrapper:
            setattr(owner, name, original)


def attributes_of(module: object) -> dict[str, Any]:
    """A lazy module would import more for any attribute that it is asked for."""
    with contextlib.suppress(AttributeError):
        attributes = object.__getattribute__(module, "__dict__")
        return attributes if isinstance(attributes, dict) else {}
    return {}


def unwrap_module_attributes() -> None:
    """A module has a wrapper of its own after "from os import stat"."""
    for attributes in map(attributes_of, list(sys.modules.values())):
        for name in [name for name, value in attributes.items() if type(value) is Wrapper]:
            attributes[name] = attributes[name].original
