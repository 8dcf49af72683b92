"""The values of the arrays that a function closed over, which JAX 0.12 leaves out of the IR."""

import hashlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from .jax_internals import closed_over

_MOST_BYTES_SPELLED_OUT = 1 << 20


def contents(lowered: Any) -> Iterator[bytes]:
    return (_elements(each).tobytes() for each in closed_over(lowered))


def table_names(lowered: Any) -> Iterator[str]:
    """Yields what a formula calls each. A vector of integers is named as it is in the IR."""
    for array in closed_over(lowered):
        from ..ir import formulas  # Most programs have none, and XLA waits for this import.

        elements = _elements(array)
        if elements.nbytes > _MOST_BYTES_SPELLED_OUT:
            yield formulas.table(hashlib.sha256(elements.ravel().view(np.uint8).data).digest())
        elif elements.ndim == 1 and elements.dtype.kind in "biu":
            yield formulas.table(tuple(elements.tolist()))
        else:
            yield formulas.table(elements.tobytes())


def _elements(array: Any) -> Any:
    import jax

    is_key = jax.numpy.issubdtype(array.dtype, jax.dtypes.prng_key)
    return np.asarray(jax.random.key_data(array) if is_key else array)
