"""Everything that decides what is said about a program. Imports neither JAX nor MLIR."""

from dataclasses import dataclass

from ..support.option import option

DEFAULT_MIN_BYTES = 1 << 20


@dataclass(frozen=True)
class CheckOptions:
    """Rules and estimates."""

    min_bytes: int = option(DEFAULT_MIN_BYTES, "size-based rules ignore smaller tensors", "N")
    select: tuple[str, ...] = option((), "run only these rules", "RULE")
    ignore: tuple[str, ...] = option((), "do not run these rules", "RULE")
    warn: tuple[str, ...] = option((), "raise these rules' notes to warnings", "RULE")
    error: tuple[str, ...] = option((), "raise these rules' findings to errors", "RULE")
    forbid_gather: tuple[str, ...] = option(
        (), "make gathering these arguments, over any axis or this one, an error", "GLOB[:AXIS]"
    )
    local_kernel: tuple[str, ...] = option(
        (), "vouch that these custom calls, or other dialects' ops, stay on their device", "GLOB"
    )
    supported: str | None = option(None, "a TOML list of what your back end supports", "FILE")
    topology: str | None = option(None, "physical links, as v5p:2x2x2, 2x4 or torus:4x4", "SHAPE")
    plugin: tuple[str, ...] = option((), "load rules and passes from a Python file", "FILE")
    hardware: str | None = option(
        None, "a chip or your TOML file, for times and memory (default: that of --backend)", "NAME"
    )
    scopes: bool = option(False, "list every scope of the program in the JSON report")
    origins: bool = option(False, "trace each collective's axes to their annotations (Shardy)")
