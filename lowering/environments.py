"""Which Python and which JAX release the worker runs under."""

import sys
from dataclasses import dataclass
from functools import cache

GPU_COMPILERS = ("jax-cuda12-pjrt", "jax-cuda13-pjrt")


@dataclass(frozen=True)
class Environment:
    python: str
    extra_path: tuple[str, ...] = ()
    """Searched after the environment's own packages."""


@cache
def installed_version(distribution: str) -> str:
    if loaded := sys.modules.get(f"{distribution}.version"):
        return loaded.__version__
    from importlib.metadata import PackageNotFoundError, version

    try:
        return version(distribution)
    except PackageNotFoundError:
        return "none"


def has_gpu_compiler() -> bool:
    return any(installed_version(package) != "none" for package in GPU_COMPILERS)


def environment_for(release: str | None, *, cuda: bool) -> Environment:
    if release is None or release == installed_version("jax"):
        return Environment(sys.executable)
    from .other_release import build_environment

    return build_environment(release, cuda=cuda)
