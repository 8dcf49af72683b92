"""Finds the special cases of a reference that JAX cannot trace: its padding, and its limits."""

import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from types import FrameType

import numpy as np

from ..support.errors import BadInput
from .dtypes import Host
from .inputs.seeding import Argument, Draw, Seeding
from .numpy_reference import Reference

_USUAL_PADDING = (-100, -1)
_CLIPPING = frozenset({"clip", "clamp", "minimum", "min"})
_LIBRARIES = sys.stdlib_module_names | {"jax", "jaxlib", "numpy", "scipy", "torch", "shardcheck"}


def with_padding_of(
    reference: Reference, arguments: Sequence[Argument], tested: Sequence[int | None], seed: int
) -> list[Argument]:
    """Gives each index the negative number that the reference takes for padding, if one is.

    `tested` has, for each argument, the number that the program looks for.
    """
    found = list(arguments)
    for place, each in enumerate(arguments):
        is_drawn = each.given is None or each.is_placeholder
        if is_drawn and each.size > 1 and np.issubdtype(each.dtype, np.signedinteger):
            inputs = Seeding(arguments, 1).values(Draw(seed, replaces="placeholders"))
            size = each.domain.indices.size if each.domain.indices else None
            padding = _padding(reference, inputs, place, size, tested[place])
            found[place] = replace(each, domain=replace(each.domain, padding=padding))
    return found


def _padding(
    reference: Reference, inputs: Sequence[Host], place: int, size: int | None, tested: int | None
) -> int | None:
    if size is None and tested is None:
        return None

    def outputs(number: int) -> list[bytes] | None:
        """Returns None if the reference refuses the number."""
        changed = list(inputs)
        changed[place] = inputs[place].copy()
        changed[place].flat[::2] = np.array(number).astype(inputs[place].dtype)
        try:
            return [each.tobytes() for each in reference(changed)]
        except BadInput:
            return None

    def wraps(number: int) -> bool:
        """Whether it counts from the end, as NumPy's indices do."""
        return size is not None and size >= -number and outputs(number) == outputs(number + size)

    for number in dict.fromkeys(filter(None, (tested, *_USUAL_PADDING))):
        if (own := outputs(number)) is None or wraps(number):
            continue
        # Its neighbours must be ordinary: refused, counted from the end, or all alike.
        below = outputs(number - 1)
        if below is None or wraps(number - 1):
            return number
        if below == outputs(number - 2) and (own != below or number == tested):
            return number
    return None


def may_clip(reference: Reference, inputs: Sequence[Host]) -> bool:
    """Whether the user's code that a call runs names a function that clips."""
    names = set[str]()

    def note(frame: FrameType, event: str, _: object) -> None:
        package = str(frame.f_globals.get("__name__")).partition(".")[0]
        if event == "call" and package not in _LIBRARIES:
            names.update(frame.f_code.co_names)

    earlier = sys.getprofile()
    sys.setprofile(note)
    try:
        with suppress(BadInput):  # If it is at fault, the comparison says so.
            reference(inputs)
    finally:
        sys.setprofile(earlier)
    return not _CLIPPING.isdisjoint(names)
