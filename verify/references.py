# pyright: reportUnknownMemberType=false
"""The expected outputs that a user gives: a function's, or saved ones."""

import re
import zipfile
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ..lowering.lowered import from_lowered
from ..support.errors import BadInput
from ..support.user_code import load_callable, users_code
from .dtypes import Host
from .inputs.seeding import Argument
from .outputs import Output, named_leaves, output_names
from .paths import Path as OutputPath
from .running import ComparedProgram
from .verdict import Failure, Verdict

_MOST_NAMES_SHOWN = 4
_SEEDED = "seeded_argument_"
SAVED_PROGRAM = "saved_program_ir"


class OtherOutputs(Exception):
    """The reference's outputs are not laid out like the program's."""

    def __init__(self, message: str) -> None:
        self.verdict = Verdict(False, message, Failure("shape", message))


def is_saved(reference: str) -> bool:
    return reference.lower().endswith((".npz", ".npy"))


def called(
    reference: str, names: Sequence[str], args: Sequence[Any], kwargs: dict[str, Any]
) -> list[Host]:
    """Calls a reference function, and returns its outputs in the order of `names`."""
    function = _function(reference)
    # NumPy would warn of NaN on inputs that were only being tried.
    with users_code(f"the reference {reference}"), np.errstate(all="ignore"):
        leaves = named_leaves(function(*args, **kwargs))
        arrays = _numeric([np.array(leaf) for leaf in leaves.values()], reference)
    return [arrays[place] for place in places_of(names, list(leaves), reference)]


def traced(reference: str, args: Sequence[Any], kwargs: dict[str, Any]) -> ComparedProgram | None:
    """Returns a reference function as a module; None if JAX cannot trace it, as for NumPy code."""
    function, flat = _function(reference), jax.tree.leaves((args, kwargs))
    jitted: Any = jax.jit(function, keep_unused=True)
    try:
        lowered = jitted.lower(*args, **kwargs)
    except Exception:  # If it is at fault, `called` says so.
        return None
    return ComparedProgram(
        from_lowered(lowered), [True] * len(flat), output_names(lowered.out_info)
    )


def _function(reference: str) -> Callable[..., Any]:
    if ":" not in reference:
        raise BadInput(f"--reference {reference!r} is neither file.py:name nor a .npz or .npy file")
    return load_callable(reference)


def places_of(names: Sequence[str], theirs: Sequence[str], reference: str) -> list[int]:
    """Returns where each of the program's outputs is among the reference's, by its pytree path."""
    places = {_path(name): place for place, name in enumerate(theirs)}
    paths = list(map(_path, names))
    if len(names) == len(theirs) == 1 and () in (*paths, *places):
        return [0]
    if len(names) == len(theirs) and set(paths) == places.keys():
        return [places[path] for path in paths]
    only_ours = [name for name in names if _path(name) not in places]
    only_theirs = [name for name in theirs if _path(name) not in paths]
    sides = (("the program", only_ours), (reference, only_theirs))
    details = (f"only {side} has {_listed(only)}" for side, only in sides if only)
    raise OtherOutputs(f"the outputs are not those of the reference: {'; '.join(details)}")


def paired_paths(
    subject: ComparedProgram, reference: ComparedProgram, against: str
) -> list[tuple[OutputPath, OutputPath]]:
    """Returns the path of each of the subject's outputs, with that of the reference's."""
    places = places_of(subject.names, reference.names, against)
    return [(path, reference.paths[at]) for path, at in zip(subject.paths, places, strict=True)]


def _path(name: str) -> tuple[str, ...]:
    """Returns the keys in a name, so that a dict can stand for a named tuple or a dataclass."""
    steps = re.findall(r"\['(.*?)'\]|\[(.*?)\]|([^.\[]+)", re.sub(r"^result\b", "", name))
    return tuple(map("".join, steps))


def _listed(names: Sequence[str]) -> str:
    more = len(names) - _MOST_NAMES_SHOWN
    return ", ".join(names[:_MOST_NAMES_SHOWN]) + (f" and {more} more" if more > 0 else "")


def save_outputs(path: str, outputs: Sequence[Output]) -> None:
    def portable(array: Host) -> Host:
        """NumPy's format has no bfloat16 or narrower types, which float32 represents exactly."""
        return array if array.dtype.isbuiltin == 1 else array.astype(np.float32)

    arrays = {output.name: portable(output.whole) for output in outputs}
    try:
        with open(path, "wb") as file:
            np.savez(file, allow_pickle=False, **arrays)
    except OSError as error:
        raise BadInput(f"cannot write {path}: {error.strerror}") from None


def seeded_arguments(arguments: Sequence[Argument], inputs: Sequence[Host]) -> list[Output]:
    """Returns the seeded inputs, to be saved too, since another program would draw others."""
    pairs = enumerate(zip(arguments, inputs, strict=True))
    return [Output(f"{_SEEDED}{at}", values) for at, (each, values) in pairs if each.given is None]


def with_saved_values(path: str, arguments: Sequence[Argument]) -> list[Argument]:
    """Gives abstract arguments the values that the saved outputs were computed from."""
    arrays, found = arrays_in(path), list(arguments)
    for place, argument in enumerate(arguments):
        if argument.given is not None or (values := arrays.get(f"{_SEEDED}{place}")) is None:
            continue
        if values.shape != argument.shape:
            raise BadInput(
                f"{path} was saved for other arguments: number {place} had shape "
                f"{list(values.shape)}, and has {list(argument.shape)}"
            )
        found[place] = replace(argument, saved=_numeric([values], path)[0].astype(argument.dtype))
    return found


def arrays_in(path: str) -> dict[str, Host]:
    try:
        with Path(path).open("rb") as file:
            saved: Any = np.load(file, allow_pickle=False)
            return dict[str, Host](saved) if hasattr(saved, "files") else {"arr_0": saved}
    except (OSError, ValueError, EOFError, zipfile.BadZipFile) as error:
        raise BadInput(f"cannot read saved outputs from {path}: {error}") from None


def saved_outputs(path: str, names: Sequence[str]) -> list[Host]:
    """Reads arrays by name or, if the file or the program gives them no names, in order."""
    others = (_SEEDED, SAVED_PROGRAM)
    arrays = {name: each for name, each in arrays_in(path).items() if not name.startswith(others)}
    values = _numeric(list(arrays.values()), path)
    is_unnamed = all(re.fullmatch(r"arr_\d+", name) for name in arrays)
    is_tuple = all(re.fullmatch(r"result(\[\d+\])*", name) for name in names)
    if len(values) == len(names) and set(arrays) != set(names) and (is_unnamed or is_tuple):
        return values
    return [values[place] for place in places_of(names, list(arrays), path)]


def _numeric(arrays: list[Host], source: str) -> list[Host]:
    for dtype in (np.asarray(array).dtype for array in arrays):
        if dtype != np.bool_ and not jnp.issubdtype(dtype, jnp.number):
            raise BadInput(f"{source} gives an array of type {dtype}, which is not a number")
    return arrays
