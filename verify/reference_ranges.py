"""Asks a reference that JAX cannot trace which indices it takes.

The program's own uses are then all that tell an index's range, and they may be what is wrong.
"""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..support.errors import BadInput
from .inputs.seeding import Argument, Draw, Seeding
from .numpy_reference import Reference


def within_reach_of(
    reference: Reference, arguments: Sequence[Argument], seed: int
) -> list[Argument]:
    """Ends the range of each index before the first value on which the reference raises."""
    ranges = {
        place: each.domain.indices
        for place, each in enumerate(arguments)
        if each.domain.indices and each.size and (each.given is None or each.is_placeholder)
    }
    narrowed = list(arguments)
    if not ranges:
        return narrowed
    drawn = Seeding(arguments, 1).values(Draw(seed))
    lowest = [np.zeros_like(each) if place in ranges else each for place, each in enumerate(drawn)]

    def refuses(place: int, index: int) -> bool:
        inputs = list(lowest)
        inputs[place] = np.full(lowest[place].shape, index).astype(lowest[place].dtype)
        try:
            reference(inputs)
        except BadInput:
            return True
        return False

    for place, indices in ranges.items():
        if refuses(place, indices.size - 1) and not refuses(place, 0):
            size = bisect_left(range(indices.size), True, key=lambda at: refuses(place, at))
            domain = replace(arguments[place].domain, indices=replace(indices, size=size))
            narrowed[place] = replace(arguments[place], domain=domain)
    return narrowed
