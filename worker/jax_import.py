"""Imports JAX without its search for a ROCm plugin, which a worker never uses.

The search parses the metadata of every installed package, at about half a millisecond each.
"""

import sys
from collections.abc import Iterable
from importlib import import_module, metadata
from typing import Any

_SEARCHER = "jax._src.numpy.array_constructors"


def import_jax() -> None:
    installed = metadata.distributions

    def distributions(**filters: Any) -> Iterable[metadata.Distribution]:
        caller = sys._getframe(1).f_globals.get("__name__")  # pyright: ignore[reportPrivateUsage]
        return () if caller == _SEARCHER else installed(**filters)

    metadata.distributions = distributions
    try:
        import_module("jax")
    finally:
        metadata.distributions = installed
