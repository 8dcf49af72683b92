"""Everything that is private to JAX, or that differs between its releases."""

import os
import re
import sys
from collections import Counter
from collections.abc import Callable, Generator, Sequence
from contextlib import AbstractContextManager, contextmanager
from enum import Enum
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

from ..ir.location import Frame
from ..ir.mesh import Mesh
from ..support import package
from ..support.errors import NotRunnable, unknown
from ..support.release import installed_version, release_numbers

BACKEND_STARTED = "shardcheck.backend_started"
"""An audit event."""
LAST_WITH_GSPMD = "0.12.0.1"
NEWEST_TESTED = "0.12.2"
NAMED_SHARDINGS = "xla_enable_hlo_sharding_v3"
"""Whether Shardy's shardings go through HLO with their mesh, as they do from JAX 0.12 on. If this
option disagrees with the module, XLA drops every sharding without a word."""
_EFFORT_LEVELS = {"UNKNOWN": 0, "O0": 9, "O1": 19, "O2": 29, "O3": 39}


def version() -> str:
    return installed_version("jax")


def is_newer_than_tested() -> bool:
    return release_numbers(version()) > release_numbers(NEWEST_TESTED)


@contextmanager
def newer_jax_explained() -> Generator[None]:
    """Blames an untested release of JAX for the errors that a changed private name gives."""
    try:
        yield
    except (AttributeError, ImportError, KeyError, TypeError) as error:
        if not is_newer_than_tested():
            raise
        raise NotRunnable(
            f"JAX {version()} is newer than {NEWEST_TESTED}, the newest that this shardcheck was "
            f"tested with, and a call into it failed ({type(error).__name__}: {error}). "
            f"Upgrade shardcheck, or add --jax {NEWEST_TESTED}"
        ) from error


def lowers_for_gspmd() -> bool:
    return release_numbers(version()) <= release_numbers(LAST_WITH_GSPMD)


def partitioning_passes(compiles: int) -> str:
    """XLA's passes up to its partitioner, and those that call Python before and after scheduling.

    From JAX 0.12 on, the first callback's pass has a number that rises with each compile in the
    process, so it is named for as many `compiles`.
    """
    pipelines = "pre-spmd-partitioner,spmd-partitioner,sharding-removal,HLO passes after scheduling"
    numbered = "".join(f",apply-xla-transforms-{number}" for number in range(2 * compiles))
    return f"{pipelines},apply-xla-transforms{numbered}"


def simulate_devices(count: int, *, insist: bool, on_start: Callable[[list[Any]], None]) -> None:
    """Gives JAX `count` CPU devices when it starts or, unless `insist`, as many as the user set.

    `on_start` gets the devices before any other code does.
    """
    bridge: Any = import_module("jax._src.xla_bridge")
    config: Any = import_module("jax").config

    def make_client() -> Any:
        by_flag = "xla_force_host_platform_device_count" in os.environ.get("XLA_FLAGS", "")
        if insist or not (by_flag or config.jax_num_cpu_devices > 0):
            client = import_module("jaxlib.xla_client").make_cpu_client(num_devices=count)
        else:
            client = bridge.make_cpu_client()
        sys.audit(BACKEND_STARTED)
        on_start(client.devices())
        return client

    bridge.register_backend_factory("cpu", make_client, priority=0, fail_quietly=False)


def using_partitioner(name: str) -> AbstractContextManager[object]:
    """Chooses the partitioner for this thread alone, until the block ends."""
    return import_module("jax._src.config").use_shardy_partitioner(name == "shardy")


def running_cpu_client() -> Any:
    """JAX's own CPU client, if it has started one."""
    bridge: Any = sys.modules.get("jax._src.xla_bridge")
    return bridge and bridge._backends.get("cpu")


def hide_own_frames() -> None:
    """Keeps shardcheck's frames, except the models', out of the locations that JAX records."""
    exclude: Any = import_module("jax._src.source_info_util").register_exclusion
    lowering = Path(__file__).parent
    script = f"{lowering / 'script'}{os.sep}"
    others = (f"{folder}{os.sep}" for folder in package.source_folders() if folder != lowering)
    for path in (*lowering.glob("*.py"), *others, script, "<string>", "<frozen runpy>"):
        exclude(str(path))


@cache
def keep_placements_on_cpu() -> None:
    """Makes JAX lower a `device_put` for the CPU too. It would drop it, and so hide offloading."""
    dispatch: Any = import_module("jax._src.dispatch")
    mlir: Any = import_module("jax._src.interpreters.mlir")
    mlir.register_lowering(dispatch.device_put_p, dispatch._tpu_gpu_device_put_lowering, "cpu")


def settings() -> list[tuple[str, str]]:
    """Returns every value of `jax.config`, for the cache's key."""
    config: Any = import_module("jax").config
    return sorted((name, repr(value)) for name, value in config.values.items())


def compiler_options(lowered: Any) -> tuple[str, ...]:
    """The `compiler_options` given to `jax.jit`, as K=V."""
    pairs = lowered._lowering._compiler_options_kvs
    return tuple(f"{name}={_as_text(value)}" for name, value in pairs)


def _as_text(value: object) -> str:
    if isinstance(value, Enum):
        return str(value.value)
    return str(value).lower() if isinstance(value, bool) else str(value)


def effort_level(option: str, text: str) -> int:
    """Returns XLA's number for an effort level, written as that number or as a name such as O2."""
    for name, number in _EFFORT_LEVELS.items():
        if text.upper() in (name, str(number)):
            return number
    raise unknown(option, text, _EFFORT_LEVELS)


def platforms(lowered: Any) -> tuple[str, ...]:
    """The platforms whose lowering rules were used."""
    return tuple(lowered._lowering._platforms)


def as_jax_lowered(value: Any) -> Any:
    """Returns the `jax.stages.Lowered` that a value is, or that Flax or Equinox wraps, or None."""
    inner = getattr(value, "lowered", value)
    return inner if hasattr(inner, "_lowering") else None


def is_jaxs_own_jit(jitted: Any) -> bool:
    # By its type, since `functools.wraps` copies a jitted function's attributes to a wrapper.
    return isinstance(jitted, import_module("jaxlib._jax").PjitFunction)


def static_arguments(jitted: Any) -> tuple[tuple[int, ...], tuple[str, ...]]:
    return jitted._jit_info.static_argnums, jitted._jit_info.static_argnames


def definition(lowered: Any) -> Frame | None:
    """Where the jitted function is defined."""
    described = lowered._lowering.compile_args["all_args_info"].debug_info.func_src_info
    place = re.fullmatch(r".*? at (.*):(\d+)", described or "")
    return place and Frame(place[1], int(place[2]))


def device_ids(lowered: Any) -> tuple[int, ...]:
    """The device of each partition; empty if they are in order."""
    ids = tuple(device.id for device in lowered._lowering._device_list or ())
    return () if ids == tuple(range(len(ids))) else ids


def closed_over(lowered: Any) -> Sequence[Any]:
    """The constants that JAX passes to the program as its first arguments."""
    return getattr(lowered._lowering, "const_args", ())


def unused_arguments(lowered: Any) -> tuple[str, ...]:
    known = lowered._lowering.compile_args
    given = known.get("all_args_info")
    names: Sequence[str] = (given and given.debug_info.arg_names) or ()
    kept = known["kept_var_idx"]
    return tuple(name for place, name in enumerate(names) if name and place not in kept)


def users_mesh(lowered: Any) -> Mesh | None:
    """The mesh that most shardings name. GSPMD's IR keeps no axis names."""
    known = lowered._lowering.compile_args
    shardings = [*known["in_shardings"], *known["out_shardings"], *known["intermediate_shardings"]]
    meshes = [getattr(sharding, "mesh", None) for sharding in shardings] + [known["context_mesh"]]
    counted = Counter(
        Mesh(tuple((str(name), size) for name, size in mesh.shape_tuple))
        for mesh in meshes
        if mesh is not None and mesh.shape_tuple and mesh.size == known["num_devices"]
    )
    return max(counted, key=lambda mesh: (len(mesh.axes), counted[mesh]), default=None)


def full_compile_options(partitions: int, replicas: int) -> Any:
    """XLA's options as JAX sets them for a compile to the end."""
    compiler: Any = import_module("jax._src.compiler")
    return compiler.get_compile_options(replicas, partitions, detailed_logging=False)
