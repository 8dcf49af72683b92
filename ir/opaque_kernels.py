"""Kernels and other dialects' ops of which nothing shows that they stay on their device."""

import re

from .graph import Op
from .sharded_graph import ShardedGraph
from .unknown_collectives import is_unknown_collective

_LOCAL_TARGETS = re.compile(
    # Markers, and moves between kinds of memory.
    r"annotate_device_placement|MoveTo(Host|Device)|LayoutConstraint|InspectSharding|dce_sink"
    r"|(Allocate|Create)Buffer|Pin|Unpin|NopReturnToken|shape_assertion|tt\.mark_argument"
    r"|xla\.(sdy\..*|megascale\.provide_metadata|async_dynamic_\w+)"
    # Callbacks, which are listed as host transfers.
    r"|xla_(ffi_)?(partitioned_)?python_\w+_callback"
    # Ops that XLA expands or runs by itself.
    r"|(stablehlo|mhlo|chlo|check)\.\w+|X64(Combine|SplitLow|SplitHigh)|SliceToDynamic|PadToStatic"
    r"|(Approx)?TopK\w*|PartialReduce|Cholesky|Eigh(Tpu)?|Qr|(Qr|Lu)Decomposition(Block)?"
    r"|ProductOfElementaryHouseholderReflectors|CompactWyHelper|InvertDiagBlocks\w+|ConcatBitcast"
    r"|AssumeGatherIndicesInBound|GatherScatterIndicesBitpacked"
    r"|__(cublas|cudnn|cusolver|cub|onednn)\$.*|__gpu\$TopK|xla\.gpu\.ext\.cub_\w+"
    # The libraries and kernels that jaxlib comes with.
    r"|(lapack|blas|(cu|hip|oneapi)(solver|sparse|blas|dnn))_\w+"
    r"|(cpu|cu|hip|oneapi)_(threefry2x32|lu_pivots_to_permutation|cholesky_update|digamma|lgamma"
    r"|csr_sparse_dense)(_ffi)?"
)
_PALLAS_TARGETS = ("tpu_custom_call", "mosaic_gpu", "mosaic_gpu_v2", "__gpu$xla.gpu.triton")
"""Their body is in the call, where `is_unknown_collective` reads whether it communicates."""
_LOCAL_DIALECTS = frozenset(
    {"affine", "arith", "builtin", "cf", "check", "complex", "index", "linalg", "math", "memref"}
    | {"quant", "scf", "shape", "tensor", "tosa", "vector"}
)


def opaque_kernel_ops(program: ShardedGraph) -> list[Op]:
    """Returns each such op at each of its call sites. Unknown collectives are not among them."""
    foreign = [
        kind
        for kind in program.kinds
        if "." in kind and kind.partition(".")[0] not in _LOCAL_DIALECTS
    ]
    ops = program.ops_of(("custom_call", *foreign))
    return [op for op in ops if not _is_local_call(op) and not is_unknown_collective(op)]


def _is_local_call(op: Op) -> bool:
    if op.target in _PALLAS_TARGETS:
        return bool(op.backend_config)
    if op.target.startswith("triton_kernel_call"):
        # Pallas has no way to reach another device through Triton. Hand-written Triton has.
        return op.location.primitive.startswith("pallas_call")
    return bool(_LOCAL_TARGETS.fullmatch(op.target))
