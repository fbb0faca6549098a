"""Sees which variables compiled code looks up, although Python cannot wrap getenv.

Each watched entry of `environ` is moved to where the name ends a page, and "=VALUE" starts the next
page. getenv reads that second page only once the whole name has matched. The page is mapped from a
file, so the page table shows whether the page has been read.

A lookup of a longer name, such as RANK_SIZE, passes for one of RANK. That error only costs time.
"""

from __future__ import annotations

import contextlib
import ctypes
import io
import mmap
import os
from ctypes import c_long
from typing import NamedTuple

PAGE, MAP_FIXED, READ_WRITE = mmap.PAGESIZE, 0x10, mmap.PROT_READ | mmap.PROT_WRITE
PAGEMAP_ENTRY_SIZE, PAGE_IS_PRESENT = 8, 1 << 63
# No code knows this variable, so only code that goes through all variables reads its value.
UNKNOWN_VARIABLE = "_RANKRUN_UNKNOWN"

libc = ctypes.CDLL(None, use_errno=True)
libc.mmap.restype = c_long


class Lookups(NamedTuple):
    names: list[str]
    has_listed_all: bool  # `names` then has every variable


def map_privately(address: int, size: int, flags: int, fd: int = -1, offset: int = 0) -> int:
    """Python's mmap would unmap the pages at exit, while a library may still point to them."""
    flags |= mmap.MAP_PRIVATE
    start: int = libc.mmap(c_long(address), c_long(size), READ_WRITE, flags, fd, c_long(offset))
    if start == -1:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return start


class GetenvTrace:
    def __init__(self, names: list[str], memfd_create: int) -> None:
        """`memfd_create` is the number of that system call, which an old glibc does not wrap."""
        present = [name for name in names if name in os.environ]
        values = {name: os.fsencode(f"={os.environ[name]}\0") for name in present}
        values[UNKNOWN_VARIABLE] = b"=\0"
        self.value_size = (max(map(len, values.values())) // PAGE + 1) * PAGE
        self.size = len(values) * (PAGE + self.value_size)
        self.start = map_privately(0, self.size, mmap.MAP_ANONYMOUS)
        self.offsets: dict[str, int] = {}  # of the values, by name
        with io.FileIO(libc.syscall(c_long(memfd_create), b"variables", c_long(0)), "w") as file:
            file.truncate(self.size)
            for index, (name, value) in enumerate(values.items()):
                self.offsets[name] = offset = PAGE + index * (PAGE + self.value_size)
                os.pwrite(file.fileno(), value, offset)
                address = self.start + offset
                map_privately(address, self.value_size, MAP_FIXED, file.fileno(), offset)
                ctypes.memmove(address - len(name), name.encode(), len(name))
                libc.putenv(c_long(address - len(name)))
        self.mark_all_unread()

    def mark_all_unread(self) -> None:
        for offset in self.offsets.values():
            libc.madvise(c_long(self.start + offset), c_long(self.value_size), mmap.MADV_DONTNEED)

    def list_read(self) -> list[str]:
        """Where a sandbox hides the page table, any variable may have been read."""
        with contextlib.suppress(OSError), io.FileIO("/proc/self/pagemap") as file:
            size, start = (each // PAGE * PAGEMAP_ENTRY_SIZE for each in (self.size, self.start))
            entries = memoryview(os.pread(file.fileno(), size, start)).cast("Q")
            offsets = self.offsets.items()
            return [name for name, offset in offsets if entries[offset // PAGE] & PAGE_IS_PRESENT]
        return list(self.offsets)

    def take_lookups(self) -> Lookups:
        """Those since the last call."""
        names = self.list_read()
        if names:
            self.mark_all_unread()
        has_listed_all = UNKNOWN_VARIABLE in names
        return Lookups([name for name in names if name != UNKNOWN_VARIABLE], has_listed_all)

    def close(self) -> None:
        os.unsetenv(UNKNOWN_VARIABLE)
