"""Gives a forked process its own copy of the memory that it shares with its parent.

It would otherwise copy each page as it first writes there, which Python does even to read an
object. That is a sixth of a rerun of MaxText.
"""

import ctypes
import re
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

_MADV_POPULATE_WRITE = 23
_STEP_BYTES = 4 << 20
# See proc_pid_smaps(5).
_WRITABLE_MAPPING = re.compile(rb"^(\w+)-(\w+) rw-p .*\n(?:.*\n)*?Anonymous: +(\d+) kB", re.M)


def copy_shared_pages(*, until: Callable[[], bool]) -> None:
    """Changes no byte. It does nothing before Linux 5.14, or on another system."""
    if sys.platform != "linux":
        return
    madvise = ctypes.CDLL(None).madvise
    madvise.argtypes = ctypes.c_size_t, ctypes.c_size_t, ctypes.c_int
    for start, end in _ranges_in_use():
        for address in range(start, end, _STEP_BYTES):
            if until():
                return
            madvise(address, min(_STEP_BYTES, end - address), _MADV_POPULATE_WRITE)


def _ranges_in_use() -> Iterator[tuple[int, int]]:
    """Leaves out what is mostly only reserved, as a thread's stack is."""
    for first, last, kib in _WRITABLE_MAPPING.findall(Path("/proc/self/smaps").read_bytes()):
        start, end = int(first, 16), int(last, 16)
        if int(kib) * 1024 > (end - start) / 2:
            yield start, end
