"""Compares the module after each pass with the last one that was known to be right."""

from collections.abc import Hashable
from dataclasses import dataclass, replace

from jaxlib.mlir import ir

from ...ir import bindings
from ...ir.mlir_symbols import Symbols, descendants
from ...ir.module import Module
from ...ir.program import Program
from ...lowering.files.preparation import one_for_each_function
from ...passes.pipeline.runner import as_mlir
from ...passes.pipeline.steps import Step
from ...support.errors import BadInput, CompilerFailure, ShardcheckError
from ...support.native_log import announced
from ...support.text import plural
from ..placement import Placement
from ..sites import inlined
from ..size import SMALL, size_of_run
from .matching import Divergence, Matching
from .region_runs import RegionRuns
from .signatures import rename_changed_functions
from .whole import CannotRunAfter, compare_whole

_GLOBAL_ONLY = (
    "note: Shardy's collectives do not change global values, so they were not checked; "
    "add -sdy-convert-global-to-local to run them"
)


class MeaningChanged(ShardcheckError):
    pass


class CannotCheck(BadInput):
    """Neither the whole module nor the regions that changed could be run."""


@dataclass
class _Tally:
    regions: int = 0
    has_run_whole: bool = False
    error: float = 0.0
    allowed: float = 0.0

    def note(self, error: float | None, allowed: float | None) -> None:
        self.error, self.allowed = max((self.error, self.allowed), (error or 0.0, allowed or 0.0))


class MeaningCheck:
    def __init__(self, module: Module, seed: int = 0, tolerance: float | None = None) -> None:
        self._seed, self._tolerance = seed, tolerance
        self._identity = _identity(module)
        self._right = _functions(module)
        if not self._right:
            raise CannotCheck("cannot check the meaning of a module that has no function")
        self._unchecked: list[str] = []
        self._obstacle = ""
        self._has_changed = False
        self._tally = _Tally()

    def after(self, step: Step, module: Module) -> None:
        """Raises `MeaningChanged` if the pass changed a value."""
        if (identity := _identity(module)) == self._identity:
            return
        self._identity, self._has_changed = identity, True
        self._unchecked.append(step.name)
        try:
            with announced(f"in the check of the meaning, after the pass {step.name}", quiet=True):
                functions = _functions(module)
                difference = self._first_difference(functions)
        except (BadInput, CompilerFailure, ir.MLIRError) as error:
            # Some passes leave IR that only a later one makes whole again.
            self._obstacle = str(error)
            return
        if difference:
            *earlier, blamed = self._unchecked
            if earlier:
                blamed += f" (or {', '.join(earlier)}, after which the module could not run)"
            raise MeaningChanged(f"the pass {blamed} changed the meaning of {difference}")
        self._right = {name: functions[name] for name in self._right}
        self._unchecked.clear()

    def conclusion(self) -> str:
        """Raises `CannotCheck` if the last passes could not be checked."""
        if self._unchecked:
            raise CannotCheck(
                f"cannot check the meaning after {', '.join(self._unchecked)}: {self._obstacle}"
            )
        if not self._has_changed:
            return "meaning kept: no pass changed the module"
        tally, names = self._tally, ", ".join(f"@{name}" for name in self._right)
        ran: list[str] = []
        if tally.regions:
            ran.append(plural(tally.regions, "changed region"))
        if tally.has_run_whole:
            ran.append("the whole module")
        if ran:
            figures = f"error {tally.error:.1e}, allowed {tally.allowed:.1e}"
            figures += f"; compared {' and '.join(ran)}"
            lines = [f"meaning kept: {names} gave the same values ({figures})"]
        else:
            lines = [f"meaning kept: every result of {names} is computed by the same ops"]
        if any(each.facts.stage == "explicit" for each in self._right.values()):
            lines.append(_GLOBAL_ONLY)
        return "\n".join(lines)

    def _first_difference(self, functions: dict[str, Module]) -> str | None:
        for name, before in self._right.items():
            if name not in functions:
                return f"the module: @{name} is gone"
            if difference := self._difference(before, functions[name]):
                return f"@{name}: {difference}"
        return None

    def _difference(self, before: Module, after: Module) -> str | None:
        old, new = inlined(before), inlined(after, before.mlir.context)
        rename_changed_functions(old.mlir, new.mlir)
        is_small = size_of_run(old.program).is_within(SMALL)
        divergence, obstacle = self._by_regions(old, new, is_small=is_small)
        lines = [str(divergence)] if divergence else []
        if is_small or (obstacle and not divergence):
            try:
                verdict = compare_whole(
                    before, after, self._seed, self._tolerance, tries_extremes=bool(obstacle)
                )
            except (BadInput, CompilerFailure) as error:
                if not divergence and obstacle:
                    raise BadInput(f"{obstacle}\n  and the whole module cannot: {error}") from None
                if not divergence and isinstance(error, CannotRunAfter):
                    raise
            else:
                self._tally.has_run_whole = True
                self._tally.note(verdict.largest_error, verdict.tolerance)
                if verdict.failure and verdict.failure.kind == "rounding":
                    # The values are equal but for that, whatever a region of them showed.
                    return verdict.summary
                if verdict.failure:
                    lines.insert(0, verdict.summary)
        return "\n  ".join(lines) or None

    def _by_regions(
        self, old: Module, new: Module, *, is_small: bool
    ) -> tuple[Divergence | None, str | None]:
        """Returns the first divergence, and what kept a region from running."""
        if _interface(old.program) != _interface(new.program):
            return (
                None,
                "no region can be run, since the arguments or the results changed",
            )
        regions = (
            r for m in (old, new) for op in descendants(m.mlir.operation) for r in op.regions
        )
        if any(len(region.blocks) > 1 for region in regions):
            return None, "no region can be run, since the module jumps between blocks"
        meshes = Symbols(new.mlir).meshes
        if any(meshes.get(name, mesh) != mesh for name, mesh in Symbols(old.mlir).meshes.items()):
            return None, "no region can be run, since a mesh changed"
        runs = RegionRuns(old, new, self._seed, self._tolerance)
        matching = Matching(old, new, runs, is_small=is_small)
        divergence = matching.first_divergence()
        self._tally.regions += len(runs.equal)
        for outcome in runs.equal.values():
            self._tally.note(outcome.error, outcome.allowed)
        return divergence, next(iter(matching.obstacles), None)


def _interface(program: Program) -> list[Hashable]:
    """Returns each argument's and result's type, and what part of the whole each device has."""
    ports = (*program.arguments, *program.results)
    described: list[Hashable] = [len(program.arguments), *(port.value.type for port in ports)]
    if program.is_per_device and program.devices > 1:
        mesh, devices = program.mesh, program.devices
        described += (Placement.of(p.value.type, p.annotation, mesh, devices) for p in ports)
    return described


def _identity(module: Module) -> tuple[bytes, str | None]:
    return bindings.bytecode(module.mlir), module.facts.stage


def _functions(module: Module) -> dict[str, Module]:
    """Returns copies of `@main` or, in a file of test cases, of each function as a `@main`."""
    copy = bindings.copy_of(as_mlir(module))
    if any(
        op.name.startswith("mhlo.") and op.name != "mhlo.copy" for op in descendants(copy.operation)
    ):
        bindings.run_passes(copy, "hlo-legalize-to-stablehlo{allow-xla-features=true}")
    whole = replace(module, content=copy).having(stage=module.facts.stage or module.program.stage)
    symbols = Symbols(copy)
    if symbols.main is not None:
        return {"main": whole}
    if symbols.loose_ops or not symbols.functions:
        return {}
    names = [root.attributes["sym_name"].value for root in symbols.roots()]
    return dict(zip(names, one_for_each_function(whole), strict=True))
