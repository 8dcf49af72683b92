"""Finds the unreduced arrays that JAX lowered with a leading dimension, as 0.12.2 does."""

from collections.abc import Iterator, Sequence
from typing import Any, cast

from ..ir.mlir.attributes import tensor_type
from ..ir.mlir_symbols import Symbols, signature
from .jax_internals import closed_over


def stacked_partial_sums(lowered: Any, symbols: Symbols) -> Iterator[str]:
    """Yields the names of those arguments and results."""
    known = lowered._lowering.compile_args
    constants = len(closed_over(lowered))
    kept = [place - constants for place in sorted(known["kept_var_idx"]) if place >= constants]
    sides = (
        _unreduced_ranks(getattr(lowered, "_in_types", None), kept),
        _unreduced_ranks(
            getattr(lowered, "_out_types", None), range(len(known["global_out_avals"]))
        ),
    )
    for side, ranks in enumerate(sides):
        entries = signature(symbols.main)[side] if ranks else []
        for index, rank in ranks.items():
            if len(tensor_type(entries[index].type).shape) > rank:
                yield entries[index].name


def _unreduced_ranks(traced: Any, places: Sequence[int]) -> dict[int, int]:
    """The rank of each unreduced array, by its index from the end: tokens and constants lead."""
    # It is a tree and its leaves, except on releases that stack no partial sums.
    types = cast(Sequence[Any], traced[1]) if isinstance(traced, tuple) else ()
    listed = [types[place] for place in places if place < len(types)]
    return {
        index - len(listed): each.ndim
        for index, each in enumerate(listed)
        if hasattr(each, "sharding") and each.sharding.spec.unreduced
    }
