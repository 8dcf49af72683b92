# pyright: reportUnknownMemberType=false
"""The element types of the IR, as NumPy knows them."""

from functools import cache
from typing import Any, cast

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import NDArray

Host = NDArray[Any]
"""An array in this process's own memory."""

DOUBLE, SINGLE, HALF, BFLOAT16 = 2.0**-52, 2.0**-23, 2.0**-10, 2.0**-7
"""Epsilons: the gap between 1 and the next number."""

_NAMES = {"pred": "bool_", "bf16": "bfloat16"}
_KINDS = {"s": "int", "u": "uint", "f": "float", "c": "complex"}


@cache
def numpy_dtype(name: str) -> Any:
    """Returns the dtype that XLA spells `name`; None for tokens, tuples and the like."""
    spelled = _NAMES.get(name) or _KINDS.get(name[0], "") + name[1:].replace("e", "_e", 1)
    scalar = getattr(jnp, spelled, None)
    return np.dtype(scalar) if hasattr(scalar, "dtype") else None


def is_float(dtype: Any) -> bool:
    """Whether a dtype is floating-point or complex."""
    return dtype is not None and jnp.issubdtype(dtype, jnp.inexact)


@cache
def epsilon(dtype: Any) -> float:
    """Returns the gap between 1 and the next number; 0 for a type that does not round."""
    return float(cast(Any, jnp.finfo(dtype)).eps) if is_float(dtype) else 0.0


@cache
def least_step(dtype: Any) -> float:
    """Returns the gap between the numbers nearest to zero."""
    return float(cast(Any, jnp.finfo(dtype)).smallest_subnormal)


def is_packed_in_bytes(dtype: Any) -> bool:
    """Whether a dtype has fewer than 8 bits."""
    return jax.dtypes.itemsize_bits(dtype) < 8


def in_double(array: Host) -> Host:
    return np.asarray(array, np.complex128 if np.iscomplexobj(array) else np.float64)
