"""Finds the arguments and results whose sharding, as a report shows it, proves nothing."""

from ...ir.module import Module
from ...ir.sharded_graph import Port
from ...ir.sharding import Sharding

_OPEN = 'has an open dimension, which propagation may split further; use stage "propagated"'
_STACKED = (
    "is unreduced, and this release of JAX shows its partial sums as a leading dimension; "
    "reduce it, or leave it out of the claim"
)
_PRIORITIES = (
    "is sharded by priorities that this release of JAX drops in a real compile; use stage "
    '"partitioned", or keep them with XLA_FLAGS=--xla_enable_hlo_sharding_v3=false'
)


def unsettled_shardings(module: Module) -> dict[str, str]:
    """Returns the name of each, with the cause and the remedy."""
    program = module.program
    ports = (*program.arguments, *program.results) if program.stage == "lowered" else ()
    found = {port.name: _OPEN for port in ports if _is_open(port)}
    found |= dict.fromkeys(module.facts.follows_dropped_priorities, _PRIORITIES)
    return found | dict.fromkeys(module.facts.stacked_partial_sums, _STACKED)


def _is_open(port: Port) -> bool:
    if isinstance(port.annotation, Sharding):
        return port.annotation.is_open
    constraint = None if port.declared else port.value.op
    return constraint is not None and b"unspecified_dims" in constraint.backend_config
