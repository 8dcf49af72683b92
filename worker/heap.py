"""A worker's heap, set up for a compiler, which allocates and frees small blocks all the time.

It makes a first report on the benchmark's decoder about 9% quicker.
"""

import os
import sys
from collections.abc import Callable

_MIB = 1 << 20
# glibc keeps freed blocks at hand, in one heap of huge pages that all threads share.
_MALLOC = {
    "arena_max": 1,
    "tcache_count": 60000,
    "top_pad": 16 * _MIB,
    "mmap_threshold": 32 * _MIB,
    "trim_threshold": 256 * _MIB,
    "hugetlb": 1,
}
GLIBC_TUNABLES = ":".join(f"glibc.malloc.{name}={value}" for name, value in _MALLOC.items())
# Each is below `mmap_threshold`, and all are below `trim_threshold`, so they stay in the heap.
_BLOCKS, _BLOCK_BYTES = 6, 24 * _MIB


def grow(*, until: Callable[[], bool] = lambda: False) -> None:
    """Writes to new pages, and leaves them in the heap as free memory."""
    if sys.platform != "linux" or os.environ.get("GLIBC_TUNABLES") != GLIBC_TUNABLES:
        return
    import ctypes  # The command loads this file too, and has no use for it.

    libc = ctypes.CDLL(None)
    libc.malloc.restype, libc.free.argtypes = ctypes.c_void_p, [ctypes.c_void_p]
    for block in filter(None, [libc.malloc(_BLOCK_BYTES) for _ in range(_BLOCKS)]):
        if not until():
            ctypes.memset(block, 0, _BLOCK_BYTES)
        libc.free(block)
