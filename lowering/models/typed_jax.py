# pyright: reportUnknownMemberType=false
"""The functions of JAX that carry no types, with the types they have here."""

from collections.abc import Callable
from typing import Any, cast

import jax
from jax import Array, lax

ArrayFunction = Callable[..., Array]

all_gather = cast(ArrayFunction, lax.all_gather)
all_to_all = cast(ArrayFunction, lax.all_to_all)
checkpoint = cast(Callable[..., Callable[..., Any]], jax.checkpoint)
pcast = cast(ArrayFunction, lax.pcast)
pmax = cast(ArrayFunction, lax.pmax)
psum = cast(ArrayFunction, lax.psum)
psum_scatter = cast(ArrayFunction, lax.psum_scatter)
ragged_all_to_all = cast(ArrayFunction, lax.ragged_all_to_all)
