"""A worker's heap, set up for a compiler, which allocates and frees small blocks all the time."""

import threading
from collections.abc import Generator
from contextlib import contextmanager, suppress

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

_BLOCK_BYTES = 30 * _MIB
_MOST_BLOCKS = 3
_SECONDS_A_BLOCK = 0.06


@contextmanager
def growing_ahead() -> Generator[None]:
    """Has another core take pages from the kernel, which XLA would otherwise wait for.

    The longer the block runs, the more it takes: a long trace makes a large module.
    """
    import numpy as np

    has_ended = threading.Event()

    def grow() -> None:
        with suppress(MemoryError):
            for count in range(1, _MOST_BLOCKS + 1):
                if not has_ended.wait(_SECONDS_A_BLOCK):
                    # Filled without the interpreter's lock, and freed into the heap at once.
                    [np.ones(_BLOCK_BYTES, np.uint8) for _ in range(count)]

    threading.Thread(target=grow, daemon=True).start()
    try:
        yield
    finally:
        has_ended.set()
