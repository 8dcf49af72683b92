"""Ops that seem to move data between devices, and that are not understood."""

import re
from functools import cache

from .graph import COLLECTIVE_KINDS, Op
from .sharded_graph import ShardedGraph

_POINT_TO_POINT = ("send", "recv")
_NAMED_LIKE_ONE = re.compile(
    r"all.?(gather|reduce)|reduce.?scatter|all.?to.?all|collective|cross.?replica"
    r"|[nr]ccl|nvshmem|point.?to.?point|deep.?ep(?![a-z])"
    # As words, since `compile` and `groupsum` have the same letters.
    r"|(?<![a-z])(mpi|psum|pmean|ppermute|pbroadcast|sendrecv)(?![a-z])"
    # MLIR's own dialect for meshes, under its old name and its new one.
    r"|^(mesh|shard)\.(broadcast|gather|recv|reduce|scatter|send|shift|update_halo)$"
    r"|^mpmd\.(transfer|broadcast|reduce)$",
    re.IGNORECASE,
)
# How Pallas marks a TPU or GPU kernel that reaches other devices.
_COMMUNICATING_KERNEL = re.compile(
    rb'"has_communication": *true|uses_xla_collective_metadata = true|nvshmem'
)


def is_unknown_collective(op: Op) -> bool:
    if op.kind == "custom_call":
        return _is_named_like_one(op.target) or bool(
            _COMMUNICATING_KERNEL.search(op.backend_config)
        )
    return not op.has_side_effect if op.kind in _POINT_TO_POINT else _is_named_like_one(op.kind)


def unknown_collective_ops(program: ShardedGraph) -> list[Op]:
    """Returns each such op at each of its call sites."""
    kinds = ("custom_call", *_POINT_TO_POINT, *filter(_is_named_like_one, program.kinds))
    return [op for op in program.ops_of(kinds) if is_unknown_collective(op)]


@cache
def _is_named_like_one(name: str) -> bool:
    return name not in COLLECTIVE_KINDS and bool(_NAMED_LIKE_ONE.search(name))
