"""Where an op came from: JAX's name stack and the Python frames."""

import re
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from itertools import pairwise
from typing import NamedTuple

UNNAMED_SOURCE = "-"
"""The file name in the locations of ops that were parsed from a string."""

_TRANSFORM = re.compile(r"\b(?:jvp|transpose|vmap|linearize)\(")
# Parts of a name stack that JAX adds, as opposed to the user's `named_scope`.
_JAX_SCOPE = re.compile(
    r"p?jit\(.*|pmap\(.*|branch_\d+_fun|closed_call|core_call|eval_jaxpr|checkpoint|remat\d*"
    r"|rematted_computation|shard_map|shmap_body|custom_[jv][vj]p_call\w*|"
)
# These are JAX's only as a pair, since a user may well call a scope `body`.
_JAX_PAIR = re.compile(r"while/(?:body|cond|body_pred)|cond/branch_\d+_fun|scan/while")
_EINSUM = re.compile(r"([\w., ]*)->([\w. ]*)")
# XLA joins the names of ops that it merges with `;`, which a user's scope may also contain.
_NEXT_MERGED_NAME = re.compile(r";(?=p?jit\(|pmap\(|[^/]*$)")
# XLA names a collective that combines others `shared/prefix/(rest:rest:rest)`.
_COMBINED_NAMES = re.compile(r"((?:.*?/)??)\((.*:.*)\)")
_MODULE_SCOPE = re.compile(r"module<(.*)>")
# Code that models are built from. Any other package, installed or not, may be the model's own.
_FRAMEWORK = re.compile(
    r"-packages[/\\](?:jax|flax|equinox|haiku|optax|einops|keras|torch|torchax|chex|jaxtyping"
    r"|typeguard|beartype|wrapt|aqt|qwix|tokamax|absl)[/\\]"
    r"|[/\\]lib[/\\]python3[^/\\]*[/\\](?!site-packages|dist-packages)|^<frozen "
)


class Frame(NamedTuple):
    file: str
    line: int


@dataclass(frozen=True)
class Location:
    name: str = ""
    """As in `jit(step)/transpose(jvp(layer3))/mlp/dot_general`."""
    frames: tuple[Frame, ...] = ()
    """Innermost first."""
    callers: frozenset[Frame] = field(default=frozenset(), compare=False)
    """The frames that lowered the program, which JAX adds to those of every op."""

    def inside(self, caller: "Location") -> "Location":
        """This location in a function, seen from one call of it."""
        root = caller.name.partition("/")[0]
        if not self.name:
            name = caller.name
        elif not root or self.name.startswith(f"{root}/"):
            name = self.name
        else:
            name = f"{caller.name}/{self.name}"
        return Location(name, self.frames + caller.frames, self.callers)

    def in_file(self, file: str | None) -> "Location":
        """Names the file whose text was parsed."""
        if not file or all(frame.file != UNNAMED_SOURCE for frame in self.frames):
            return self
        named = (Frame(file, f.line) if f.file == UNNAMED_SOURCE else f for f in self.frames)
        return Location(self.name, tuple(named), self.callers)

    @property
    def primitive(self) -> str:
        """The JAX primitive that made the op."""
        return self._first_name.rpartition("/")[2]

    @property
    def scope(self) -> str:
        """The user's named scopes, as in `layer3/mlp`."""
        return _user_scope(self._first_name.rpartition("/")[0])

    @property
    def is_backward(self) -> bool:
        return "transpose(" in self.name

    @property
    def has_name_stack(self) -> bool:
        """False if its name is empty, or only that of an argument or an instruction."""
        return "/" in self.name

    @property
    def is_combined(self) -> bool:
        return len(self.combined) > 1

    @property
    def combined(self) -> list["Location"]:
        """One for each collective that XLA combined into this op, or else this one alone."""
        if not (match := _COMBINED_NAMES.fullmatch(self.name)):
            return [self]
        return [replace(self, name=match[1] + rest) for rest in match[2].split(":")]

    @property
    def merged(self) -> list["Location"]:
        """One for each of the ops that XLA replaced by this one."""
        return [replace(self, name=name) for name in _NEXT_MERGED_NAME.split(self.name)]

    @cached_property
    def stack(self) -> tuple[Frame, ...]:
        """The frames inside the jitted function."""
        end = len(self.frames)
        while end and self.frames[end - 1] in self.callers:
            end -= 1
        return _without_repeats(self.frames[:end])

    @cached_property
    def model_frames(self) -> tuple[Frame, ...]:
        """The stack without frameworks' frames, unless it has no others."""
        return tuple(each for each in self.stack if not _is_framework(each.file)) or self.stack

    @property
    def source(self) -> Frame | None:
        """The innermost frame in the model's code."""
        return self.model_frames[0] if self.model_frames else None

    @property
    def _first_name(self) -> str:
        return _NEXT_MERGED_NAME.split(self.name, 1)[0] if ";" in self.name else self.name


def module_scope(name: str) -> str:
    """Marks a scope as a framework's module, as opposed to one that the user named."""
    return f"module<{name.replace('/', '.')}>"


@lru_cache(maxsize=4096)
def _without_repeats(frames: tuple[Frame, ...]) -> tuple[Frame, ...]:
    """Drops repeated runs of frames.

    JAX gives an op in a loop's body, and the loop itself, the frames that led to the loop.
    """
    kept: list[Frame] = []
    position = 0
    while position < len(frames):
        starts = (start for start, frame in enumerate(kept) if frame == frames[position])
        runs = (tuple(kept[start:]) for start in starts)
        if run := next((r for r in runs if frames[position : position + len(r)] == r), None):
            position += len(run)
        else:
            kept.append(frames[position])
            position += 1
    return tuple(kept)


@lru_cache(maxsize=4096)
def _is_framework(file: str) -> bool:
    return bool(_FRAMEWORK.search(file))


@lru_cache(maxsize=65536)
def _user_scope(stack: str) -> str:
    parts = [_without_closers(part) for part in _TRANSFORM.sub("", stack).split("/")]
    in_jax_pairs = {
        place
        for first, pair in enumerate(pairwise(parts))
        if _JAX_PAIR.fullmatch("/".join(pair))
        for place in (first, first + 1)
    }
    scopes: list[str] = []
    modules: list[str] = []
    for place, part in enumerate(parts):
        is_from_jax = place in in_jax_pairs or _JAX_SCOPE.fullmatch(part) or _is_einsum(part)
        if module := _MODULE_SCOPE.fullmatch(part):
            modules.append(module[1])
        elif not is_from_jax and scopes[-1:] != [part]:
            scopes.append(part)
    # Modules come last, so that a glob for the user's own scopes matches as it does without them.
    return "/".join(scopes + [name for name in dict.fromkeys(modules) if name not in scopes])


def _without_closers(part: str) -> str:
    """Removes the brackets that closed transforms such as `jvp(`."""
    return part[: len(part) - max(0, part.count(")") - part.count("("))]


def _is_einsum(part: str) -> bool:
    """Whether it is the subscripts that `einsum` names its scope after, as in `ij,jk->ik`."""
    if not (match := _EINSUM.fullmatch(part)):
        return False
    outputs = re.findall(r"\w", match[2])
    return len(set(outputs)) == len(outputs) and set(outputs) <= set(match[1])
