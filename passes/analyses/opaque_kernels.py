"""Lists the kernels that may communicate unseen, less those that the user vouches for."""

from collections import defaultdict

from ...ir.graph import Op
from ...ir.opaque_kernels import opaque_kernel_ops
from ...ir.program import Program
from ...support.names import matches, matches_whole
from ..opaque_kernel import OpaqueKernel
from ..options import CheckOptions
from .attribution import place_of
from .call_sites import CallSites


def opaque_kernels(program: Program, options: CheckOptions) -> tuple[OpaqueKernel, ...]:
    """Returns one for each name."""
    by_name: dict[str, list[Op]] = defaultdict(list)
    for op in opaque_kernel_ops(program) if program.devices > 1 else ():
        name = op.target or op.name
        if not any(matches_whole(name, glob) for glob in options.local_kernel):
            by_name[name].append(op)
    if not by_name:
        return ()
    ops = [op for calls in by_name.values() for op in calls]
    forbidden = _forbidden_operands(program, ops, options.forbid_gather)
    return tuple(
        OpaqueKernel(
            name,
            place_of(calls[0]).source,
            tuple(dict.fromkeys(each for op in calls for each in forbidden.get(op, ()))),
        )
        for name, calls in by_name.items()
    )


def _forbidden_operands(
    program: Program, ops: list[Op], policies: tuple[str, ...]
) -> dict[Op, list[str]]:
    if not policies:
        return {}
    sites, globs = CallSites(program, ops), [each.partition(":")[0] for each in policies]
    return {
        op: [name for name in sites.of_unknown(op).gathers if any(matches(name, g) for g in globs)]
        for op in ops
    }
