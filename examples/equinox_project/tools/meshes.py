"""The mesh, and abstract arrays on it."""

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec


def on(*spec):
    mesh = Mesh(np.array(jax.devices()).reshape(2, -1), ("data", "model"))
    return NamedSharding(mesh, PartitionSpec(*spec))


def abstract(shape, dtype, *spec):
    return jax.ShapeDtypeStruct(shape, dtype, sharding=on(*spec))
